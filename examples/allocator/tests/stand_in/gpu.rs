//! Memory, streams and events.
//!
//! Work runs as late as CUDA allows: only when the program learns that it has ended. So if two streams
//! have unfinished work on the same bytes, the program has not ordered them, whatever the timing.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

/// A `CUresult`.
pub type Code = u32;
pub type Handle = usize;

pub const INVALID_VALUE: Code = 1;
const OUT_OF_MEMORY: Code = 2;
const INVALID_HANDLE: Code = 400;
pub const NOT_READY: Code = 600;

const MOST_BYTES: usize = 256 << 20;

/// Long enough for other threads to launch and move while a kernel is unfinished.
const KERNEL_TIME: Duration = Duration::from_micros(500);

pub enum Work {
    Kernel {
        data: Range<usize>,
        counter: usize,
        expect: Option<u32>,
        write: u32,
        step: u32,
    },
    Copy {
        to: usize,
        from: usize,
        size: usize,
    },
    Write {
        to: usize,
        bytes: Vec<u8>,
    },
}

impl Work {
    /// The bytes that it needs to itself, and then those that it may share with other kernels.
    fn ranges(&self) -> (Vec<Range<usize>>, Range<usize>) {
        let span = |start: usize, size| start..start + size;
        match self {
            Self::Kernel { data, counter, .. } => (vec![data.clone()], span(*counter, 8)),
            Self::Copy { to, from, size } => (vec![span(*to, *size), span(*from, *size)], 0..0),
            Self::Write { to, bytes } => (vec![span(*to, bytes.len())], 0..0),
        }
    }

    fn run(self, memory: &mut [u8]) {
        match self {
            Self::Copy { to, from, size } => memory.copy_within(from..from + size, to),
            Self::Write { to, bytes } => memory[to..][..bytes.len()].copy_from_slice(&bytes),
            Self::Kernel {
                data,
                counter,
                expect,
                write,
                step,
            } => {
                let mut wrong = 0;
                for (index, word) in (0_u32..).zip(memory[data].as_chunks_mut().0) {
                    let pattern = |key| index.wrapping_mul(step).wrapping_add(key).to_le_bytes();
                    wrong += u64::from(expect.is_some_and(|key| *word != pattern(key)));
                    *word = pattern(write);
                }
                let counter = memory[counter..].first_chunk_mut().unwrap();
                *counter = (u64::from_le_bytes(*counter) + wrong).to_le_bytes();
            }
        }
    }
}

struct Queued {
    /// Later work has a higher one.
    number: usize,
    work: Work,
    /// `None` if it never ends.
    ends: Option<Instant>,
}

#[derive(Default)]
pub struct Gpu {
    pub next_work_hangs: bool,
    /// An address is an index here.
    memory: Vec<u8>,
    allocations: Vec<Range<usize>>,
    streams: HashMap<Handle, VecDeque<Queued>>,
    /// Once an event is recorded: its stream, and the last number that it follows.
    events: HashMap<Handle, Option<(Handle, usize)>>,
    last_number: usize,
}

impl Gpu {
    pub fn allocate(&mut self, size: usize) -> Result<usize, Code> {
        // Addresses are aligned, and never zero.
        let start = (self.memory.len() + 1).next_multiple_of(512);
        if size > MOST_BYTES.saturating_sub(start) {
            return Err(OUT_OF_MEMORY);
        }
        self.memory.resize(start + size, 0xA5);
        self.allocations.push(start..start + size);
        Ok(start)
    }

    pub fn free(&mut self, address: usize, stream: Handle) -> Result<(), Code> {
        let index = self.allocations.iter().position(|it| it.start == address);
        let index = index.ok_or(INVALID_VALUE)?;
        self.read(self.allocations[index].clone(), stream)?;
        self.allocations.remove(index);
        Ok(())
    }

    pub fn read(&mut self, range: Range<usize>, stream: Handle) -> Result<&[u8], Code> {
        self.check(&range, stream, false)?;
        self.finish(stream)?;
        Ok(&self.memory[range])
    }

