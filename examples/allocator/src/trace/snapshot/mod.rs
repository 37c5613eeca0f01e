//! Reading a trace from a PyTorch memory snapshot.
//!
//! A snapshot has the allocator's state at the end, and a history of the latest events. Whatever was
//! there before the history began is worked out from the two.

mod fields;
mod pickle;

use std::collections::BTreeMap;

use serde_pickle::{DeOptions, ErrorCode};

use self::fields::{Action, Dict, Entry, Segment, Snapshot};
use super::{Lifetime, Trace};
use crate::{Layout, memory};

/// PyTorch records the size that was asked for, and rounds it up to a multiple of this.
const ALIGN: u64 = 512;

const HOW_TO_RECORD: &str = "call `torch.cuda.memory._record_memory_history()` before the work, and \
    `torch.cuda.memory._dump_snapshot(\"snapshot.pickle\")` after it, while it is still recording";

/// Why a file gives no trace as a PyTorch snapshot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The file ends early.
    #[error("the snapshot is cut short; copy it again, or let the program finish writing it")]
    CutShort,
    /// The file is damaged, or is some other pickle.
    #[error("this is not a PyTorch memory snapshot: {0}; to make one, {HOW_TO_RECORD}")]
    NotASnapshot(String),
    /// The file is too deep or too large.
    #[error("the snapshot is past a limit: {0}")]
    PastLimit(String),
    /// No allocation or free was recorded.
    #[error("the snapshot has no history; {HOW_TO_RECORD}")]
    NoHistory,
    /// The GPU that was asked for has no history, but these others have.
    #[error("the snapshot has no history for GPU {0}, only for {1:?}")]
    NoSuchGpu(usize, Vec<usize>),
}

/// What PyTorch's own allocator did in the run that a [`Trace`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// The number of the GPU.
    pub gpu: usize,
    /// The most bytes that it had taken from the driver at once, during the history.
    pub reserved_peak_bytes: u64,
}

impl Trace {
    /// Whether `bytes` are for [`from_snapshot`](Self::from_snapshot), and not CSV.
    pub fn is_pickle(bytes: &[u8]) -> bool {
        pickle::is_pickle(bytes)
    }

    /// Reads what `torch.cuda.memory._dump_snapshot` writes, without running any code from it.
    ///
    /// With no `gpu`, it takes the first of those with the longest history. Time counts events.
    pub fn from_snapshot(bytes: &[u8], gpu: Option<usize>) -> Result<Self, SnapshotError> {
        let Snapshot {
            segments,
            device_traces,
        } = parse(bytes)?;
        // When it records only the state, PyTorch still keeps the latest event.
        let has_history = |&gpu: &usize| {
            let events = &device_traces[gpu];
            events.len() > 1 && events.iter().any(|it| it.0.is_about_a_buffer())
        };
        let gpus: Vec<_> = (0..device_traces.len()).filter(has_history).collect();
        let longest = gpus
            .iter()
            .rev()
            .max_by_key(|&&gpu| device_traces[gpu].len());
        let longest = *longest.ok_or(SnapshotError::NoHistory)?;

        let mut trace = Self::default();
        if gpu.is_none() && gpus.len() > 1 {
            trace.notes.push(format!(
                "GPUs {gpus:?} have histories, and this is the longest, of GPU {longest}; choose with --gpu"
            ));
        }
        let gpu = gpu.unwrap_or(longest);
        if !gpus.contains(&gpu) {
            return Err(SnapshotError::NoSuchGpu(gpu, gpus));
        }
        let history: Vec<_> = device_traces[gpu].iter().map(|it| &it.0).collect();
        let segments: Vec<_> = segments
            .iter()
            .map(|it| &it.0)
            .filter(|it| it.device == gpu)
            .collect();

        let mut buffers = Buffers::default();
        for (time, entry) in (1..).zip(&history) {
            buffers.follow(time, entry)?;
        }
        buffers.finish(history.len() as i64 + 1, &segments)?;

        trace.notes.extend(notes(&buffers, &segments, &history));
        let reserved_peak_bytes = reserved_peak(&segments, &history);
        trace.recording = Some(Recording {
            gpu,
            reserved_peak_bytes,
        });
        // Those from before the history come first, as they did in the run.
        buffers.all.sort_by_key(|it| it.lower);
        trace.buffers = buffers.all;
        Ok(trace)
    }
}

fn parse(bytes: &[u8]) -> Result<Snapshot, SnapshotError> {
    let needed = pickle::check(bytes, fields::KEYS)?;
    memory::ensure_available(needed, "its unpacked form").map_err(|error| {
        SnapshotError::PastLimit(format!("{error}; record with a smaller `max_entries`"))
    })?;
    let cause = match serde_pickle::from_slice(bytes, DeOptions::new()) {
        Ok(Dict(snapshot)) => return Ok(snapshot),
        Err(serde_pickle::Error::Syntax(ErrorCode::Structure(cause))) => cause,
        Err(error) => error.to_string(),
    };
    // The library quotes whatever it did not expect, at any length.
    Err(SnapshotError::NotASnapshot(
        cause.chars().take(200).collect(),
    ))
}

