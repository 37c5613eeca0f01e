//! A vector that only grows, whose elements never move, and that is read without a lock.

use super::pointers::Pointers;
use crate::sys::Ordering::{Acquire, Relaxed, Release};
use crate::sys::{AtomicPtr, AtomicU64, Lock, LockGuard};

/// It grows by chunks of `N` elements.
pub(super) struct Chunks<E, const N: usize> {
    directory: Pointers<Chunk<E, N>>,
    /// How many chunks the directory has.
    count: AtomicU64,
    /// Its holder is the directory's writer.
    growing: Lock<()>,
}

/// Aligned to a cache line. From the allocator's 16 bytes, every other slot of 32 would lie in two.
#[repr(C, align(64))]
struct Chunk<E, const N: usize>([E; N]);

impl<E, const N: usize> Chunk<E, N> {
    /// Fills it where it lies, since it may be too large for the stack.
    fn new(make: impl Fn() -> E) -> Box<Self> {
        let mut chunk = Box::<Self>::new_uninit();
        let elements = chunk.as_mut_ptr().cast::<E>();
        // SAFETY: a chunk begins with its `N` elements, and has nothing else. Each is written.
        unsafe {
            (0..N).for_each(|index| elements.add(index).write(make()));
            chunk.assume_init()
        }
    }
}

/// The chunks as they were at one moment.
pub(super) struct View<'a, E, const N: usize>(&'a [AtomicPtr<Chunk<E, N>>]);

impl<'a, E: 'a, const N: usize> View<'a, E, N> {
    #[inline]
    fn chunk(pointer: &AtomicPtr<Chunk<E, N>>) -> &'a [E; N] {
        // SAFETY: the count that made this view was stored after the pointer, so Relaxed will do,
        // and a chunk lives as long as its `Chunks`.
        unsafe {
            let chunk = pointer.load(Relaxed);
            // Or every lookup would test it, to tell `Some` from `None`.
            core::hint::assert_unchecked(!chunk.is_null());
            &(*chunk).0
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&'a E> {
        Some(&Self::chunk(self.0.get(index / N)?)[index % N])
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = &'a E> {
        self.0.iter().flat_map(Self::chunk)
    }
}

impl<E, const N: usize> Chunks<E, N> {
    pub(super) fn new() -> Self {
        Self {
            directory: Pointers::new(),
            count: AtomicU64::new(0),
            growing: Lock::new(()),
        }
    }

    #[inline]
    pub(super) fn view(&self) -> View<'_, E, N> {
        // Acquire: pairs with the Release in `push_under`.
        let count = self.count.load(Acquire) as usize;
        // SAFETY: room for them was reserved before that count was stored.
        View(unsafe { self.directory.read(count) })
    }

    /// The element at `index`, after as many new chunks as that takes.
    #[inline]
    pub(super) fn get_or_grow(&self, index: usize, make: impl Fn() -> E) -> &E {
        match self.view().get(index) {
            Some(element) => element,
            None => self.grow_to(index, make),
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_to(&self, index: usize, make: impl Fn() -> E) -> &E {
        let growing = self.growing.lock();
        loop {
            if let Some(element) = self.view().get(index) {
                return element;
            }
            self.push_under(&growing, &make);
        }
    }

    pub(super) fn push(&self, make: impl Fn() -> E) -> &[E; N] {
        self.push_under(&self.growing.lock(), make)
    }

    fn push_under(&self, _growing: &LockGuard<'_, ()>, make: impl Fn() -> E) -> &[E; N] {
        let chunk = Chunk::new(make);
        // Relaxed: the lock orders it.
        let count = self.count.load(Relaxed) as usize;
        // SAFETY: the lock is held.
        let pointer = &unsafe { self.directory.reserve(count, count + 1) }[count];
        pointer.store(Box::into_raw(chunk), Relaxed);
        // Release: pairs with the Acquire in `view`.
        self.count.store(count as u64 + 1, Release);
        View::chunk(pointer)
    }
}

impl<E, const N: usize> Drop for Chunks<E, N> {
    fn drop(&mut self) {
        for pointer in self.view().0 {
            // SAFETY: each chunk came from a box, and no view is left.
            drop(unsafe { Box::from_raw(pointer.load(Relaxed)) });
        }
    }
}
