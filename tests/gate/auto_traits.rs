//! The traits that the public types promise. `src/compile_fail.rs` has those that they must lack.

#![allow(dead_code, reason = "most of these checks only have to compile")]

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use ticktacktoe::*;

const fn is_shareable<T: Send + Sync + Unpin + Debug + UnwindSafe + RefUnwindSafe>() {}
const fn is_clone<T: Clone>() {}
const fn is_default<T: Default>() {}
const fn is_plain_value<T: Copy + Eq + Hash + Debug + Send + Sync>() {}

const _: () = {
    is_shareable::<Gate>();
    is_shareable::<Tick>();
    is_shareable::<Exclusive>();
    is_shareable::<Scheduled>();
    is_shareable::<Backoff>();
    is_shareable::<Relocatable<u64>>();
    is_shareable::<InUse<u64>>();
    is_shareable::<Moving<u64>>();
    is_shareable::<ScheduledMove<u64>>();
    is_shareable::<Set<&Gate>>();
    is_shareable::<SetGuard<&Gate>>();
    is_shareable::<SetGuard<Relocatable<u64>>>();

    is_clone::<Tick>();
    is_clone::<InUse<u64>>();
    is_clone::<Relocatable<u64>>();
    is_clone::<Set<Relocatable<u64>>>();

    is_default::<Gate>();
    is_default::<Backoff>();
    is_default::<Set<&Gate>>();

    is_plain_value::<State>();
    is_plain_value::<Mode>();
    is_plain_value::<Refused>();
};

/// For every place that a buffer can have, and not just for `u64`.
fn buffers_and_their_guards_are_owned<T: Copy + Send + Sync + 'static>() {
    fn is_owned<T: Send + Sync + 'static>() {}

    is_owned::<Relocatable<T>>();
    is_owned::<InUse<T>>();
    is_owned::<Moving<T>>();
    is_owned::<ScheduledMove<T>>();
    is_owned::<SetGuard<Relocatable<T>>>();
    is_owned::<Held<InUse<T>, Moving<T>>>();
}

fn futures_are_send<T: Copy + Send + Sync + 'static>(gate: &Gate, buffer: &Relocatable<T>) {
    fn is_send(_: impl Future + Send) {}
    fn is_spawnable(_: impl Future<Output: Send> + Send + 'static) {}

    is_send(gate.tick_async());
    is_send(gate.exclusive_async());
    is_spawnable(buffer.tick_async());
    is_spawnable(buffer.relocate_async());
}

#[test]
fn each_refusal_is_an_error_with_a_message_of_its_own() {
    let words = [
        (Refused::WouldBlock, "waiting"),
        (Refused::TimedOut, "deadline"),
        (Refused::Retired, "retired"),
        (Refused::Full, "limit"),
    ];
    for (refused, word) in words {
        let error: Box<dyn Error + Send + Sync> = refused.into();
        assert!(error.to_string().contains(word), "{error}");
    }
}
