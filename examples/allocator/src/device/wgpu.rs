//! A device on wgpu.
//!
//! wgpu reports completion only inside a poll or a submit. So one thread polls for each submission
//! in turn and then ends its launch, and no tick depends on somebody else submitting.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytesize::ByteSize;
use wgpu::BufferUsages as Usage;

use super::{Device, DeviceError, Done, Kind, Move, Operand, STAGING_BYTES};
use crate::{memory, pattern};

/// The shader's 64 threads take 16 words each, so that starting a group is not the main cost.
const WORDS_PER_GROUP: u32 = 64 * 16;

/// The size of the shader's `Operand`.
const IMMEDIATE_BYTES: u32 = 6 * 4;

#[derive(Debug)]
pub(super) struct Wgpu {
    gpu: Gpu,
    name: String,
    limits: wgpu::Limits,
    capacity: u64,
    arena: wgpu::Buffer,
    staging: wgpu::Buffer,
    wrong_words: wgpu::Buffer,
    bindings: wgpu::BindGroupLayout,
    kernel: wgpu::ComputePipeline,
    /// `None` only during the drop.
    poller: Option<(mpsc::Sender<Submitted>, JoinHandle<()>)>,
}

type Submitted = (wgpu::SubmissionIndex, Done);

/// A queue, and the first error that its device reported.
#[derive(Clone, Debug)]
struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    patience: Duration,
    failure: Arc<OnceLock<DeviceError>>,
}

impl Gpu {
    fn new(adapter: &wgpu::Adapter, patience: Duration) -> Result<Self, DeviceError> {
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: wgpu::Features::IMMEDIATES,
            required_limits: adapter.limits(),
            ..Default::default()
        }))
        .map_err(failed)?;

        // Without handlers, wgpu panics on whichever thread meets the error.
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&failure), Arc::clone(&failure));
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(failed(error))));
        device.set_device_lost_callback(move |reason, message| {
            _ = on_loss.set(failed(format_args!("it was lost ({reason:?}) {message}")));
        });
        Ok(Self {
            device,
            queue,
            patience,
            failure,
        })
    }

    fn buffer(&self, label: &str, size: u64, usage: Usage) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn submit(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex, DeviceError> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        let index = self.queue.submit([encoder.finish()]);
        self.check()?;
        index.ok_or_else(|| failed("it refused a submission"))
    }

    fn wait(&self, index: wgpu::SubmissionIndex) -> Result<(), DeviceError> {
        let wait = wgpu::PollType::Wait {
            submission_index: Some(index),
            timeout: Some(self.patience),
        };
        self.check()?;
        // A poll panics on errors that its result cannot express, such as a lost device.
        match panic::catch_unwind(AssertUnwindSafe(|| self.device.poll(wait))) {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => _ = self.failure.set(failed(error)),
            Err(_) => _ = self.failure.set(failed("wgpu panicked while polling")),
        }
        self.check()
    }

    fn check(&self) -> Result<(), DeviceError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Reads through a mappable buffer, a bounded piece at a time.
    fn read(&self, source: &wgpu::Buffer, from: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = memory::reserve(size)?;
        let usage = Usage::MAP_READ | Usage::COPY_DST;
        let readback = self.buffer("readback", size.min(STAGING_BYTES), usage);
        while let length @ 1.. = STAGING_BYTES.min(size - bytes.len() as u64) {
            let (send, mapped) = mpsc::channel();
            let offset = from + bytes.len() as u64;
            self.wait(self.submit(|encoder| {
                encoder.copy_buffer_to_buffer(source, offset, &readback, 0, length);
                let report = move |result| _ = send.send(result);
                encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, ..length, report);
            })?)?;
            // Another thread's poll may have taken the callback, and not have run it yet.
            let mapped = mapped.recv_timeout(self.patience).map_err(failed)?;
            mapped.map_err(failed)?;
            bytes.extend_from_slice(&readback.get_mapped_range(..length).map_err(failed)?);
            readback.unmap();
        }
        Ok(bytes)
    }
}

impl Wgpu {
    pub(super) fn new(
        capacity: u64,
        largest: u64,
        patience: Duration,
    ) -> Result<Self, DeviceError> {
        let adapter = find_adapter()?;
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let name = format!("wgpu on {} ({})", info.name, info.backend);

        // Operands are bound one by one, since a binding can be far smaller than the arena.
        let lead_in = u64::from(limits.min_storage_buffer_offset_alignment).saturating_sub(4);
        let binding = limits.max_storage_buffer_binding_size;
        if largest + lead_in > binding {
            return Err(DeviceError::Unavailable(format!(
                "the trace has a buffer of {}, but {name} binds at most {} \
                 (max_storage_buffer_binding_size); use another --device",
                ByteSize(largest),
                ByteSize(binding),
            )));
        }
        if capacity > limits.max_buffer_size {
            return Err(DeviceError::Unavailable(format!(
                "the arena is {}, but {name} allows at most {} (max_buffer_size); \
                 use a smaller --capacity with --spill, or another --device",
                ByteSize(capacity),
                ByteSize(limits.max_buffer_size),
            )));
        }

        let gpu = Gpu::new(&adapter, patience)?;
        let copies = Usage::COPY_SRC | Usage::COPY_DST;
        let arena = gpu.buffer("arena", capacity - capacity % 4, copies | Usage::STORAGE);
        let staging = gpu.buffer("staging", STAGING_BYTES, copies);
        let wrong_words = gpu.buffer("wrong words", 4, copies | Usage::STORAGE);
        gpu.check()?;
        let (bindings, kernel) = compile(&gpu.device);
        gpu.check()?;

        let (send, submitted) = mpsc::channel::<Submitted>();
        let polled = gpu.clone();
        let poll = move || {
            for (index, done) in submitted {
                done(polled.wait(index));
            }
        };
        let poller = thread::Builder::new().name("wgpu-poller".into());
        Ok(Self {
            poller: Some((send, poller.spawn(poll).map_err(failed)?)),
            gpu,
            name,
            limits,
            capacity,
            arena,
            staging,
            wrong_words,
            bindings,
            kernel,
        })
    }

