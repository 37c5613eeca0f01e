//! A device on the CUDA driver API.
//!
//! Kernels go to several streams, each followed by an event. One thread polls the events and ends
//! the launches. Copies have a stream of their own, so that a move never waits for a kernel.
//!
//! After an error or a timeout, work may still be running on bytes whose ticks have ended. So the first
//! failure closes the device to all further work.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, DevicePtr, DriverError,
    LaunchConfig, PushKernelArg, result, sys,
};
use cudarc::nvrtc::Ptx;
use ticktacktoe::{Delay, Mutex, Pause, Throttle};

use super::{Device, DeviceError, Done, Kind, Move, Operand, STAGING_BYTES};
use crate::{memory, pattern};

/// Enough streams for kernels to overtake each other.
const STREAMS: usize = 4;

/// A common block size, and enough blocks to fill the largest GPUs. The kernel loops over the rest.
const THREADS_PER_BLOCK: u32 = 256;
const MOST_BLOCKS: u64 = 4096;

/// A throttled poller's sleep: about the shortest that an operating system grants.
const NAP: Duration = Duration::from_micros(50);

#[derive(Debug)]
pub(super) struct Cuda {
    gpu: Arc<Gpu>,
    name: String,
    /// Only spreads launches over the streams, so `Relaxed`.
    launches: AtomicUsize,
    /// `None` only during the drop.
    poller: Option<(mpsc::Sender<Submitted>, JoinHandle<()>)>,
}

/// What the driver has given, and the first error that it reported.
#[derive(Debug)]
struct Gpu {
    context: Arc<CudaContext>,
    capacity: u64,
    kernel: CudaFunction,
    streams: Vec<Arc<CudaStream>>,
    copies: Arc<CudaStream>,
    arena: CudaSlice<u8>,
    /// Locked while a thread enqueues its moves, so that they do not interleave with another's.
    staging: Mutex<CudaSlice<u8>>,
    wrong_words: CudaSlice<u64>,
    patience: Duration,
    failure: OnceLock<DeviceError>,
}

struct Submitted {
    stream: usize,
    event: CudaEvent,
    since: Instant,
    done: Done,
}

impl From<DriverError> for DeviceError {
    fn from(error: DriverError) -> Self {
        Self::Failed(describe(error))
    }
}

impl Cuda {
    pub(super) fn new(capacity: u64, patience: Duration) -> Result<Self, DeviceError> {
        let gpu = Arc::new(Gpu::new(capacity, patience)?);
        let name = format!("CUDA on {}", gpu.context.name()?);
        let ((send, submitted), polled) = (mpsc::channel(), Arc::clone(&gpu));
        let poller = thread::Builder::new().name("cuda-poller".into());
        let poller = poller.spawn(move || polled.poll(&submitted));
        let poller = poller.map_err(|error| DeviceError::Failed(error.to_string()))?;
        let cuda = Self {
            gpu,
            name,
            launches: AtomicUsize::new(0),
            poller: Some((send, poller)),
        };
        cuda.gpu.wait_for(&cuda.gpu.copies)?; // The slices are being zeroed.
        Ok(cuda)
    }
}

impl Gpu {
    fn new(capacity: u64, patience: Duration) -> Result<Self, DeviceError> {
        let unavailable = |cause: String| {
            DeviceError::Unavailable(format!(
                "{cause}; install NVIDIA's driver and check it with `nvidia-smi`, \
                 or use --device host"
            ))
        };
        // cudarc panics on its first call if the library is missing.
        // SAFETY: this only loads the driver's library, as that first call would.
        if !unsafe { sys::is_culib_present() } {
            return Err(unavailable("the CUDA driver library was not found".into()));
        }
        let context = CudaContext::new(0).map_err(|error| {
            let error = describe(error);
            unavailable(format!("no CUDA device could be opened: {error}"))
        })?;
        // cudarc's own tracking would order all work on the arena, which is one slice to it.
        // SAFETY: leases and toes order each range's users, `Cuda::new` waits for the stream below
        // before any other uses the slices, and `drop` frees them only if every stream is idle.
        unsafe { context.disable_event_tracking() };

        let module = context.load_module(Ptx::from_src(include_str!("kernel.ptx")))?;
        let streams = (0..STREAMS).map(|_| context.new_stream());
        let copies = context.new_stream()?;
        let too_large = |error| {
            DeviceError::Unavailable(format!(
                "the GPU cannot hold an arena of {capacity} bytes: {}; \
                 use a smaller --capacity with --spill",
                describe(error)
            ))
        };
        Ok(Self {
            capacity,
            kernel: module.load_function("check_and_rewrite")?,
            streams: streams.collect::<Result<_, _>>()?,
            arena: (copies.alloc_zeros(capacity.max(1) as usize)).map_err(too_large)?,
            staging: Mutex::new(copies.alloc_zeros(STAGING_BYTES as usize)?),
            wrong_words: copies.alloc_zeros(1)?,
            copies,
            context,
            patience,
            failure: OnceLock::new(),
        })
    }

