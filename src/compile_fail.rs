//! Programs that must not compile, each after a twin that does.
//!
//! rustdoc checks the error codes only on nightly, or with `RUSTC_BOOTSTRAP=1`. The twins show on
//! stable too that nothing else is wrong with them.

/// A reentrant toe is neither Send nor Sync.
///
/// ```
/// fn is<T: Send + Sync>() {}
/// is::<ticktacktoe::Exclusive>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::Toe>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::Toe>();
/// ```
#[cfg(feature = "std")]
struct ToeStaysOnItsThread;

/// Of a gate's guards, only a tick is Clone.
///
/// ```
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::Tick>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::Toe>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::Exclusive>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::Scheduled>();
/// ```
#[cfg(feature = "std")]
struct SoleGuardsAreNotClone;

/// The same goes for a buffer's guards, and no set's guard is Clone.
///
/// ```
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::InUse<u8>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::Moving<u8>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::ScheduledMove<u8>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::SetGuard<&ticktacktoe::Gate>>();
/// ```
#[cfg(feature = "relocatable")]
struct SoleBufferGuardsAreNotClone;

/// No guard or future outlives its gate.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// drop(gate.tick());
/// drop(gate.toe());
/// drop(gate.exclusive());
/// drop(gate.schedule_toe());
/// drop(gate.tick_async());
/// drop(gate.exclusive_async());
/// drop(ticktacktoe::Set::ticks([&gate]).acquire());
/// drop(gate);
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.tick();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.toe();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.exclusive();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.schedule_toe();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.tick_async();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = gate.exclusive_async();
/// drop((gate, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let guard = ticktacktoe::Set::ticks([&gate]).acquire();
/// drop((gate, guard));
/// ```
#[cfg(feature = "std")]
struct GuardsBorrowTheGate;

/// Of the guards that own their gate, too, only a tick is Clone.
///
/// ```
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::OwnedTick>();
/// let _: Option<(ticktacktoe::OwnedExclusive, ticktacktoe::OwnedScheduled)>;
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::OwnedExclusive>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Clone>() {}
/// is::<ticktacktoe::OwnedScheduled>();
/// ```
#[cfg(feature = "std")]
struct SoleOwnedGuardsAreNotClone;

/// A set's future borrows the set. Only a guard of buffers can be freed of its borrow, since a guard
/// of `&Gate`s keeps nothing alive.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// let set = ticktacktoe::Set::ticks([&gate]);
/// drop(set.acquire_async());
/// drop(set);
/// let buffer = ticktacktoe::Relocatable::new(0);
/// let guard = ticktacktoe::Set::ticks([&buffer]).acquire().unwrap().into_owned();
/// drop((buffer, guard));
/// ```
///
/// ```compile_fail,E0505
/// let gate = ticktacktoe::Gate::new();
/// let set = ticktacktoe::Set::ticks([&gate]);
/// let future = set.acquire_async();
/// drop((set, future));
/// ```
///
/// ```compile_fail,E0599
/// let gate = ticktacktoe::Gate::new();
/// let guard = ticktacktoe::Set::ticks([&gate]).acquire().unwrap().into_owned();
/// ```
#[cfg(feature = "relocatable")]
struct SetsKeepTheirBorrows;

/// A tack without a guard is unsafe.
///
/// ```
/// let gate = ticktacktoe::Gate::new();
/// std::mem::forget(gate.tick());
/// unsafe { gate.tack() };
/// ```
///
/// ```compile_fail,E0133
/// let gate = ticktacktoe::Gate::new();
/// std::mem::forget(gate.tick());
/// gate.tack();
/// ```
struct TackIsUnsafe;

/// `Relocatable<T>` is Send or Sync only if `T` is both. A `Cell` is only Send, and a
/// `MutexGuard` only Sync.
///
/// ```
/// fn is<T: Send + Sync>() {}
/// is::<ticktacktoe::Relocatable<u8>>();
/// let _: Option<ticktacktoe::Relocatable<(std::cell::Cell<u8>, std::sync::MutexGuard<u8>)>>;
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::Relocatable<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::Relocatable<std::sync::MutexGuard<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::Relocatable<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::Relocatable<std::sync::MutexGuard<u8>>>();
/// ```
#[cfg(feature = "relocatable")]
struct RelocatableNeedsSendAndSync;

/// The same for `InUse<T>`.
///
/// ```
/// fn is<T: Send + Sync>() {}
/// is::<ticktacktoe::InUse<u8>>();
/// let _: Option<ticktacktoe::InUse<(std::cell::Cell<u8>, std::sync::MutexGuard<u8>)>>;
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::InUse<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::InUse<std::sync::MutexGuard<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::InUse<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::InUse<std::sync::MutexGuard<u8>>>();
/// ```
#[cfg(feature = "relocatable")]
struct InUseNeedsSendAndSync;

/// The same for `Moving<T>`.
///
/// ```
/// fn is<T: Send + Sync>() {}
/// is::<ticktacktoe::Moving<u8>>();
/// let _: Option<ticktacktoe::Moving<(std::cell::Cell<u8>, std::sync::MutexGuard<u8>)>>;
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::Moving<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::Moving<std::sync::MutexGuard<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::Moving<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::Moving<std::sync::MutexGuard<u8>>>();
/// ```
#[cfg(feature = "relocatable")]
struct MovingNeedsSendAndSync;

