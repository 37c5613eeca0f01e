//! The gates and their peers behind one trait, so that every benchmark gives them the same work.
//!
//! Each adapter is `inline(always)` and adds nothing: what is inlined below it is the lock's own choice.

use std::sync::atomic::{AtomicU64, Ordering};

use ticktacktoe::Gate;

/// A lock with a shared and an exclusive mode. A mutex takes itself for both.
pub trait Lock: Default + Sync {
    /// The name in reports and filters.
    const NAME: &'static str;

    /// Takes the lock in shared mode, until the result is dropped.
    fn shared(&self) -> impl Sized;

    /// Takes the lock in exclusive mode, until the result is dropped.
    fn sole(&self) -> impl Sized;
}

macro_rules! lock {
    ($type:ty, $name:literal, $shared:ident, $sole:ident $(, $unwrap:ident)?) => {
        impl Lock for $type {
            const NAME: &'static str = $name;

            #[inline(always)]
            fn shared(&self) -> impl Sized {
                self.$shared()$(.$unwrap())?
            }

            #[inline(always)]
            fn sole(&self) -> impl Sized {
                self.$sole()$(.$unwrap())?
            }
        }
    };
}

pub type StdMutex = std::sync::Mutex<()>;
pub type StdRwLock = std::sync::RwLock<()>;
pub type ParkingMutex = parking_lot::Mutex<()>;
pub type ParkingRwLock = parking_lot::RwLock<()>;
pub type ParkingReentrant = parking_lot::ReentrantMutex<()>;
pub type OldParkingMutex = parking_lot_012::Mutex<()>;
pub type OldParkingRwLock = parking_lot_012::RwLock<()>;
pub type OldParkingReentrant = parking_lot_012::ReentrantMutex<()>;
pub type UsyncRwLock = usync::RwLock<()>;
pub type ShardedLock = crossbeam_utils::sync::ShardedLock<()>;

lock! { Gate, "Gate", tick, toe }
#[cfg(feature = "biased")]
lock! { ticktacktoe::BiasedGate, "BiasedGate", tick, exclusive }
lock! { StdMutex, "std::Mutex", lock, lock, unwrap }
lock! { StdRwLock, "std::RwLock", read, write, unwrap }
lock! { ParkingMutex, "parking_lot::Mutex", lock, lock }
lock! { ParkingRwLock, "parking_lot::RwLock", read, write }
lock! { ParkingReentrant, "parking_lot::ReentrantMutex", lock, lock }
lock! { OldParkingMutex, "parking_lot_0.12::Mutex", lock, lock }
lock! { OldParkingRwLock, "parking_lot_0.12::RwLock", read, write }
lock! { OldParkingReentrant, "parking_lot_0.12::ReentrantMutex", lock, lock }
lock! { UsyncRwLock, "usync::RwLock", read, write }
lock! { ShardedLock, "ShardedLock", read, write, unwrap }

/// A [`Gate`] whose exclusive mode is `exclusive` rather than `toe`.
#[derive(Default)]
pub struct Unowned(Gate);

impl Lock for Unowned {
    const NAME: &'static str = "Gate::exclusive";

    #[inline(always)]
    fn shared(&self) -> impl Sized {
        self.0.tick()
    }

    #[inline(always)]
    fn sole(&self) -> impl Sized {
        self.0.exclusive()
    }
}

/// Two bare read-modify-writes, which exclude nobody: the least that a one-word gate can cost.
#[derive(Default)]
pub struct Floor(AtomicU64);

struct Counted<'a>(&'a AtomicU64);

impl Drop for Counted<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

impl Lock for Floor {
    const NAME: &'static str = "floor";

    #[inline(always)]
    fn shared(&self) -> impl Sized {
        self.0.fetch_add(1, Ordering::Acquire);
        Counted(&self.0)
    }

    #[inline(always)]
    fn sole(&self) -> impl Sized {
        self.shared()
    }
}

/// [`Lock`] for tasks.
pub trait AsyncLock: Default + Send + Sync + 'static {
    /// The name in reports and filters.
    const NAME: &'static str;

    /// Takes the lock in shared mode, until the future's output is dropped.
    fn shared(&self) -> impl Future<Output: Send> + Send;

    /// Takes the lock in exclusive mode, until the future's output is dropped.
    fn sole(&self) -> impl Future<Output: Send> + Send;
}

macro_rules! async_lock {
    ($type:ty, $name:literal, $shared:ident, $sole:ident) => {
        impl AsyncLock for $type {
            const NAME: &'static str = $name;

            #[inline(always)]
            fn shared(&self) -> impl Future<Output: Send> + Send {
                self.$shared()
            }

            #[inline(always)]
            fn sole(&self) -> impl Future<Output: Send> + Send {
                self.$sole()
            }
        }
    };
}

pub type TokioRwLock = tokio::sync::RwLock<()>;
pub type AsyncRwLock = async_lock::RwLock<()>;

async_lock! { Gate, "Gate", tick_async, exclusive_async }
async_lock! { TokioRwLock, "tokio::RwLock", read, write }
async_lock! { AsyncRwLock, "async_lock::RwLock", read, write }

/// Polls a future of an idle lock once, with no runtime's cost around it.
#[inline(always)]
pub fn at_once<F: Future>(future: F) -> F::Output {
    use std::task::{Context, Poll, Waker};

    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(guard) => guard,
        Poll::Pending => panic!("an idle lock made its caller wait"),
    }
}