    /// Makes calls to the driver, unless an earlier one has failed.
    fn call<T>(&self, calls: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DeviceError> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let called = self.context.bind_to_thread().and_then(|()| calls());
        called.map_err(|error| self.fail(error.into()))
    }

    /// Closes the device, and gives its first error.
    fn fail(&self, error: DeviceError) -> DeviceError {
        self.failure.get_or_init(|| error).clone()
    }

    /// The device address of a range, which this checks: the kernel and the copies do not.
    fn address(&self, offset: u64, size: u64) -> sys::CUdeviceptr {
        let inside = size <= self.capacity && offset <= self.capacity - size;
        assert!(inside && (offset | size) & 3 == 0, "not words of the arena");
        self.arena.device_ptr(&self.copies).0 + offset
    }

    fn enqueue(&self, stream: &CudaStream, operands: &[Operand]) -> Result<CudaEvent, DriverError> {
        let wrong_words = self.wrong_words.device_ptr(stream).0;
        // All are checked first: a panic after a launch would end its ticks early.
        let address = |operand: &Operand| self.address(operand.offset, operand.size);
        let addresses: Vec<_> = operands.iter().map(address).collect();
        for (operand, data) in operands.iter().zip(addresses) {
            let words = operand.size / 4;
            let check = u32::from(operand.expect.is_some());
            let expect = operand.expect.unwrap_or_default();
            let blocks = words.div_ceil(THREADS_PER_BLOCK.into());
            let config = LaunchConfig {
                grid_dim: (blocks.clamp(1, MOST_BLOCKS) as u32, 1, 1),
                block_dim: (THREADS_PER_BLOCK, 1, 1),
                shared_mem_bytes: 0,
            };
            let mut launch = stream.launch_builder(&self.kernel);
            launch.arg(&data).arg(&words).arg(&wrong_words);
            launch.arg(&check).arg(&expect).arg(&operand.write);
            launch.arg(&pattern::STEP);
            // SAFETY: the arguments match kernel.ptx in order and type. It touches the counter, and
            // `words` words from `data`, which `address` found to be in the arena.
            unsafe { launch.launch(config) }?;
        }
        stream.record_event(None)
    }

    fn enqueue_moves(&self, moves: &[Move]) -> Result<(), DriverError> {
        let enqueue = |to, from, size: u64| {
            // SAFETY: each range is in the arena, as `address` checks, or fits the staging buffer,
            // and the two do not overlap.
            unsafe { result::memcpy_dtod_async(to, from, size as usize, self.copies.cu_stream()) }
        };
        let staging = self.staging.lock();
        let stage = staging.device_ptr(&self.copies).0;
        for Move { from, to, size } in moves.iter().flat_map(|it| it.pieces(STAGING_BYTES)) {
            let (from, to) = (self.address(from, size), self.address(to, size));
            if from.abs_diff(to) >= size {
                enqueue(to, from, size)?;
            } else {
                enqueue(stage, from, size)?;
                enqueue(to, stage, size)?;
            }
        }
        Ok(())
    }

    /// Waits for the work that is on `stream` now. The driver's own waits have no deadline.
    fn wait_for(&self, stream: &CudaStream) -> Result<(), DeviceError> {
        let event = self.call(|| stream.record_event(None))?;
        let (since, mut throttle) = (Instant::now(), throttle());
        while !self.has_passed(&event, since)? {
            throttle.no_progress();
        }
        Ok(())
    }

    /// With `is_complete`, an error would look like an event that never passes.
    fn has_passed(&self, event: &CudaEvent, since: Instant) -> Result<bool, DeviceError> {
        let is_late = since.elapsed() > self.patience;
        match self.call(|| event.try_is_complete()) {
            Ok(false) if is_late => Err(self.fail(DeviceError::Failed(format!(
                "a submission did not end in {:?}",
                self.patience
            )))),
            answer => answer,
        }
    }

    /// Ends each launch when its event has passed. Returns once the device is dropped and idle.
    fn poll(&self, submitted: &mpsc::Receiver<Submitted>) {
        let mut streams: [VecDeque<Submitted>; STREAMS] = Default::default();
        let mut throttle = throttle();
        // With nothing to poll, this sleeps on the channel.
        while let Ok(first) = submitted.recv() {
            streams[first.stream].push_back(first);
            while streams.iter().any(|stream| !stream.is_empty()) {
                for launch in submitted.try_iter() {
                    streams[launch.stream].push_back(launch);
                }
                let mut progress = false;
                for stream in &mut streams {
                    while let Some(oldest) = stream.front()
                        && let passed = self.has_passed(&oldest.event, oldest.since)
                        && passed != Ok(false)
                        && let Some(Submitted { done, .. }) = stream.pop_front()
                    {
                        done(passed.map(drop));
                        progress = true;
                    }
                }
                if progress {
                    throttle.progress();
                } else {
                    throttle.no_progress();
                }
            }
        }
    }

