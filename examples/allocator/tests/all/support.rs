//! An allocator to drive by hand, and a device to interfere with.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use allocator::device::{Device, DeviceError, Done, Host, Move, Operand};
use allocator::{Allocator, Buffer, Error, Layout, Lease, Lifetime, OutOfMemory, Policy, Trace};

/// Only a hang lasts this long.
pub const HANG: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG, "gave up waiting until {what}");
        thread::yield_now();
    }
}

pub fn bytes(size: u64) -> Layout {
    Layout::new(size, 1).unwrap()
}

pub fn spilling() -> Policy {
    Policy {
        spill: true,
        ..Policy::default()
    }
}

#[track_caller]
pub fn out_of_memory<T: fmt::Debug>(result: Result<T, Error>) -> OutOfMemory {
    match result {
        Err(Error::OutOfMemory(error)) => error,
        other => panic!("expected to run out of memory, but got {other:?}"),
    }
}

/// 150 buffers of odd sizes, of which about 25 live at once, with alignments from `alignments`.
pub fn random_trace(seed: u64, alignments: &[u64]) -> Trace {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut csv = String::from("lower,upper,size,alignment\n");
    for lower in 0..150 {
        let (upper, size) = (lower + rng.u32(1..50), rng.u32(1..3000));
        csv += &format!(
            "{lower},{upper},{size},{}\n",
            rng.choice(alignments).unwrap()
        );
    }
    Trace::from_csv(csv.as_bytes()).unwrap()
}

pub fn lifetime(lower: i64, upper: i64, size: u64) -> Lifetime {
    let layout = Layout::new(size, 1).ok();
    Lifetime {
        lower,
        upper,
        layout,
    }
}

/// An allocator whose buffers are filled when they are allocated.
pub struct Rig {
    pub device: Arc<dyn Device>,
    pub allocator: Allocator,
}

impl Rig {
    pub fn new(capacity: u64, policy: Policy) -> Self {
        Self::on(Arc::new(Host::new(capacity, 0).unwrap()), policy)
    }

    pub fn on(device: Arc<dyn Device>, policy: Policy) -> Self {
        let allocator = Allocator::new(Arc::clone(&device), policy);
        Self { device, allocator }
    }

    pub fn allocate(&self, size: u64) -> Result<Buffer, Error> {
        let buffer = self.allocator.allocate(bytes(size))?;
        self.run(self.lease(&[&buffer]));
        Ok(buffer)
    }

    /// Lays out buffers and holes from offset 0, a negative size being a hole. Gives the buffers.
    pub fn lay_out<const N: usize>(&self, sizes: &[i64]) -> [Buffer; N] {
        let allocate = |size: &i64| (*size, self.allocate(size.unsigned_abs()).unwrap());
        let mut all: Vec<_> = sizes.iter().map(allocate).collect();
        all.retain(|(size, buffer)| *size > 0 || self.allocator.free(buffer).is_err());
        let buffers: Vec<_> = all.into_iter().map(|(_, buffer)| buffer).collect();
        buffers.try_into().unwrap()
    }

    #[track_caller]
    pub fn lease(&self, buffers: &[&Buffer]) -> Lease {
        let buffers: Vec<_> = buffers.iter().copied().cloned().collect();
        self.allocator.lease(&buffers).unwrap()
    }

    /// Runs the lease's kernel to its end.
    pub fn run(&self, lease: Lease) {
        self.run_kernel(&operands(&lease));
    }

    pub fn run_kernel(&self, operands: &[Operand]) {
        let (send, done) = mpsc::channel();
        (self.device).launch(operands, Box::new(move |it| send.send(it).unwrap()));
        done.recv_timeout(HANG).expect("the kernel hung").unwrap();
    }

    #[track_caller]
    pub fn assert_intact(&self, buffers: &[&Buffer]) {
        for buffer in buffers {
            self.run(self.lease(&[buffer]));
        }
        assert_eq!(self.device.wrong_words(), Ok(0));
    }
}

pub fn operands(lease: &Lease) -> Vec<Operand> {
    lease.buffers().iter().map(Operand::from).collect()
}

/// The host device, with a hook that runs before each `launch`, `copy`, `read` and `write`.
pub struct Hooked<F>(Host, F);

pub fn hooked<F>(capacity: u64, hook: F) -> Arc<dyn Device>
where
    F: Fn(&str) -> Result<(), DeviceError> + Send + Sync + 'static,
{
    Arc::new(Hooked(Host::new(capacity, 0).unwrap(), hook))
}

impl<F> fmt::Debug for Hooked<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<F: Fn(&str) -> Result<(), DeviceError> + Send + Sync> Device for Hooked<F> {
    fn name(&self) -> String {
        self.0.name()
    }
    fn capacity(&self) -> u64 {
        self.0.capacity()
    }
    fn alignment(&self) -> u64 {
        self.0.alignment()
    }
    fn scratch_bytes(&self) -> u64 {
        self.0.scratch_bytes()
    }
    fn launch(&self, operands: &[Operand], done: Done) {
        match self.1("launch") {
            Ok(()) => self.0.launch(operands, done),
            failed => self.0.launch(&[], Box::new(|_| done(failed))),
        }
    }
    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        self.1("copy").and_then(|()| self.0.copy(moves))
    }
    fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, DeviceError> {
        self.1("read").and_then(|()| self.0.read(offset, size))
    }
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.1("write").and_then(|()| self.0.write(offset, bytes))
    }
    fn wrong_words(&self) -> Result<u64, DeviceError> {
        self.0.wrong_words()
    }
}

/// Stops a device in its first call of one kind.
pub struct Breakpoint {
    reached: mpsc::Receiver<()>,
    _resume_on_drop: mpsc::Sender<()>,
}

impl Breakpoint {
    pub fn in_first(call: &'static str, capacity: u64) -> (Self, Arc<dyn Device>) {
        let (reach, reached) = mpsc::channel();
        let (_resume_on_drop, resume) = mpsc::channel();
        let resume = parking_lot::Mutex::new(Some(resume));
        let device = hooked(capacity, move |this| {
            let resume = resume.lock().take_if(|_| this == call);
            if let Some(resume) = resume {
                reach.send(()).unwrap();
                _ = resume.recv_timeout(HANG);
            }
            Ok(())
        });
        (
            Self {
                reached,
                _resume_on_drop,
            },
            device,
        )
    }

    pub fn wait(&self) {
        self.reached
            .recv_timeout(HANG)
            .expect("the call never came");
    }
}
