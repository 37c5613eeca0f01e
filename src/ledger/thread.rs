//! Names a thread without `thread::current`, which allocates on a thread that C started.

use crate::sys::Ordering::Relaxed;
use crate::sys::{self, AtomicU64};
use core::cell::Cell;
use core::fmt;
use core::hash::{Hash, Hasher};

/// How many words a tag takes in the table.
pub(super) const WORDS: usize = 4;
/// Linux's limit, counting the closing zero.
const NAME_BYTES: usize = 16;

/// A thread, which may have exited since.
///
/// ```
/// use ticktacktoe::diagnostics::ThreadTag;
///
/// let other = std::thread::spawn(ThreadTag::current).join().unwrap();
/// assert_ne!(other, ThreadTag::current());
/// ```
#[derive(Clone, Copy, Eq)]
pub struct ThreadTag {
    number: u64,
    /// 0 if unknown.
    os_id: u64,
    /// Padded with zeros.
    name: [u8; NAME_BYTES],
}

/// By number alone, since a thread that forks has a new id in the child.
impl PartialEq for ThreadTag {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Hash for ThreadTag {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

sys::thread_local! {
    // It has no destructor, so it needs no registering and lasts to the thread's very end.
    static CURRENT: Cell<Option<ThreadTag>> = const { Cell::new(None) };
}

/// Relaxed: the numbers need only differ.
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

sys::after_fork!(learn_new_id);

/// # Safety
///
/// None is needed. It is unsafe as every function for `after_fork` is.
unsafe fn learn_new_id() {
    if let Some(tag) = CURRENT.get() {
        let os_id = ask_the_system(&mut [0; NAME_BYTES]);
        CURRENT.set(Some(ThreadTag { os_id, ..tag }));
    }
}

impl ThreadTag {
    /// The calling thread.
    #[must_use]
    pub fn current() -> Self {
        CURRENT.get().unwrap_or_else(|| {
            let mut name = [0; NAME_BYTES];
            let os_id = ask_the_system(&mut name);
            let number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
            let tag = Self {
                number,
                os_id,
                name,
            };
            CURRENT.set(Some(tag));
            tag
        })
    }

    /// A number that no other thread of this process ever has. It is not std's `ThreadId`.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The id that a debugger shows for the thread. Known on Linux, Android and Apple's systems.
    #[must_use]
    pub fn os_id(&self) -> Option<u64> {
        Some(self.os_id).filter(|&id| id != 0)
    }

    /// The first 15 bytes of the system's name for the thread, from when it first used a gate.
    /// Known on the same systems as [`os_id`](Self::os_id).
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        // The system may have cut the name in the middle of a character.
        let text = self.name.utf8_chunks().next()?.valid();
        text.split('\0').next().filter(|name| !name.is_empty())
    }

    pub(super) fn to_words(self) -> [u64; WORDS] {
        let name = u128::from_le_bytes(self.name);
        [self.number, self.os_id, name as u64, (name >> 64) as u64]
    }

    pub(super) fn from_words([number, os_id, low, high]: [u64; WORDS]) -> Self {
        let name = ((u128::from(high) << 64) | u128::from(low)).to_le_bytes();
        Self {
            number,
            os_id,
            name,
        }
    }
}

impl fmt::Display for ThreadTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {}", self.number)?;
        if let Some(name) = self.name() {
            write!(f, " {name:?}")?;
        }
        if let Some(id) = self.os_id() {
            write!(f, " (tid {id})")?;
        }
        Ok(())
    }
}

impl fmt::Debug for ThreadTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadTag")
            .field("number", &self.number)
            .field("os_id", &self.os_id())
            .field("name", &self.name())
            .finish()
    }
}

/// Fills in the calling thread's name and returns its id, as far as the system tells them.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn ask_the_system(name: &mut [u8; NAME_BYTES]) -> u64 {
    let _errno = crate::sys::KeptErrno::new();
    // SAFETY: PR_GET_NAME writes at most 16 bytes, and `gettid` takes no arguments.
    let id = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::syscall(libc::SYS_gettid)
    };
    id.try_into().unwrap_or(0)
}

#[cfg(target_vendor = "apple")]
fn ask_the_system(name: &mut [u8; NAME_BYTES]) -> u64 {
    let mut id = 0;
    // SAFETY: the thread is the live calling one, and both buffers are writable for their sizes.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len());
        libc::pthread_threadid_np(libc::pthread_self(), &mut id);
    }
    id
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
fn ask_the_system(_: &mut [u8; NAME_BYTES]) -> u64 {
    0
}
