//! A device with no bytes, which shows how much memory a trace needs on a machine that has far less.

use super::{Device, DeviceError, Done, Kind, Move, Operand};

/// 64 PiB, which keeps sums of offsets and sizes far from overflow.
const MOST_BYTES: u64 = 1 << 56;

/// An arena that is only a number. Kernels and copies end at once.
#[derive(Debug)]
pub(super) struct NoBytes(u64);

impl NoBytes {
    pub(super) fn new(capacity: u64) -> Result<Self, DeviceError> {
        let refusal = || DeviceError::Unavailable("an arena can have at most 2^56 bytes".into());
        (capacity <= MOST_BYTES)
            .then_some(Self(capacity))
            .ok_or_else(refusal)
    }
}

impl Device for NoBytes {
    fn name(&self) -> String {
        "none".into()
    }

    fn capacity(&self) -> u64 {
        self.0
    }

    fn alignment(&self) -> u64 {
        Kind::None.alignment()
    }

    fn scratch_bytes(&self) -> u64 {
        0
    }

    fn has_bytes(&self) -> bool {
        false
    }

    fn launch(&self, _: &[Operand], done: Done) {
        done(Ok(()));
    }

    fn copy(&self, _: &[Move]) -> Result<(), DeviceError> {
        Ok(())
    }

    fn read(&self, _: u64, _: u64) -> Result<Vec<u8>, DeviceError> {
        Ok(Vec::new())
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<(), DeviceError> {
        Ok(())
    }

    fn wrong_words(&self) -> Result<u64, DeviceError> {
        Ok(0)
    }
}
