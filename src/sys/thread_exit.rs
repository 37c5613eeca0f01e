//! A call at the end of a thread, set up without the global allocator.
//!
//! A `thread_local!` with a destructor allocates on some platforms, and with glibc it is never
//! destroyed if its first use is in a C library's own destructor.

/// A function that threads can ask to have called as they exit.
pub(crate) struct ExitHook {
    run: fn(),
    key: platform::Key,
}

impl ExitHook {
    /// Thread-locals that have no destructor can still be used in `run`, and after it.
    pub(crate) const fn new(run: fn()) -> Self {
        let key = platform::Key::new();
        Self { run, key }
    }

    /// Has the hook run when this thread exits. Returns false if the platform refuses.
    pub(crate) fn arm(&'static self) -> bool {
        self.key.arm(self)
    }
}

/// Platforms with a table of per-thread values whose destructors run while `#[thread_local]`
/// memory is still there.
#[cfg(any(
    all(target_os = "linux", not(target_env = "ohos")),
    target_os = "freebsd",
    all(windows, target_env = "msvc")
))]
mod platform {
    use super::ExitHook;
    use core::ffi::c_void;
    use core::sync::atomic::AtomicUsize;
    use core::sync::atomic::Ordering::Relaxed;

    const NONE: usize = usize::MAX;

    pub(super) struct Key(AtomicUsize);

    impl Key {
        pub(super) const fn new() -> Self {
            Self(AtomicUsize::new(NONE))
        }

        pub(super) fn arm(&self, hook: &'static ExitHook) -> bool {
            let value = core::ptr::from_ref(hook).cast();
            // SAFETY: the key is never deleted, and its value is a `&'static ExitHook`.
            self.get()
                .is_some_and(|key| unsafe { table::set(key, value) })
        }

        fn get(&self) -> Option<usize> {
            use core::sync::atomic::Ordering::{AcqRel, Acquire};
            // Acquire, here and below: pairs with the AcqRel swap that published the key, so that
            // the C library's record of it is visible. Outside the models, like the library.
            let key = self.0.load(Acquire);
            if key != NONE {
                return Some(key);
            }
            table::keep_loaded();
            let new = table::create()?;
            if self.0.compare_exchange(NONE, new, AcqRel, Acquire).is_err() {
                // SAFETY: no other thread has seen this key.
                unsafe { table::delete(new) };
            }
            Some(self.0.load(Relaxed))
        }
    }

    /// # Safety
    ///
    /// `value` is null or a `&'static ExitHook`.
    unsafe fn run(value: *const c_void) {
        // SAFETY: the caller's promise.
        if let Some(hook) = unsafe { value.cast::<ExitHook>().as_ref() } {
            (hook.run)();
        }
    }

    #[cfg(unix)]
    mod table {
        use core::ffi::c_void;

        unsafe extern "C" fn destructor(value: *mut c_void) {
            // SAFETY: `Key::arm` stored the value.
            unsafe { super::run(value) }
        }

        /// Pins the shared library that holds this code, if one does. Unloaded, it would leave its
        /// threads to call a destructor that is gone.
        pub(super) fn keep_loaded() {
            // musl never unloads, and a static program has no loader.
            #[cfg(not(any(target_env = "musl", target_feature = "crt-static")))]
            // SAFETY: `dladdr` fills `info` when it succeeds, and RTLD_NOLOAD runs no code.
            unsafe {
                let mut info: libc::Dl_info = core::mem::zeroed();
                let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
                if libc::dladdr(destructor as *const c_void, &mut info) != 0
                    && libc::dlopen(info.dli_fname, flags).is_null()
                {
                    // The main program cannot be opened by name, and needs no pin.
                    libc::dlerror();
                }
            }
        }

        pub(super) fn create() -> Option<usize> {
            let mut key = 0;
            // SAFETY: `key` is writable.
            let status = unsafe { libc::pthread_key_create(&mut key, Some(destructor)) };
            (status == 0).then_some(key as usize)
        }

        pub(super) unsafe fn set(key: usize, value: *const c_void) -> bool {
            // SAFETY: the caller passes a live key.
            unsafe { libc::pthread_setspecific(key as libc::pthread_key_t, value) == 0 }
        }

        pub(super) unsafe fn delete(key: usize) {
            // SAFETY: the caller passes a live key that nobody uses.
            unsafe { libc::pthread_key_delete(key as libc::pthread_key_t) };
        }
    }

    #[cfg(windows)]
    mod table {
        use core::ffi::c_void;

        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn FlsAlloc(destructor: unsafe extern "system" fn(*const c_void)) -> u32;
            fn FlsSetValue(key: u32, value: *const c_void) -> i32;
            fn FlsFree(key: u32) -> i32;
            fn GetModuleHandleExW(flags: u32, name: *const c_void, module: *mut usize) -> i32;
        }

        /// Pins the DLL that holds this code, so that it outlasts the threads that will call it.
        pub(super) fn keep_loaded() {
            const PIN: u32 = 1;
            const FROM_ADDRESS: u32 = 4;
            // SAFETY: with FROM_ADDRESS the name is any address in the module.
            unsafe { GetModuleHandleExW(PIN | FROM_ADDRESS, destructor as *const c_void, &mut 0) };
        }

        unsafe extern "system" fn destructor(value: *const c_void) {
            // SAFETY: `Key::arm` stored the value.
            unsafe { super::run(value) }
        }

        pub(super) fn create() -> Option<usize> {
            // SAFETY: the destructor has the signature that the call expects.
            let key = unsafe { FlsAlloc(destructor) };
            (key != u32::MAX).then_some(key as usize)
        }

        pub(super) unsafe fn set(key: usize, value: *const c_void) -> bool {
            // SAFETY: the caller passes a live key.
            unsafe { FlsSetValue(key as u32, value) != 0 }
        }

        pub(super) unsafe fn delete(key: usize) {
            // SAFETY: the caller passes a live key that nobody uses.
            unsafe { FlsFree(key as u32) };
        }
    }
}

/// Apple's loader may free thread-local memory before a key's destructor runs, so the hook goes on
/// the list that C++ and Rust destructors use.
#[cfg(target_vendor = "apple")]
mod platform {
    use super::ExitHook;
    use core::ffi::c_void;

    unsafe extern "C" {
        fn _tlv_atexit(destructor: unsafe extern "C" fn(*mut c_void), value: *mut c_void);
    }

    unsafe extern "C" fn destructor(value: *mut c_void) {
        // SAFETY: `Key::arm` passed a `&'static ExitHook`.
        (unsafe { &*value.cast::<ExitHook>() }.run)();
    }

    pub(super) struct Key;

    impl Key {
        pub(super) const fn new() -> Self {
            Self
        }

        pub(super) fn arm(&self, hook: &'static ExitHook) -> bool {
            // SAFETY: the destructor expects this value, which lives for ever.
            unsafe { _tlv_atexit(destructor, core::ptr::from_ref(hook).cast_mut().cast()) };
            true
        }
    }
}

/// Elsewhere there is no hook, and callers give back what they borrowed after each use.
#[cfg(not(any(
    all(target_os = "linux", not(target_env = "ohos")),
    target_os = "freebsd",
    all(windows, target_env = "msvc"),
    target_vendor = "apple"
)))]
mod platform {
    use super::ExitHook;

    pub(super) struct Key;

    impl Key {
        pub(super) const fn new() -> Self {
            Self
        }

        pub(super) fn arm(&self, hook: &'static ExitHook) -> bool {
            let _never_called = hook.run;
            false
        }
    }
}