    fn dispatch(&self, pass: &mut wgpu::ComputePass<'_>, operand: &Operand) {
        let skip = operand.offset % u64::from(self.limits.min_storage_buffer_offset_alignment);
        let data = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &self.arena,
            offset: operand.offset - skip,
            size: wgpu::BufferSize::new(skip + operand.size),
        });
        let resources = [(0, data), (1, self.wrong_words.as_entire_binding())];
        let group = (self.gpu.device).create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.bindings,
            entries: &resources
                .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }),
        });

        let words = (operand.size / 4) as u32;
        let immediates = [
            (skip / 4) as u32,
            words,
            operand.expect.is_some().into(),
            operand.expect.unwrap_or_default(),
            operand.write,
            pattern::STEP,
        ];
        pass.set_bind_group(0, &group, &[]);
        pass.set_immediates(0, immediates.map(u32::to_le_bytes).as_flattened());
        let most = self.limits.max_compute_workgroups_per_dimension;
        pass.dispatch_workgroups(words.div_ceil(WORDS_PER_GROUP).min(most), 1, 1);
    }
}

impl Device for Wgpu {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn capacity(&self) -> u64 {
        self.capacity
    }

    fn alignment(&self) -> u64 {
        Kind::Wgpu.alignment()
    }

    fn scratch_bytes(&self) -> u64 {
        STAGING_BYTES
    }

    fn launch(&self, operands: &[Operand], done: Done) {
        let submitted = self.gpu.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.kernel);
            operands.iter().for_each(|it| self.dispatch(&mut pass, it));
        });
        let (poller, _) = self.poller.as_ref().expect("not being dropped");
        match submitted {
            Ok(index) => {
                if let Err(mpsc::SendError((_, done))) = poller.send((index, done)) {
                    done(Err(failed("its polling thread has stopped")));
                }
            }
            Err(error) => done(Err(error)),
        }
    }

    /// wgpu rejects a copy within one buffer. Submissions do not interleave, so all threads can
    /// share the staging buffer.
    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        let Self { arena, staging, .. } = self;
        self.gpu.wait(self.gpu.submit(|encoder| {
            for Move { from, to, size } in moves.iter().flat_map(|it| it.pieces(STAGING_BYTES)) {
                encoder.copy_buffer_to_buffer(arena, from, staging, 0, size);
                encoder.copy_buffer_to_buffer(staging, 0, arena, to, size);
            }
        })?)
    }

    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        self.gpu.read(&self.arena, offset, size)
    }

    fn write(&self, mut offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // wgpu stages each write until it has run, so waiting for each piece bounds that memory.
        for piece in bytes.chunks(STAGING_BYTES as usize) {
            self.gpu.queue.write_buffer(&self.arena, offset, piece);
            self.gpu.wait(self.gpu.submit(|_| {})?)?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        let bytes = self.gpu.read(&self.wrong_words, 0, 4)?;
        Ok(u32::from_le_bytes(bytes.try_into().expect("four were read")).into())
    }
}

impl Drop for Wgpu {
    fn drop(&mut self) {
        if let Some((send, poller)) = self.poller.take() {
            drop(send);
            _ = poller.join();
        }
        // Dropping the queue would wait for a submission that has timed out, perhaps for ever.
        if self.gpu.check().is_err() {
            std::mem::forget(self.gpu.clone());
        }
    }
}

fn find_adapter() -> Result<wgpu::Adapter, DeviceError> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&options)).map_err(|error| {
        DeviceError::Unavailable(format!(
            "wgpu found no device; install a GPU driver, or Mesa's software one \
             (`apt install mesa-vulkan-drivers`), or use --device host. It said: {error}"
        ))
    })
}

fn compile(device: &wgpu::Device) -> (wgpu::BindGroupLayout, wgpu::ComputePipeline) {
    let storage = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: false },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    };
    let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &[storage(0), storage(1)],
    });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(&bindings)],
        immediate_size: IMMEDIATE_BYTES,
    });
    let kernel = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("check and rewrite"),
        layout: Some(&layout),
        module: &device.create_shader_module(wgpu::include_wgsl!("kernel.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    (bindings, kernel)
}

fn failed(error: impl Display) -> DeviceError {
    DeviceError::Failed(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::GPU_TIMEOUT;

    #[test]
    fn a_lost_device_ends_launches_and_copies_with_an_error() {
        let device = Wgpu::new(4096, 4096, GPU_TIMEOUT).unwrap();
        device.gpu.device.destroy();

        let (send, outcome) = mpsc::channel();
        let operand = Operand {
            offset: 0,
            size: 4096,
            expect: None,
            write: 1,
        };
        device.launch(&[operand], Box::new(move |it| send.send(it).unwrap()));
        let outcome = outcome.recv_timeout(GPU_TIMEOUT).expect("the launch hung");
        assert!(
            matches!(outcome, Err(DeviceError::Failed(_))),
            "{outcome:?}"
        );
        assert!(matches!(device.read(0, 4), Err(DeviceError::Failed(_))));
    }
}
