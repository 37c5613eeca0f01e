//! What may cross threads.

use crate::table_of;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use ticktacktoe::{Denied, Key, Lease, Mode, Relocation, Table, Watch};

const fn shared<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static>() {}
const fn name<T: Copy + Ord + Hash>() {}
const fn error<T: std::error::Error + Copy + Send + Sync>() {}

const _: () = {
    shared::<(Table<String>, Lease<String>, Watch<String>)>();
    shared::<Relocation<String>>();
    name::<Key>();
    error::<Denied>();
};

#[test]
fn futures_may_run_on_another_thread() {
    fn elsewhere<R: Send>(future: impl Future<Output = R> + Send) -> R {
        crate::support::on_another_thread(|| pollster::block_on(future))
    }

    let (table, keys @ [key]) = table_of();
    let mut watch = table.watch();
    assert!(elsewhere(table.lease_async(&keys)).is_ok());
    assert!(elsewhere(table.relocate_async(&keys)).is_ok());
    assert!(elsewhere(table.acquire_async(&[(key, Mode::Toe)])).is_ok());
    elsewhere(watch.wait_async());
}
