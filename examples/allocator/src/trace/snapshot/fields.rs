//! The parts of a snapshot that are read, as `torch.cuda.memory._snapshot` describes them.
//!
//! Nearly all of a snapshot is stack frames, which events share. A derived `Deserialize` would walk each
//! event's whole stack in order to ignore it. These types leave an unknown key's value untouched, which
//! serde-pickle allows because it has parsed the whole file by then.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};

/// Every key that the types below read.
pub(super) const KEYS: &[&str] = &[
    "segments",
    "device_traces",
    "device",
    "address",
    "total_size",
    "segment_pool_id",
    "blocks",
    "size",
    "requested_size",
    "state",
    "action",
    "addr",
];

#[derive(Default)]
pub(super) struct Snapshot {
    /// The memory that was reserved when the snapshot was taken.
    pub segments: Vec<Dict<Segment>>,
    /// For each device, its history, oldest first.
    pub device_traces: Vec<Vec<Dict<Entry>>>,
}

#[derive(Default)]
pub(super) struct Segment {
    pub device: usize,
    pub address: u64,
    pub total_size: u64,
    /// `(0, 0)`, unless a CUDA graph or a `MemPool` owns it.
    pub pool: (u64, u64),
    /// In order of address, with nothing between them.
    pub blocks: Vec<Dict<Block>>,
}

#[derive(Default)]
pub(super) struct Block {
    pub size: u64,
    /// Older releases do not give it.
    pub requested_size: Option<u64>,
    /// In use, or waiting for another stream before it is free.
    pub is_active: bool,
}

#[derive(Default)]
pub(super) struct Entry {
    pub action: Action,
    pub addr: Option<u64>,
    pub size: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Action {
    Alloc,
    FreeRequested,
    FreeCompleted,
    /// A segment is allocated, or more of an expandable one is mapped.
    Reserve,
    Unreserve,
    OutOfMemory,
    /// One that changes no memory, such as `snapshot` or `annotate`.
    #[default]
    Other,
}

pub(super) trait Fields: Default {
    const REQUIRED: &[&str];

    /// Reads the next value of `map` if `key` is one of its fields.
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;
}

impl Fields for Snapshot {
    const REQUIRED: &[&str] = &["segments"];

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "segments" => self.segments = map.next_value()?,
            "device_traces" => self.device_traces = map.next_value()?,
            _ => {}
        }
        Ok(())
    }
}

impl Fields for Segment {
    const REQUIRED: &[&str] = &["device", "address", "total_size", "blocks"];

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "device" => self.device = map.next_value()?,
            "address" => self.address = map.next_value()?,
            "total_size" => self.total_size = map.next_value()?,
            "segment_pool_id" => self.pool = map.next_value()?,
            "blocks" => self.blocks = map.next_value()?,
            _ => {}
        }
        Ok(())
    }
}

impl Fields for Block {
    const REQUIRED: &[&str] = &["size", "state"];

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "size" => self.size = map.next_value()?,
            "requested_size" => self.requested_size = map.next_value()?,
            "state" => self.is_active = map.next_value::<String>()? != "inactive",
            _ => {}
        }
        Ok(())
    }
}

impl Fields for Entry {
    const REQUIRED: &[&str] = &["action"];

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "action" => {
                self.action = match &*map.next_value::<String>()? {
                    "alloc" => Action::Alloc,
                    "free_requested" => Action::FreeRequested,
                    "free_completed" => Action::FreeCompleted,
                    "segment_alloc" | "segment_map" => Action::Reserve,
                    "segment_free" | "segment_unmap" => Action::Unreserve,
                    "oom" => Action::OutOfMemory,
                    _ => Action::Other,
                }
            }
            "addr" => self.addr = map.next_value()?,
            "size" => self.size = map.next_value()?,
            _ => {}
        }
        Ok(())
    }
}

/// A Python dictionary with the fields of `T`.
pub(super) struct Dict<T>(pub T);

impl<'de, T: Fields> Deserialize<'de> for Dict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(DictVisitor(PhantomData))
    }
}

struct DictVisitor<T>(PhantomData<T>);

impl<'de, T: Fields> Visitor<'de> for DictVisitor<T> {
    type Value = Dict<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a dictionary with the key `{}`", T::REQUIRED[0])
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Dict<T>, M::Error> {
        let (mut fields, mut missing) = (T::default(), T::REQUIRED.to_vec());
        while let Some(key) = map.next_key::<String>()? {
            missing.retain(|&it| it != key);
            fields.read(&key, &mut map)?;
        }
        match missing.first() {
            Some(key) => Err(Error::missing_field(key)),
            None => Ok(Dict(fields)),
        }
    }
}
