//! The cache on small devices.

use kv_cache::device::Device;
use kv_cache::on_table::cache::{Cache, Sequence};
use kv_cache::on_table::clients::cancel_after;
use kv_cache::workload::Workload;
use kv_cache::{on_one_mutex, on_table};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Builder;

/// Runs `test` on one thread, where a copy stays in flight until the test waits, or on `workers`.
fn block_on<F: Future>(workers: Option<usize>, test: F) -> F::Output {
    let mut builder = workers.map_or_else(Builder::new_current_thread, |workers| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
        builder
    });
    let watched = async { tokio::time::timeout(Duration::from_secs(120), test).await };
    let runtime = builder.enable_time().build().unwrap();
    runtime.block_on(watched).expect("the test hangs")
}

fn cache_of_eight() -> Arc<Cache> {
    Cache::new(Device::new(8, Duration::ZERO))
}

fn sequence(cache: &Cache, contents: Range<u32>) -> Sequence {
    let mut sequence = Sequence::default();
    contents.for_each(|each| cache.append(&mut sequence, each));
    sequence
}

#[test]
fn both_tables_serve_a_crowded_device_with_no_wrong_block_and_no_lost_frame() {
    // The first has room for little more than one conversation, so requests wait for each other.
    for frames in [100, 400] {
        let workload = Workload {
            frames,
            clients: 8,
            prefix: 16,
            prompt: 32,
            steps: 4,
            ..Workload::default()
        };
        for workers in [None, Some(3)] {
            let table = block_on(workers, on_table::clients::run(workload));
            let mutex = block_on(workers, on_one_mutex::clients::run(workload));
            for (counts, _) in [table.unwrap(), mutex.unwrap()] {
                assert!(
                    counts.steps >= (8 * 32 - counts.cancelled) * 4,
                    "{counts:?}"
                );
                assert!(counts.evicted > 0 && counts.cancelled > 0, "{counts:?}");
            }
        }
    }
}

#[test]
fn a_request_that_is_cancelled_during_its_load_leaves_the_frames_to_the_copy() {
    block_on(None, async {
        let cache = cache_of_eight();
        let (mut doomed, mut next) = (sequence(&cache, 10..17), sequence(&cache, 20..25));
        assert!(cancel_after(0, cache.step(&mut doomed, 17)).await.is_none());
        cache.free(doomed);
        // It needs the frames that the copy has yet to write, and has nothing to evict.
        cache.step(&mut next, 25).await.unwrap();
        cache.step(&mut next, 26).await.unwrap();
        let counts = *cache.counts.lock();
        assert_eq!((counts.cancelled_in_copy, counts.evicted), (1, 0));
        assert_eq!((counts.steps, counts.wrong_steps), (2, 0));
    });
}

#[test]
fn a_request_that_is_cancelled_during_an_eviction_loses_none_of_the_victims() {
    block_on(None, async {
        let cache = cache_of_eight();
        let (mut victim, mut doomed) = (sequence(&cache, 10..15), sequence(&cache, 20..25));
        cache.step(&mut victim, 15).await.unwrap();
        assert!(cancel_after(0, cache.step(&mut doomed, 25)).await.is_none());
        cache.step(&mut victim, 16).await.unwrap();
        cache.step(&mut doomed, 26).await.unwrap();
        let counts = *cache.counts.lock();
        // Each eviction takes the other sequence, and the one block that its own has on the device.
        assert_eq!((counts.cancelled_in_copy, counts.evicted), (1, 7 + 8));
        assert_eq!((counts.steps, counts.wrong_steps), (3, 0));
    });
}

#[test]
fn control_a_stray_write_to_any_block_is_found() {
    for frame in 0..6 {
        block_on(None, async {
            let cache = cache_of_eight();
            let mut sequence = sequence(&cache, 10..15);
            cache.step(&mut sequence, 15).await.unwrap();
            assert_eq!(cache.counts.lock().wrong_steps, 0);
            cache.device.write(frame, cache.device.read(frame) ^ 1);
            cache.step(&mut sequence, 16).await.unwrap();
            assert_eq!(cache.counts.lock().wrong_steps, 1);
        });
    }
}

#[test]
fn a_sequence_that_is_too_long_or_has_lost_its_prefix_is_refused() {
    block_on(None, async {
        let cache = cache_of_eight();
        let mut prefix = sequence(&cache, 10..17);
        let mut fork = prefix.fork();
        cache.step(&mut prefix, 17).await.unwrap();
        let error = cache.step(&mut prefix, 18).await.unwrap_err();
        assert!(error.to_string().contains("does not fit"), "{error}");
        cache.free(prefix);
        let error = cache.step(&mut fork, 27).await.unwrap_err();
        assert!(error.to_string().contains("retired"), "{error}");
    });
}
