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
    target_os = "freebsd"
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
}

/// Windows' loader calls the functions that each module lists in its `.CRT$XL*` sections, in order of
/// name, as any thread exits. They go with the module when it is unloaded.
///
/// A fiber-local value's callback would come before std's destructors, and so miss a hook that one of
/// them arms. It would also run when a fiber is deleted, on a thread that lives on.
#[cfg(all(windows, target_env = "msvc"))]
mod platform {
    use super::ExitHook;
    use core::cell::Cell;
    use core::ffi::c_void;

    const DLL_THREAD_DETACH: u32 = 3;
    /// One for the owner id, and one for the row of slots. Any more would be refused.
    const HOOKS: usize = 2;

    struct Armed {
        hooks: [Cell<Option<&'static ExitHook>>; HOOKS],
        /// The hooks have run. A later `DllMain` can still use a gate.
        has_exited: Cell<bool>,
    }

    std::thread_local! {
        static ARMED: Armed = const {
            Armed { hooks: [const { Cell::new(None) }; HOOKS], has_exited: Cell::new(false) }
        };
    }

    /// It comes after the thread-local destructors of std, in `XLB`, and of C++, in `XLD`.
    #[unsafe(link_section = ".CRT$XLY")]
    static CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = run_hooks;

    extern "system" fn run_hooks(_module: *mut c_void, reason: u32, _: *mut c_void) {
        if reason == DLL_THREAD_DETACH {
            ARMED.with(|armed| {
                armed.has_exited.set(true);
                let hooks = armed.hooks.iter().filter_map(Cell::take);
                hooks.for_each(|hook| (hook.run)());
            });
        }
    }

    pub(super) struct Key;

    impl Key {
        pub(super) const fn new() -> Self {
            Self
        }

        pub(super) fn arm(&self, hook: &'static ExitHook) -> bool {
            // SAFETY: it reads a static. The read keeps the callback in the module, as std's does.
            unsafe { (&raw const CALLBACK).read_volatile() };
            ARMED.with(|armed| {
                let room = armed.hooks.iter().find(|room| room.get().is_none());
                let room = room.filter(|_| !armed.has_exited.get());
                room.map(|room| room.set(Some(hook))).is_some()
            })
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
