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
    /// Thread-locals that have no destructor can still be used in `run`, and after it. `run`
    /// must be harmless on a thread that never armed it: glibc passes on a hook that was armed after
    /// the last destructor to the next thread on that stack.
    pub(crate) const fn new(run: fn()) -> Self {
        let key = platform::Key::new();
        Self { run, key }
    }

    /// Has the hook run when this thread exits. Returns false if the platform refuses.
    pub(crate) fn arm(&'static self) -> bool {
        let _errno = super::KeptErrno::new();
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
    use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
    use core::sync::atomic::{AtomicPtr, AtomicUsize};

    const NONE: usize = usize::MAX;
    const DELETED: usize = usize::MAX - 1;

    /// The keys that have been created, newest first.
    static KEYS: AtomicPtr<Key> = AtomicPtr::new(core::ptr::null_mut());

    pub(super) struct Key {
        index: AtomicUsize,
        next: AtomicPtr<Key>,
    }

    impl Key {
        pub(super) const fn new() -> Self {
            Self {
                index: AtomicUsize::new(NONE),
                next: AtomicPtr::new(core::ptr::null_mut()),
            }
        }

        pub(super) fn arm(&'static self, hook: &'static ExitHook) -> bool {
            let value = core::ptr::from_ref(hook).cast();
            // SAFETY: the key lives until the code is unloaded, and its value is a hook.
            self.get()
                .is_some_and(|key| unsafe { table::set(key, value) })
        }

        fn get(&'static self) -> Option<usize> {
            // Acquire, here and below: pairs with the AcqRel swap that published the key, so that
            // the C library's record of it is visible.
            if self.index.load(Acquire) == NONE {
                let new = table::create()?;
                match self.index.compare_exchange(NONE, new, AcqRel, Acquire) {
                    Ok(_) => self.enlist(),
                    // SAFETY: no other thread has seen this key.
                    Err(_) => unsafe { table::delete(new) },
                }
            }
            Some(self.index.load(Relaxed)).filter(|&key| key != DELETED)
        }

        fn enlist(&'static self) {
            // Release: pairs with the Acquire in `delete_keys`.
            let _ = KEYS.fetch_update(Release, Relaxed, |next| {
                self.next.store(next, Relaxed);
                Some(core::ptr::from_ref(self).cast_mut())
            });
        }
    }

    /// Runs as a shared library is unloaded, whose threads would otherwise go on to call a
    /// destructor that is gone. It also runs as the process exits, to no effect.
    #[cfg(unix)]
    #[used]
    #[unsafe(link_section = ".fini_array")]
    static AT_UNLOAD: extern "C" fn() = {
        extern "C" fn delete_keys() {
            // Acquire: pairs with the Release in `enlist`.
            let mut next = KEYS.swap(core::ptr::null_mut(), Acquire);
            // SAFETY: the list holds only `&'static Key`s.
            while let Some(key) = unsafe { next.as_ref() } {
                // SAFETY: a key is listed once, after it is created, and `get` now refuses it.
                unsafe { table::delete(key.index.swap(DELETED, Relaxed)) };
                next = key.next.load(Relaxed);
            }
        }
        delete_keys
    };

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
        fn keep_loaded() {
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
            keep_loaded();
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
