//! Whole replays, with all threads running.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use allocator::device::{DeviceError, Host};
use allocator::{Error, Locking, Options, Policy, Rate, Report, Stay, Trace, replay};

use crate::support::*;

fn on_host(trace: &Trace, capacity: u64, options: Options) -> Report {
    let device = Arc::new(Host::new(capacity, options.seed).unwrap());
    replay(trace, device, options, |_| {})
}

#[test]
fn every_policy_keeps_every_byte_under_constant_launches() {
    for seed in 0..16 {
        let [spill, mixed, arena, still] = [1, 2, 4, 8].map(|bit| seed & bit != 0);
        let trace = random_trace(seed, if mixed { &[1, 8, 256, 1024] } else { &[1] });
        let policy = Policy {
            spill,
            compact: !(spill && still),
            locking: if arena {
                Locking::Arena
            } else {
                Locking::Buffer
            },
            keep_history: true,
            ..Policy::default()
        };
        let rate = Some(Rate::Max);
        let options = Options {
            policy,
            seed,
            rate,
            threads: 2,
            tack_early: false,
        };
        let capacity = trace.peak_bytes() / if spill { 3 } else { 1 };
        let report = on_host(&trace, capacity, options);
        assert_eq!(report.failure(), None, "{options:?}");
        assert!(report.launches >= 150);
        assert_disjoint(report.history.unwrap().stays(), capacity);
    }
}

/// Every stay has ended, and no two shared a byte at the same time.
fn assert_disjoint(stays: &[Stay], capacity: u64) {
    for (index, a) in stays.iter().enumerate() {
        assert!(a.offset + a.size <= capacity);
        let end = a.end.expect("every buffer is freed");
        for b in stays[index + 1..].iter().take_while(|b| b.start < end) {
            let apart = a.offset + a.size <= b.offset || b.offset + b.size <= a.offset;
            assert!(apart || b.end == Some(b.start), "{a:?} and {b:?}");
        }
    }
}

#[test]
fn every_buffer_is_filled_launched_and_verified() {
    let kernels = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&kernels);
    let trace = random_trace(0, &[1]);
    let device = hooked(trace.peak_bytes(), move |call| {
        counter.fetch_add(u32::from(call == "launch"), Relaxed);
        Ok(())
    });
    let mut done = 0.0;
    let report = replay(&trace, device, Options::default(), |share| done = share);
    assert_eq!((report.failure(), done), (None, 1.0));
    assert_eq!(kernels.load(Relaxed), 3 * 150);
}

#[test]
fn a_device_error_ends_the_replay_with_that_error() {
    let trace = Trace::generate(16, 0);
    for broken in ["launch", "copy", "read", "write"] {
        let error = DeviceError::Failed(format!("{broken} broke"));
        let (calls, injected) = (AtomicU32::new(0), error.clone());
        let policy = Policy {
            spill: broken != "copy",
            ..Policy::default()
        };
        let capacity = trace.peak_bytes() / if policy.spill { 2 } else { 1 };
        let device = hooked(capacity, move |call| {
            let fails = call == broken && calls.fetch_add(1, Relaxed) >= 1;
            if fails { Err(injected.clone()) } else { Ok(()) }
        });
        let report = replay(
            &trace,
            device,
            Options {
                policy,
                ..Options::default()
            },
            |_| {},
        );
        assert_eq!(report.error, Some(Error::Device(error)));
    }
}

#[test]
fn one_byte_below_the_peak_is_out_of_memory() {
    let trace = random_trace(0, &[1]);
    let report = on_host(&trace, trace.peak_bytes() - 1, Options::default());
    let error = out_of_memory(report.error.map_or(Ok(()), Err));
    assert_eq!(error.free, error.requested - 1);
    assert_eq!(report.checksum_failures, 0);
}
