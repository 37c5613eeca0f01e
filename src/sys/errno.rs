//! Keeping the caller's `errno`, as C's `free` must, and so any gate that guards it.

use core::marker::PhantomData;

/// Puts this thread's `errno` back when it is dropped. One stands before each call to the system
/// that can fail. On Windows it keeps the last error instead, which is what those calls set.
#[must_use = "errno is put back when this is dropped"]
pub(crate) struct KeptErrno {
    value: platform::Value,
    _this_thread: PhantomData<*const ()>,
}

impl KeptErrno {
    pub(crate) fn new() -> Self {
        Self {
            value: platform::get(),
            _this_thread: PhantomData,
        }
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        platform::set(self.value);
    }
}

#[cfg(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_os = "netbsd",
    target_os = "openbsd",
    target_vendor = "apple"
))]
mod platform {
    #[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
    use libc::__errno as location;
    #[cfg(target_os = "linux")]
    use libc::__errno_location as location;
    #[cfg(any(target_os = "freebsd", target_vendor = "apple"))]
    use libc::__error as location;

    pub(super) type Value = core::ffi::c_int;

    pub(super) fn get() -> Value {
        // SAFETY: the location is this thread's own, and lives as long as the thread.
        unsafe { *location() }
    }

    pub(super) fn set(value: Value) {
        // SAFETY: as in `get`.
        unsafe { *location() = value };
    }
}

#[cfg(windows)]
mod platform {
    pub(super) type Value = u32;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        #[link_name = "GetLastError"]
        pub(super) safe fn get() -> Value;
        #[link_name = "SetLastError"]
        pub(super) safe fn set(value: Value);
    }
}

/// Elsewhere threads sleep on std's `Condvar`, whose pthread calls return their errors.
#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_os = "netbsd",
    target_os = "openbsd",
    target_vendor = "apple",
    windows
)))]
mod platform {
    #[derive(Clone, Copy)]
    pub(super) struct Value;

    pub(super) fn get() -> Value {
        Value
    }

    pub(super) fn set(_: Value) {}
}
