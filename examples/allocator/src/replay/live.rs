//! The live buffers, from which launches draw their operands.

use std::collections::HashMap;

use crate::Buffer;

#[derive(Default)]
pub(super) struct Live {
    buffers: Vec<Buffer>,
    index_by_id: HashMap<u64, usize>,
}

impl Live {
    pub fn insert(&mut self, buffer: &Buffer) {
        self.index_by_id.insert(buffer.id(), self.buffers.len());
        self.buffers.push(buffer.clone());
    }

    pub fn remove(&mut self, buffer: &Buffer) {
        let index = self.index_by_id.remove(&buffer.id()).expect("it is live");
        self.buffers.swap_remove(index);
        if let Some(moved) = self.buffers.get(index) {
            self.index_by_id.insert(moved.id(), index);
        }
    }

    /// One to three different buffers that include `first`, and together fit in `capacity` bytes.
    pub fn draw(
        &self,
        first: Option<&Buffer>,
        capacity: u64,
        rng: &mut fastrand::Rng,
    ) -> Vec<Buffer> {
        let mut drawn: Vec<_> = first.cloned().into_iter().collect();
        for _ in drawn.len()..rng.usize(1..=3) {
            if let Some(buffer) = rng.choice(&self.buffers)
                && drawn.iter().all(|it| it.id() != buffer.id())
                && drawn.iter().map(Buffer::size).sum::<u64>() + buffer.size() <= capacity
            {
                drawn.push(buffer.clone());
            }
        }
        drawn
    }
}
