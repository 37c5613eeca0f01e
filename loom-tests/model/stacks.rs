//! Keeps the stacks of loom's threads from one execution to the next.
//!
//! loom maps, guards and unmaps a stack for each thread of each execution, which takes most of its
//! time. It has no setting for that, so this program supplies those three calls itself. They pass
//! everything else to the kernel, and other platforms do without them.

use libc::{c_int, c_void, off_t, size_t, syscall};
use std::cell::Cell;

/// What loom's coroutines ask for, and neither std's signal stacks nor shuttle's do.
const PROTECTION: c_int = libc::PROT_READ | libc::PROT_WRITE;
const FLAGS: c_int = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_STACK;

#[derive(Clone, Copy)]
struct Stack {
    start: *mut c_void,
    size: size_t,
    is_free: bool,
    is_guarded: bool,
}

thread_local! {
    static STACKS: [Cell<Option<Stack>>; loom::MAX_THREADS] =
        const { [const { Cell::new(None) }; loom::MAX_THREADS] };
}

/// Applies `change` to the first stack that `is_wanted`, and returns it as it was.
fn update(is_wanted: impl Fn(&Stack) -> bool, change: impl FnOnce(&mut Stack)) -> Option<Stack> {
    STACKS.with(|stacks| {
        let wanted = |slot: &Cell<Option<Stack>>| slot.get().filter(&is_wanted);
        let slot = stacks.iter().find(|slot| wanted(slot).is_some())?;
        let mut stack = slot.get()?;
        change(&mut stack);
        slot.replace(Some(stack))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: *mut c_void,
    size: size_t,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> *mut c_void {
    let is_stack = hint.is_null() && protection == PROTECTION && flags == FLAGS;
    let fits = |stack: &Stack| is_stack && stack.is_free && stack.size == size;
    if let Some(stack) = update(fits, |stack| stack.is_free = false) {
        return stack.start;
    }
    // SAFETY: the caller's own request.
    let start = unsafe { syscall(libc::SYS_mmap, hint, size, protection, flags, file, offset) };
    let start = start as *mut c_void;
    if is_stack && start != libc::MAP_FAILED {
        let stack = Stack {
            start,
            size,
            is_free: false,
            is_guarded: false,
        };
        STACKS.with(|stacks| {
            let empty = stacks.iter().find(|slot| slot.get().is_none());
            empty.map(|slot| slot.set(Some(stack)))
        });
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, size: size_t, protection: c_int) -> c_int {
    let is_guard = |stack: &Stack| stack.start == start && protection == libc::PROT_NONE;
    if update(is_guard, |stack| stack.is_guarded = true).is_some_and(|stack| stack.is_guarded) {
        return 0;
    }
    // SAFETY: the caller's own request.
    unsafe { syscall(libc::SYS_mprotect, start, size, protection) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, size: size_t) -> c_int {
    let is_whole = |stack: &Stack| stack.start == start && stack.size == size;
    if update(is_whole, |stack| stack.is_free = true).is_some() {
        return 0;
    }
    // SAFETY: the caller's own request.
    unsafe { syscall(libc::SYS_munmap, start, size) as c_int }
}
