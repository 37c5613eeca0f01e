//! An array of pointers that one writer grows while others read it.

use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::{AtomicPtr, FIRST_CAPACITY, UnsafeCell};
use core::ptr::null_mut;

/// It knows no length: its user publishes that. An array that is outgrown is kept, since a reader
/// may be in it. Each is at least twice the one before, so together they are less than the newest.
pub(super) struct Pointers<E> {
    newest: AtomicPtr<AtomicPtr<E>>,
    /// Only the writer touches it.
    arrays: UnsafeCell<Vec<Box<[AtomicPtr<E>]>>>,
}

impl<E> Pointers<E> {
    pub(super) fn new() -> Self {
        Self {
            newest: AtomicPtr::new(null_mut()),
            arrays: UnsafeCell::new(Vec::new()),
        }
    }

    /// The first `len` pointers, of which the first `kept` are as they were.
    ///
    /// # Safety
    ///
    /// The caller is the only writer, and the earlier writers' calls happened before this one.
    #[inline]
    pub(super) unsafe fn reserve(&self, kept: usize, len: usize) -> &[AtomicPtr<E>] {
        // SAFETY: the caller's promise. An array stays where it is until `self` is dropped.
        let array = self.arrays.with(|arrays| unsafe { &*arrays }.last());
        let array: &[_] = array.map_or(&[], |array| array);
        match array.get(..len) {
            Some(room) => room,
            // SAFETY: the caller's promise.
            None => unsafe { self.grow(&array[..kept], len) },
        }
    }

    /// # Safety
    ///
    /// As for [`reserve`](Self::reserve).
    #[cold]
    #[inline(never)]
    unsafe fn grow(&self, kept: &[AtomicPtr<E>], len: usize) -> &[AtomicPtr<E>] {
        let capacity = len.next_power_of_two().max(FIRST_CAPACITY);
        let array: Box<[_]> = (0..capacity).map(|_| AtomicPtr::new(null_mut())).collect();
        for (new, old) in array.iter().zip(kept) {
            // Relaxed: only this writer has the one or the other until `newest` is stored.
            new.store(old.load(Relaxed), Relaxed);
        }
        // SAFETY: the caller is the only writer.
        let arrays = self.arrays.with_mut(|arrays| unsafe { &mut *arrays });
        arrays.push(array);
        let array = &arrays[arrays.len() - 1];
        // Release: pairs with the Acquire in `read`.
        self.newest.store(array.as_ptr().cast_mut(), Release);
        &array[..len]
    }

    /// The first `len` pointers of the newest array.
    ///
    /// # Safety
    ///
    /// A [`reserve`](Self::reserve) of at least `len` happened before this call.
    #[inline]
    pub(super) unsafe fn read(&self, len: usize) -> &[AtomicPtr<E>] {
        if len == 0 {
            return &[];
        }
        // Acquire: pairs with the Release in `grow`, for an array that is newer than `len`.
        let array = self.newest.load(Acquire);
        // SAFETY: arrays only grow, and are kept until `self` is dropped.
        unsafe { core::slice::from_raw_parts(array, len) }
    }
}