/// Where the replay may differ from the run.
fn notes(buffers: &Buffers, segments: &[&Segment], history: &[&Entry]) -> Vec<String> {
    let earlier = buffers.all.iter().filter(|it| it.lower == 0);
    let failed = history.iter().filter(|it| it.action == Action::OutOfMemory);
    let private = segments.iter().filter(|it| it.pool != (0, 0));
    let notes = [
        (
            "buffers that are older than the history",
            earlier.count(),
            "recording began later, or `max_entries` dropped events, so any earlier peak is unknown",
        ),
        (
            "buffers whose allocation or free is not in the history",
            buffers.guessed,
            "`skip_actions` does that, and their lifetimes are estimates",
        ),
        (
            "requests for which PyTorch ran out of memory",
            failed.count(),
            "they are not replayed, so the run needed more than this peak",
        ),
        (
            "segments in private pools",
            private.count(),
            "a CUDA graph goes on using its freed bytes and cannot let them move, so the saving \
            may be overstated",
        ),
    ];
    let notes = notes.into_iter().filter(|&(_, count, _)| count > 0);
    Vec::from_iter(notes.map(|(what, count, meaning)| format!("{what}: {count}; {meaning}")))
}

/// Undoes the history from the end, since only there is the total known.
fn reserved_peak(segments: &[&Segment], history: &[&Entry]) -> u64 {
    let mut reserved: i128 = segments.iter().map(|it| i128::from(it.total_size)).sum();
    let mut peak = reserved;
    for entry in history.iter().rev() {
        match entry.action {
            Action::Reserve => reserved -= i128::from(entry.size.unwrap_or(0)),
            Action::Unreserve => reserved += i128::from(entry.size.unwrap_or(0)),
            _ => {}
        }
        peak = peak.max(reserved);
    }
    peak.try_into().unwrap_or(u64::MAX)
}

impl Entry {
    fn is_about_a_buffer(&self) -> bool {
        matches!(
            self.action,
            Action::Alloc | Action::FreeRequested | Action::FreeCompleted
        )
    }
}

/// The buffers that a history has shown so far. Time 0 is before its first event.
#[derive(Default)]
struct Buffers {
    all: Vec<Lifetime>,
    /// By address, the latest buffer that was there.
    latest: BTreeMap<u64, Tenant>,
    /// How many lifetimes lack an event at one end.
    guessed: usize,
}

#[derive(Clone, Copy)]
struct Tenant {
    index: usize,
    free_requested: Option<i64>,
    is_live: bool,
}

impl Buffers {
    /// A buffer lives until its free has completed: until then, another stream may be using it.
    fn follow(&mut self, time: i64, entry: &Entry) -> Result<(), SnapshotError> {
        if !entry.is_about_a_buffer() {
            return Ok(());
        }
        let Some((address, size)) = entry.addr.zip(entry.size) else {
            return Err(SnapshotError::NotASnapshot(format!(
                "event {time} has no `addr` or no `size`"
            )));
        };
        if entry.action == Action::Alloc {
            self.end_unfreed(address, time);
            return self.begin(address, size, time);
        }
        self.ensure_live(address, size, time)?;
        let tenant = self.latest.get_mut(&address).expect("it is live");
        if entry.action == Action::FreeRequested {
            tenant.free_requested = Some(time);
        } else {
            tenant.is_live = false;
            self.all[tenant.index].upper = time;
        }
        Ok(())
    }

    /// Adds the buffers that only the final state shows, and ends all at `end`.
    fn finish(&mut self, end: i64, segments: &[&Segment]) -> Result<(), SnapshotError> {
        for segment in segments {
            let mut address = segment.address;
            for Dict(block) in &segment.blocks {
                if block.is_active {
                    self.ensure_live(address, block.requested_size.unwrap_or(block.size), end)?;
                    let tenant = self.latest.remove(&address).expect("it is live");
                    self.all[tenant.index].upper = end;
                }
                address = address.wrapping_add(block.size);
            }
        }
        for address in Vec::from_iter(self.latest.keys().copied()) {
            self.end_unfreed(address, end);
        }
        Ok(())
    }

    fn begin(&mut self, address: u64, size: u64, lower: i64) -> Result<(), SnapshotError> {
        let layout = (size > 0).then(|| Layout::new(size, ALIGN)).transpose();
        let layout = layout.map_err(|error| SnapshotError::PastLimit(error.to_string()))?;
        let tenant = Tenant {
            index: self.all.len(),
            free_requested: None,
            is_live: true,
        };
        self.latest.insert(address, tenant);
        self.all.push(Lifetime {
            lower,
            upper: i64::MAX,
            layout,
        });
        Ok(())
    }

    /// There is a buffer at `address` now, whether or not the history has its allocation.
    fn ensure_live(&mut self, address: u64, size: u64, now: i64) -> Result<(), SnapshotError> {
        match self.latest.get(&address) {
            Some(tenant) if tenant.is_live => Ok(()),
            Some(_) => {
                self.guessed += 1;
                self.begin(address, size, now - 1)
            }
            None => self.begin(address, size, 0),
        }
    }

    /// There is no buffer at `address` now, whether or not the history has its free.
    fn end_unfreed(&mut self, address: u64, now: i64) {
        if let Some(tenant) = self.latest.remove(&address).filter(|it| it.is_live) {
            self.guessed += 1;
            self.all[tenant.index].upper = tenant.free_requested.unwrap_or(now);
        }
    }
}
