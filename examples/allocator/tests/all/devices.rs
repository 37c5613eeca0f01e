//! What every device must do, and the controls that show that the checks can fail.
//!
//! With the `wgpu` feature these need an adapter. The `cuda` ones need a GPU, and are ignored.

use std::thread;

use allocator::device::{Kind, Move, Operand};
use allocator::{Options, Policy, replay};

use crate::support::*;

/// Larger than every device's staging buffer.
const LARGE: u64 = 5 << 20;

fn rig(kind: Kind, capacity: u64) -> Rig {
    Rig::on(kind.open(capacity, capacity, 0).unwrap(), Policy::default())
}

fn moves_overlap_themselves_both_ways(kind: Kind) {
    let device = kind.open(LARGE + 1000, LARGE, 0).unwrap();
    let mut bytes = vec![0; 65_521];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes = bytes.repeat(81);
    bytes.truncate(LARGE as usize);

    device.write(500, &bytes).unwrap();
    for (from, to) in [(500, 4), (4, 1000)] {
        device
            .copy(&[Move {
                from,
                to,
                size: LARGE,
            }])
            .unwrap();
        assert!(device.read(to, LARGE).unwrap() == bytes, "{from} to {to}");
    }
}

fn kernels_write_the_pattern_and_count_wrong_words(kind: Kind) {
    let rig = rig(kind, 20_000);
    let fill = Operand {
        offset: 260,
        size: 16_400,
        expect: None,
        write: 5,
    };
    rig.run_kernel(&[fill]);
    let words = (0..4100u32).map(|i| i.wrapping_mul(0x9E37_79B1).wrapping_add(5));
    let expected: Vec<_> = [0]
        .into_iter()
        .chain(words)
        .chain([0])
        .flat_map(u32::to_le_bytes)
        .collect();
    assert!(rig.device.read(256, 16_408).unwrap() == expected);

    rig.device.write(16_652, &[0; 8]).unwrap();
    rig.run_kernel(&[Operand {
        expect: Some(5),
        ..fill
    }]);
    assert_eq!(rig.device.wrong_words(), Ok(2));
}

/// Reads a buffer's offset, has another thread ask for room that only moving it can give, and then
/// submits the kernel. Gives the number of wrong words.
fn launch_across_a_move(kind: Kind, tack_early: bool) -> u64 {
    let rig = rig(kind, 5000);
    let [buffer] = rig.lay_out(&[-1000, 3000, -1000]);
    let mut lease = rig.lease(&[&buffer]);
    thread::scope(|scope| {
        let new = scope.spawn(|| rig.allocate(2000).unwrap());
        wait_until("the holes are claimed", || rig.allocator.free_bytes() == 0);
        if tack_early {
            lease.tack_early();
            wait_until("the buffer has moved", || new.is_finished());
        }
        rig.run(lease);
        rig.run(rig.lease(&[&new.join().unwrap(), &buffer]));
    });
    assert_eq!(buffer.peek_offset(), Some(0));
    rig.device.wrong_words().unwrap()
}

fn only_an_early_tack_corrupts_data(kind: Kind) {
    assert_eq!(launch_across_a_move(kind, false), 0);
    // The stale kernel finds all 750 of its words wrong, and the next finds both buffers damaged.
    assert_eq!(launch_across_a_move(kind, true), 750 + 750 + 250);
}

fn replays_at_the_peak_and_below_it(kind: Kind) {
    let trace = random_trace(1, &[1]).aligned_to(kind.alignment());
    for (tenths, policy) in [(10, Policy::default()), (5, spilling())] {
        let capacity = trace.peak_bytes() * tenths / 10;
        let device = kind.open(capacity, trace.largest_bytes(), 0).unwrap();
        let report = replay(
            &trace,
            device,
            Options {
                policy,
                ..Options::default()
            },
            |_| {},
        );
        assert_eq!(report.failure(), None);
        assert_eq!(report.launches, 150);
        assert!(report.stats.moves + report.stats.spills > 0);
        assert_eq!(report.stats.spills > 0, policy.spill);
    }
}

fn check(kind: Kind) {
    moves_overlap_themselves_both_ways(kind);
    kernels_write_the_pattern_and_count_wrong_words(kind);
    only_an_early_tack_corrupts_data(kind);
    replays_at_the_peak_and_below_it(kind);
}

#[test]
fn host() {
    check(Kind::Host);
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu() {
    check(Kind::Wgpu);
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cuda() {
    check(Kind::Cuda);
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_names_the_limit_that_a_trace_passes() {
    let refusal = |capacity, largest| {
        Kind::Wgpu
            .open(capacity, largest, 0)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(1 << 40, 1 << 40).contains("max_storage_buffer_binding_size"));
    assert!(refusal(u64::MAX, 4).contains("max_buffer_size"));
}
