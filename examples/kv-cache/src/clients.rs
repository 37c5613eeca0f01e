//! Runs a workload on the cache.

use super::cache::{Cache, Sequence};
use crate::Error;
use crate::device::Device;
use crate::workload::{Counts, Workload};
use fastrand::Rng;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const PREFIXES: usize = 4;
/// One request in this many is cancelled.
const CANCEL_EVERY: usize = 8;
/// Far longer than the last kernels and copies can take.
const DRAIN: Duration = Duration::from_secs(60);

/// Serves every request, and gives the counts and the time that it took.
///
/// # Errors
///
/// If a step failed or read wrong contents, or a frame was lost.
pub async fn run(workload: Workload) -> Result<(Counts, Duration), Error> {
    let cache = Cache::new(Device::new(workload.frames, workload.latency));
    let mut random = Rng::with_seed(0);
    let new_prefix = |_| prefill(&cache, Sequence::default(), workload.prefix, &mut random);
    let prefixes = Arc::new(std::array::from_fn(new_prefix));

    let started = Instant::now();
    let mut clients = JoinSet::new();
    for _ in 0..workload.clients {
        let (cache, prefixes) = (Arc::clone(&cache), Arc::clone(&prefixes));
        clients.spawn(client(cache, prefixes, workload, random.fork()));
    }
    while let Some(finished) = clients.join_next().await {
        finished??;
    }
    let elapsed = started.elapsed();

    for prefix in Arc::into_inner(prefixes).expect("the clients have finished") {
        cache.free(prefix);
    }
    let emptied = tokio::time::timeout(DRAIN, cache.make_room(cache.device.frames()));
    emptied.await.map_err(|_| "a frame was never freed")??;
    match *cache.counts.lock() {
        counts if counts.wrong_steps == 0 => Ok((counts, elapsed)),
        counts => Err(format!("steps read wrong contents: {counts:?}").into()),
    }
}

fn prefill(cache: &Cache, mut sequence: Sequence, blocks: usize, random: &mut Rng) -> Sequence {
    (0..blocks).for_each(|_| cache.append(&mut sequence, random.u32(..)));
    sequence
}

async fn client(
    cache: Arc<Cache>,
    prefixes: Arc<[Sequence; PREFIXES]>,
    workload: Workload,
    mut random: Rng,
) -> Result<(), Error> {
    let begin = |random: &mut Rng| {
        let prefix = &prefixes[random.usize(..PREFIXES)];
        prefill(&cache, prefix.fork(), workload.prompt, random)
    };
    let mut conversations = Vec::from_iter((0..workload.conversations).map(|_| begin(&mut random)));
    for _ in 0..workload.requests {
        let sequence = &mut conversations[random.usize(..workload.conversations)];
        // A request's first waits are for room and for its copy, and later ones for kernels.
        let is_doomed = random.usize(..CANCEL_EVERY) == 0;
        let waits = if is_doomed {
            random.usize(..4)
        } else {
            usize::MAX
        };
        let request = async {
            for _ in 0..workload.steps {
                cache.step(sequence, random.u32(..)).await?;
            }
            Ok::<_, Error>(())
        };
        match cancel_after(waits, request).await {
            Some(served) => served?,
            None => cache.counts.lock().cancelled += 1,
        }
        if sequence.own_blocks() >= workload.prompt * 3 / 2 {
            cache.free(std::mem::replace(sequence, begin(&mut random)));
        }
    }
    conversations.into_iter().for_each(|each| cache.free(each));
    Ok(())
}

/// Lets `future` wait `waits` times, and drops it at the next, as a client that hangs up would.
pub async fn cancel_after<F: Future>(mut waits: usize, future: F) -> Option<F::Output> {
    let mut future = std::pin::pin!(future);
    let polled = std::future::poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending if waits == 0 => Poll::Ready(None),
        polled => {
            waits = waits.saturating_sub(1);
            polled.map(Some)
        }
    });
    polled.await
}