/// The same for `ScheduledMove<T>`.
///
/// ```
/// fn is<T: Send + Sync>() {}
/// is::<ticktacktoe::ScheduledMove<u8>>();
/// let _: Option<ticktacktoe::ScheduledMove<(std::cell::Cell<u8>, std::sync::MutexGuard<u8>)>>;
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::ScheduledMove<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Send>() {}
/// is::<ticktacktoe::ScheduledMove<std::sync::MutexGuard<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::ScheduledMove<std::cell::Cell<u8>>>();
/// ```
///
/// ```compile_fail,E0277
/// fn is<T: Sync>() {}
/// is::<ticktacktoe::ScheduledMove<std::sync::MutexGuard<u8>>>();
/// ```
#[cfg(feature = "relocatable")]
struct ScheduledMoveNeedsSendAndSync;

/// A buffer, and so a set's guard, cannot even be made for any other place.
///
/// ```
/// ticktacktoe::Relocatable::new(&0);
/// let _: Option<ticktacktoe::SetGuard<ticktacktoe::Relocatable<&u8>>>;
/// ```
///
/// ```compile_fail,E0277
/// ticktacktoe::Relocatable::new(std::ptr::from_ref(&0));
/// ```
///
/// ```compile_fail,E0277
/// let _: Option<ticktacktoe::SetGuard<ticktacktoe::Relocatable<*const u8>>>;
/// ```
#[cfg(feature = "relocatable")]
struct PlacesAreShareable;

/// Everything is invariant in `T`. Otherwise one handle could commit a `fn(&'static u8)`, which
/// another then calls as a `fn(&u8)`. The twin shows that the one is a subtype of the other, and
/// that both are places.
///
/// ```
/// use ticktacktoe::*;
/// fn covariant(x: Vec<fn(&u8)>) -> Vec<fn(&'static u8)> { x }
/// fn contravariant(x: fn(fn(&'static u8))) -> fn(fn(&u8)) { x }
/// type All<T> = (InUse<T>, Moving<T>, ScheduledMove<T>, SetGuard<Relocatable<T>>);
/// fn convert(x: (All<fn(&u8)>, All<fn(&'static u8)>)) -> (All<fn(&u8)>, All<fn(&'static u8)>) { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: Relocatable<fn(&u8)>) -> Relocatable<fn(&'static u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: Relocatable<fn(&'static u8)>) -> Relocatable<fn(&u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: InUse<fn(&u8)>) -> InUse<fn(&'static u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: InUse<fn(&'static u8)>) -> InUse<fn(&u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: Moving<fn(&u8)>) -> Moving<fn(&'static u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: Moving<fn(&'static u8)>) -> Moving<fn(&u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: ScheduledMove<fn(&u8)>) -> ScheduledMove<fn(&'static u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: ScheduledMove<fn(&'static u8)>) -> ScheduledMove<fn(&u8)> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: SetGuard<Relocatable<fn(&u8)>>) -> SetGuard<Relocatable<fn(&'static u8)>> { x }
/// ```
///
/// ```compile_fail,E0308
/// use ticktacktoe::*;
/// fn convert(x: SetGuard<Relocatable<fn(&'static u8)>>) -> SetGuard<Relocatable<fn(&u8)>> { x }
/// ```
#[cfg(feature = "relocatable")]
struct Invariance;

/// A reference to the place ends before a commit or the guard does, and cannot write.
///
/// ```
/// let mut moving = ticktacktoe::Relocatable::new(0).relocate().unwrap();
/// let place = *moving;
/// moving.commit(1);
/// drop(moving);
/// assert_eq!(place, 0);
/// ```
///
/// ```compile_fail,E0502
/// let mut moving = ticktacktoe::Relocatable::new(0).relocate().unwrap();
/// let place = &*moving;
/// moving.commit(1);
/// assert_eq!(*place, 0);
/// ```
///
/// ```compile_fail,E0505
/// let mut moving = ticktacktoe::Relocatable::new(0).relocate().unwrap();
/// let place = &*moving;
/// drop(moving);
/// assert_eq!(*place, 0);
/// ```
///
/// ```compile_fail,E0594
/// let mut moving = ticktacktoe::Relocatable::new(0).relocate().unwrap();
/// *moving = 1;
/// ```
///
/// ```compile_fail,E0599
/// let mut moving = ticktacktoe::Relocatable::new(0).relocate().unwrap();
/// moving.downgrade().commit(1);
/// ```
#[cfg(feature = "relocatable")]
struct PlacesBorrowTheGuard;

/// An upgrade ends every reference to the place, which it could otherwise overwrite.
///
/// ```
/// let in_use = ticktacktoe::Relocatable::new(0).tick().unwrap();
/// let place = *in_use;
/// ticktacktoe::InUse::try_upgrade(in_use).unwrap().commit(1);
/// assert_eq!(place, 0);
/// ```
///
/// ```compile_fail,E0505
/// let in_use = ticktacktoe::Relocatable::new(0).tick().unwrap();
/// let place = &*in_use;
/// ticktacktoe::InUse::try_upgrade(in_use).unwrap().commit(1);
/// assert_eq!(*place, 0);
/// ```
#[cfg(feature = "relocatable")]
struct UpgradesEndBorrows;

/// A clean-up runs on the last holder's thread, so it is Send.
///
/// ```
/// let capture = std::sync::Arc::new(0);
/// ticktacktoe::Relocatable::new(0).retire(move |_| drop(capture)).unwrap();
/// ```
///
/// ```compile_fail,E0277
/// let capture = std::rc::Rc::new(0);
/// ticktacktoe::Relocatable::new(0).retire(move |_| drop(capture)).unwrap();
/// ```
#[cfg(feature = "relocatable")]
struct CleanUpsAreSend;
