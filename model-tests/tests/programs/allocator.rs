//! The example allocator itself, on a device whose memory the checker watches.
//!
//! One buffer lies in the middle of an arena of three words. A kernel runs on it while another thread
//! asks for two words, which only a move can make room for.

use crate::harness::*;
use allocator::device::{Device, DeviceError, Done, Move, Operand};
use allocator::{Allocator, Layout, Policy};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Each one more triples loom's executions, and with no bound the search does not end in minutes.
const PREEMPTIONS: usize = 5;

#[derive(Debug)]
struct Model {
    memory: Arc<Memory>,
    kernels: Mutex<Vec<thread::JoinHandle<()>>>,
}

impl Device for Model {
    fn launch(&self, operands: &[Operand], done: Done) {
        let (memory, place) = (Arc::clone(&self.memory), operands[0].offset as usize);
        let kernel = thread::spawn(move || {
            memory.expect(place);
            done(Ok(()));
        });
        self.kernels.lock().unwrap().push(kernel);
    }

    fn copy(&self, moves: &[Move]) -> Result<(), DeviceError> {
        for step in moves {
            self.memory.shift(step.from as usize, step.to as usize);
        }
        Ok(())
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        let kernels = std::mem::take(&mut *self.kernels.lock().unwrap());
        kernels.into_iter().for_each(|it| it.join().unwrap());
        Ok(0) // A kernel that finds one panics.
    }

    fn read(&self, _offset: u64, _size: u64) -> Result<Vec<u8>, DeviceError> {
        unreachable!("the policy does not spill")
    }

    fn write(&self, _offset: u64, _bytes: &[u8]) -> Result<(), DeviceError> {
        unreachable!("the policy does not spill")
    }

    fn name(&self) -> String {
        "model".into()
    }

    fn capacity(&self) -> u64 {
        3
    }

    fn alignment(&self) -> u64 {
        1
    }

    fn scratch_bytes(&self) -> u64 {
        0
    }
}

/// Returns where the kernel ran.
fn launch_during_a_compaction(tacks_early: bool) -> u64 {
    let device = Arc::new(Model {
        memory: Arc::new(Memory::new()),
        kernels: Mutex::default(),
    });
    let policy = Policy {
        patience: Duration::MAX,
        ..Policy::default()
    };
    let allocator = Arc::new(Allocator::new(device.clone(), policy));
    let words = |count| Layout::new(count, 1).unwrap();
    let [gap, buffer] = [1, 1].map(|count| allocator.allocate(words(count)).unwrap());
    allocator.free(&gap).unwrap();
    allocator.drain().unwrap();
    device.memory.shift(0, 1);

    let theirs = Arc::clone(&allocator);
    let compactor = thread::spawn(move || theirs.allocate(words(2)).unwrap());

    // As the replayer submits a launch.
    let mut lease = allocator.lease(std::slice::from_ref(&buffer)).unwrap();
    let operand = Operand::from(&lease.buffers()[0]);
    if tacks_early {
        lease.tack_early();
    }
    device.launch(&[operand], Box::new(move |_| drop(lease)));

    compactor.join().unwrap();
    device.wrong_words().unwrap();
    assert_eq!(allocator.stats().moves, 1);
    device.memory.expect(buffer.peek_offset().unwrap() as usize);
    operand.offset
}

#[test]
fn a_kernel_runs_before_or_after_the_move() {
    let (program, places) = recorded(|| launch_during_a_compaction(false));
    check_within(Some(PREEMPTIONS), program);
    assert_eq!(places(), [0, 1]);
}

#[test]
fn tacking_early_is_found() {
    finds(CORRUPTION, || {
        check_within(Some(PREEMPTIONS), || _ = launch_during_a_compaction(true))
    });
}
