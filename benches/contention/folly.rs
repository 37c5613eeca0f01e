//! folly's `SharedMutex`, through the library that `scripts/folly` builds from `folly.cpp`.

use std::error::Error;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use libloading::Library;

use crate::locks::Lock;

/// What `lock_shared` gives and `unlock_shared` takes back. It spares that call a search.
type Token = u32;

struct Calls {
    lock: unsafe extern "C" fn(&Folly),
    unlock: unsafe extern "C" fn(&Folly),
    lock_shared: unsafe extern "C" fn(&Folly) -> Token,
    unlock_shared: unsafe extern "C" fn(&Folly, Token),
    _library: Library,
}

static CALLS: OnceLock<Calls> = OnceLock::new();

pub fn load(path: &Path) -> Result<(), Box<dyn Error>> {
    // SAFETY: the user has named the library of `folly.cpp`, whose functions have these types.
    let calls = unsafe {
        let library = Library::new(path).map_err(|error| format!("--folly: {error}"))?;
        Calls {
            lock: *library.get(b"peer_lock")?,
            unlock: *library.get(b"peer_unlock")?,
            lock_shared: *library.get(b"peer_lock_shared")?,
            unlock_shared: *library.get(b"peer_unlock_shared")?,
            _library: library,
        }
    };
    CALLS.get_or_init(|| calls);
    Ok(())
}

pub fn is_loaded() -> bool {
    CALLS.get().is_some()
}

#[inline(always)]
fn calls() -> &'static Calls {
    CALLS
        .get()
        .expect("folly enters rows only once it is loaded")
}

/// The mutex is one word, which is zero when new. Its destructor has work only for readers that
/// have no token, so it need not run.
#[derive(Default)]
#[repr(transparent)]
pub struct Folly(AtomicU32);

struct Held<'a>(&'a Folly, Option<Token>);

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex, in the mode that the token tells.
        unsafe {
            match self.1 {
                Some(token) => (calls().unlock_shared)(self.0, token),
                None => (calls().unlock)(self.0),
            }
        }
    }
}

impl Lock for Folly {
    const NAME: &'static str = "folly::SharedMutex";

    #[inline(always)]
    fn shared(&self) -> impl Sized {
        // SAFETY: `self` is a valid mutex.
        Held(self, Some(unsafe { (calls().lock_shared)(self) }))
    }

    #[inline(always)]
    fn sole(&self) -> impl Sized {
        // SAFETY: `self` is a valid mutex.
        unsafe { (calls().lock)(self) };
        Held(self, None)
    }
}
