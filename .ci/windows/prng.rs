//! bcryptprimitives.dll, from which std takes random bytes, and which Wine 8 lacks.

#![no_std]

#[link(name = "advapi32")]
unsafe extern "system" {
    #[link_name = "SystemFunction036"]
    fn RtlGenRandom(buffer: *mut u8, length: u32) -> u8;
}

#[unsafe(export_name = "ProcessPrng")]
unsafe extern "system" fn fill(buffer: *mut u8, length: usize) -> i32 {
    // SAFETY: the caller passes a buffer of this length.
    unsafe { RtlGenRandom(buffer, length as u32).into() }
}