    pub fn enqueue(&mut self, stream: Handle, work: Work) -> Result<(), Code> {
        let (own, shared) = work.ranges();
        if matches!(&own[..], [to, from] if overlap(to, from)) {
            eprintln!("stand-in: a copy overlaps itself");
        }
        (own.iter()).try_for_each(|range| self.check(range, stream, false))?;
        let mut ends = Instant::now();
        if let Work::Kernel { .. } = work {
            self.check(&shared, stream, true)?;
            ends += KERNEL_TIME;
        }
        let queued = Queued {
            number: self.next_number(),
            work,
            ends: (!self.next_work_hangs).then_some(ends),
        };
        self.queue(stream)?.push_back(queued);
        Ok(())
    }

    /// Checks that `range` is allocated, and that no other stream has unfinished work on it.
    fn check(&self, range: &Range<usize>, stream: Handle, is_shared: bool) -> Result<(), Code> {
        let contains = |it: &Range<_>| it.start <= range.start && range.end <= it.end;
        if !self.allocations.iter().any(contains) {
            eprintln!("stand-in: {range:?} is not allocated");
            return Err(INVALID_VALUE);
        }
        let races = |other: &Queued| {
            let (own, shared) = other.work.ranges();
            own.iter().any(|it| overlap(it, range)) || (!is_shared && overlap(&shared, range))
        };
        let others = self.streams.iter().filter(|it| *it.0 != stream);
        if others.flat_map(|it| it.1).any(races) {
            eprintln!("stand-in: two streams race on {range:?}");
        }
        Ok(())
    }

    pub fn new_stream(&mut self) -> Handle {
        // The handles up to 2 stand for default streams.
        let stream = 2 + self.next_number();
        self.streams.insert(stream, VecDeque::new());
        stream
    }

    pub fn query_stream(&mut self, stream: Handle) -> Result<(), Code> {
        self.run(stream, usize::MAX, false)
    }

    pub fn finish(&mut self, stream: Handle) -> Result<(), Code> {
        self.run(stream, usize::MAX, true)
    }

    pub fn finish_all(&mut self) -> Result<(), Code> {
        let streams: Vec<_> = self.streams.keys().copied().collect();
        streams.into_iter().try_for_each(|it| self.finish(it))
    }

    pub fn destroy_stream(&mut self, stream: Handle) -> Result<(), Code> {
        self.finish(stream)?;
        self.streams.remove(&stream);
        Ok(())
    }

    pub fn new_event(&mut self) -> Handle {
        let event = self.next_number();
        self.events.insert(event, None);
        event
    }

    pub fn record(&mut self, event: Handle, stream: Handle) -> Result<(), Code> {
        *self.events.get_mut(&event).ok_or(INVALID_HANDLE)? = Some((stream, self.last_number));
        Ok(())
    }

    pub fn query_event(&mut self, event: Handle) -> Result<(), Code> {
        match *self.events.get(&event).ok_or(INVALID_HANDLE)? {
            Some((stream, last)) => self.run(stream, last, false),
            None => Ok(()),
        }
    }

    pub fn destroy_event(&mut self, event: Handle) -> Result<(), Code> {
        self.events.remove(&event).map(drop).ok_or(INVALID_HANDLE)
    }

    pub fn report_leaks(&self) {
        let count = self.allocations.len() + self.streams.len() + self.events.len();
        if count > 0 {
            eprintln!("stand-in: {count} allocations, streams and events were not released");
        }
    }

    /// Runs a stream's work up to the number `last`, if all of that has ended or is waited for.
    fn run(&mut self, stream: Handle, last: usize, waits: bool) -> Result<(), Code> {
        let queue = self.queue(stream)?;
        let count = queue.partition_point(|it| it.number <= last);
        let has_ended = |it: &Queued| it.ends.is_some_and(|ends| waits || ends <= Instant::now());
        if !queue.range(..count).all(has_ended) {
            return Err(NOT_READY);
        }
        for queued in Vec::from_iter(queue.drain(..count)) {
            queued.work.run(&mut self.memory);
        }
        Ok(())
    }

    fn queue(&mut self, stream: Handle) -> Result<&mut VecDeque<Queued>, Code> {
        self.streams.get_mut(&stream).ok_or(INVALID_HANDLE)
    }

    fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