    fn is_busy(&self) -> bool {
        self.streams.iter().chain([&self.copies]).any(|stream| {
            // SAFETY: the stream is alive.
            let answer = unsafe { sys::cuStreamQuery(stream.cu_stream()) };
            answer == sys::CUresult::CUDA_ERROR_NOT_READY
        })
    }
}

impl Device for Cuda {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn capacity(&self) -> u64 {
        self.gpu.capacity
    }

    fn alignment(&self) -> u64 {
        Kind::Cuda.alignment()
    }

    fn scratch_bytes(&self) -> u64 {
        STAGING_BYTES
    }

    fn launch(&self, operands: &[Operand], done: Done) {
        let (gpu, stream) = (&self.gpu, self.launches.fetch_add(1, Relaxed) % STREAMS);
        let event = match gpu.call(|| gpu.enqueue(&gpu.streams[stream], operands)) {
            Ok(event) => event,
            Err(error) => return done(Err(error)),
        };
        let submitted = Submitted {
            stream,
            event,
            since: Instant::now(),
            done,
        };
        let (poller, _) = self.poller.as_ref().expect("not being dropped");
        if let Err(mpsc::SendError(Submitted { done, .. })) = poller.send(submitted) {
            let error = DeviceError::Failed("its polling thread has stopped".into());
            done(Err(gpu.fail(error)));
        }
    }

    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        let gpu = &self.gpu;
        gpu.call(|| gpu.enqueue_moves(moves))?;
        gpu.wait_for(&gpu.copies)
    }

    /// This uses pageable memory. cudarc's `alloc_pinned` is write-combined, and very slow to read.
    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        let (gpu, mut bytes) = (&self.gpu, memory::reserve(size)?);
        bytes.resize(size as usize, 0);
        let (from, stream) = (gpu.address(offset, size), gpu.copies.cu_stream());
        // SAFETY: the source is in the arena, and a copy to pageable memory has ended when it returns.
        gpu.call(|| unsafe { result::memcpy_dtoh_async(&mut bytes, from, stream) })?;
        gpu.wait_for(&gpu.copies).map(|()| bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let (gpu, size) = (&self.gpu, bytes.len() as u64);
        let (to, stream) = (gpu.address(offset, size), gpu.copies.cu_stream());
        // SAFETY: the destination is in the arena, and the driver has staged pageable memory when
        // it returns.
        gpu.call(|| unsafe { result::memcpy_htod_async(to, bytes, stream) })?;
        gpu.wait_for(&gpu.copies)
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        let gpu = &self.gpu;
        gpu.streams.iter().try_for_each(|it| gpu.wait_for(it))?;
        let count = gpu.call(|| gpu.copies.clone_dtoh(&gpu.wrong_words))?;
        gpu.wait_for(&gpu.copies).map(|()| count[0])
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if let Some((send, poller)) = self.poller.take() {
            drop(send);
            _ = poller.join();
        }
        // The query, and freeing the slices, need the context.
        _ = self.gpu.context.bind_to_thread();
        // Only a failure leaves work behind. Releasing the GPU would wait for that, perhaps for ever.
        if self.gpu.is_busy() {
            mem::forget(Arc::clone(&self.gpu));
        }
    }
}

/// The driver's own words for an error, since a driver can be newer than cudarc's list of names.
fn describe(error: DriverError) -> String {
    let text = |it: Result<&CStr, _>| it.map_or("?".into(), |it| it.to_string_lossy().into_owned());
    let (name, meaning) = (text(error.error_name()), text(error.error_string()));
    format!("{name} ({}), {meaning}", error.0 as u32)
}

fn throttle() -> Throttle<'static> {
    Throttle::new(Pause::Sleep(Delay::fixed(NAP)))
}

#[cfg(test)]
mod tests {
    use super::sys::CUresult::*;

    /// The driver's code becomes a value of this enum, so a missing one is undefined behaviour.
    #[test]
    fn the_bindings_have_the_codes_of_recent_drivers() {
        let recent = [
            CUDA_ERROR_DEVICE_UNAVAILABLE,
            CUDA_ERROR_CONTAINED,
            CUDA_ERROR_MPS_CLIENT_TERMINATED,
            CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION,
            CUDA_ERROR_FABRIC_NOT_READY,
        ];
        assert_eq!(recent.map(|it| it as u32), [46, 226, 810, 915, 919]);
    }
}
