//! Mending the crate's statics in the child of a `fork`, where every thread but one has vanished.
//!
//! Nothing runs in the parent. A handler that held locks across the `fork` could deadlock with the
//! program's own handlers, so the child makes do with whatever state it finds.

/// Has an `unsafe fn()` run in the child of each `fork`, while that has one thread, which is not
/// inside this crate.
///
/// It is registered as the code is loaded: `pthread_atfork` may allocate and takes a lock, so a gate's
/// call cannot do it. That also puts it before the handlers of the program that uses the crate. The C
/// library drops it at `dlclose`.
///
/// Use it in the module of the static that it mends. A linker takes from a static library only the
/// objects that are referred to, and a module's statics share one.
#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
macro_rules! after_fork {
    ($mend:path) => {
        const _: () = {
            extern "C" fn register() {
                // SAFETY: the child's only thread calls the handler, as that requires. The call fails
                // only for want of memory, about which nothing can be done before `main`.
                unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            }

            unsafe extern "C" fn in_child() {
                // SAFETY: the caller's promise.
                unsafe { $mend() }
            }

            #[used]
            #[cfg_attr(
                target_vendor = "apple",
                unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
            )]
            // The last priority before those that programs may give their own constructors.
            #[cfg_attr(
                not(target_vendor = "apple"),
                unsafe(link_section = ".init_array.00100")
            )]
            static AT_LOAD: extern "C" fn() = register;
        };
    };
}

/// Other systems have no `fork`, or are not known to drop a handler at `dlclose`.
#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
macro_rules! after_fork {
    ($mend:path) => {
        #[allow(dead_code, reason = "or Rust 1.85 takes the handler for unused")]
        const _: unsafe fn() = $mend;
    };
}

pub(crate) use after_fork;

/// A number for this thread, which no other live thread has, and which it keeps in a child. Unlike a
/// thread-local, it never allocates. It is 0 wherever `after_fork` does nothing.
#[inline]
pub(crate) fn this_thread() -> usize {
    #[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
    // SAFETY: the call has no requirements.
    return unsafe { libc::pthread_self() } as usize;
    #[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
    0
}
