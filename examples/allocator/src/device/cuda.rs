//! A device on the CUDA driver API.
//!
//! Kernels go to several streams, each followed by an event. One thread polls the events and ends
//! the launches. Copies have a stream of their own, so that a move never waits for a kernel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, DevicePtr, DriverError,
    LaunchConfig, PushKernelArg, result, sys,
};
use cudarc::nvrtc::Ptx;
use ticktacktoe::{Delay, Mutex, Pause, Polled, Throttle};

use super::{Device, DeviceError, Done, GPU_TIMEOUT, Kind, Move, Operand, STAGING_BYTES};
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
    context: Arc<CudaContext>,
    name: String,
    capacity: u64,
    kernel: CudaFunction,
    streams: Vec<Arc<CudaStream>>,
    copies: Arc<CudaStream>,
    arena: CudaSlice<u8>,
    /// Locked while a thread enqueues its moves, so that they do not interleave with another's.
    staging: Mutex<CudaSlice<u8>>,
    wrong_words: CudaSlice<u64>,
    /// Only spreads launches over the streams, so `Relaxed`.
    launches: AtomicUsize,
    /// `None` only during the drop.
    poller: Option<(mpsc::Sender<Submitted>, JoinHandle<()>)>,
}

struct Submitted {
    stream: usize,
    event: CudaEvent,
    deadline: Instant,
    done: Done,
}

impl From<DriverError> for DeviceError {
    fn from(error: DriverError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Cuda {
    pub(super) fn new(capacity: u64) -> Result<Self, DeviceError> {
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
        let context = CudaContext::new(0)
            .map_err(|error| unavailable(format!("no CUDA device could be opened ({error})")))?;
        // cudarc's own tracking would order all work on the arena, which is one slice to it.
        // SAFETY: leases and toes order each range's users, the stream is synchronised below before
        // any other uses the slices, and `drop` waits for all work before they are freed.
        unsafe { context.disable_event_tracking() };

        let copies = context.new_stream()?;
        let arena = copies
            .alloc_zeros(capacity.max(1) as usize)
            .map_err(|error| {
                DeviceError::Unavailable(format!(
                    "the GPU cannot hold an arena of {capacity} bytes ({error}); \
                 use a smaller --capacity with --spill"
                ))
            })?;
        let staging = Mutex::new(copies.alloc_zeros(STAGING_BYTES as usize)?);
        let wrong_words = copies.alloc_zeros(1)?;
        copies.synchronize()?;

        let module = context.load_module(Ptx::from_src(include_str!("kernel.ptx")))?;
        let streams = (0..STREAMS).map(|_| context.new_stream());
        let (send, submitted) = mpsc::channel();
        let poller = thread::Builder::new().name("cuda-poller".into());
        let poller = poller.spawn(move || poll(&submitted));
        let poller = poller.map_err(|error| DeviceError::Failed(error.to_string()))?;
        Ok(Self {
            name: format!("CUDA on {}", context.name()?),
            capacity,
            kernel: module.load_function("check_and_rewrite")?,
            streams: streams.collect::<Result<_, _>>()?,
            copies,
            arena,
            staging,
            wrong_words,
            launches: AtomicUsize::new(0),
            poller: Some((send, poller)),
            context,
        })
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

    /// Waits for the copies enqueued so far.
    fn wait_for_copies(&self) -> Result<(), DeviceError> {
        let event = self.copies.record_event(None)?;
        let polled = throttle().poll_for(GPU_TIMEOUT, || match outcome(&event) {
            Some(outcome) => Polled::Ready(outcome),
            None => Polled::NoProgress,
        });
        polled.unwrap_or_else(|| Err(timed_out()))
    }
}

impl Device for Cuda {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn capacity(&self) -> u64 {
        self.capacity
    }

    fn alignment(&self) -> u64 {
        Kind::Cuda.alignment()
    }

    fn scratch_bytes(&self) -> u64 {
        STAGING_BYTES
    }

    fn launch(&self, operands: &[Operand], done: Done) {
        let stream = self.launches.fetch_add(1, Relaxed) % STREAMS;
        let event = match self.enqueue(&self.streams[stream], operands) {
            Ok(event) => event,
            Err(error) => {
                // The kernels of earlier operands may be running, and need their ticks until they end.
                _ = self.streams[stream].synchronize();
                return done(Err(error.into()));
            }
        };
        let submitted = Submitted {
            stream,
            event,
            deadline: Instant::now() + GPU_TIMEOUT,
            done,
        };
        let (poller, _) = self.poller.as_ref().expect("not being dropped");
        if let Err(mpsc::SendError(Submitted { event, done, .. })) = poller.send(submitted) {
            done(event.synchronize().map_err(DeviceError::from));
        }
    }

    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        self.context.bind_to_thread()?;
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
        drop(staging);
        self.wait_for_copies()
    }

    /// This uses pageable memory. cudarc's `alloc_pinned` is write-combined, and very slow to read.
    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = memory::reserve(size)?;
        bytes.resize(size as usize, 0);
        let from = self.address(offset, size);
        self.context.bind_to_thread()?;
        // SAFETY: the source is in the arena, and a copy to pageable memory has ended when it returns.
        unsafe { result::memcpy_dtoh_async(&mut bytes, from, self.copies.cu_stream()) }?;
        self.copies.synchronize()?;
        Ok(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let to = self.address(offset, bytes.len() as u64);
        self.context.bind_to_thread()?;
        // SAFETY: the destination is in the arena, and `bytes` is borrowed until the stream is idle.
        unsafe { result::memcpy_htod_async(to, bytes, self.copies.cu_stream()) }?;
        Ok(self.copies.synchronize()?)
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        self.context.synchronize()?;
        let count = self.copies.clone_dtoh(&self.wrong_words)?;
        self.copies.synchronize()?;
        Ok(count[0])
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if let Some((send, poller)) = self.poller.take() {
            drop(send);
            _ = poller.join();
        }
        // A launch that timed out may still be running. This also binds the context, which freeing
        // the slices needs.
        _ = self.context.synchronize();
    }
}

/// Ends each launch when its event has passed. Returns once the device is dropped and idle.
fn poll(submitted: &mpsc::Receiver<Submitted>) {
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
                    && let late = (Instant::now() > oldest.deadline).then(|| Err(timed_out()))
                    && let Some(outcome) = outcome(&oldest.event).or(late)
                    && let Some(Submitted { done, .. }) = stream.pop_front()
                {
                    done(outcome);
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

/// `None` until the event has passed. With `is_complete`, an error would look like that for ever.
fn outcome(event: &CudaEvent) -> Option<Result<(), DeviceError>> {
    let bound = event.context().bind_to_thread();
    match bound.and_then(|()| event.try_is_complete()) {
        Ok(passed) => passed.then_some(Ok(())),
        Err(error) => Some(Err(error.into())),
    }
}

fn throttle() -> Throttle<'static> {
    Throttle::new(Pause::Sleep(Delay::fixed(NAP)))
}

fn timed_out() -> DeviceError {
    DeviceError::Failed(format!("a submission did not end in {GPU_TIMEOUT:?}"))
}
