//! Host memory, with an error where there is too little.

use bytesize::ByteSize;
use sysinfo::System;

use crate::device::DeviceError;

/// Fails unless the machine has `bytes` to spare for `purpose`.
///
/// Allocating is no test: most systems promise the memory, and kill the process that uses it.
pub(crate) fn ensure_available(bytes: u64, purpose: &str) -> Result<(), DeviceError> {
    let mut system = System::new();
    system.refresh_memory();
    let limit = system
        .cgroup_limits()
        .map_or(u64::MAX, |it| it.total_memory);
    let available = system.available_memory().min(limit);
    // Zero means that this system does not say.
    if available == 0 || bytes <= available {
        return Ok(());
    }
    Err(DeviceError::Unavailable(format!(
        "this machine cannot hold {purpose} of {}: it has {} of memory available",
        ByteSize(bytes),
        ByteSize(available),
    )))
}

/// An empty vector with room for `bytes`.
pub(crate) fn reserve(bytes: u64) -> Result<Vec<u8>, DeviceError> {
    let mut vector = Vec::new();
    match usize::try_from(bytes).map(|bytes| vector.try_reserve_exact(bytes)) {
        Ok(Ok(())) => Ok(vector),
        _ => Err(DeviceError::HostMemory(bytes)),
    }
}
