//! A plug-in that takes a reentrant toe, for `host` to load and unload.

/// Takes a toe, and so registers this thread's exit hook. Gives the owner id that it had.
#[unsafe(no_mangle)]
pub extern "C" fn owner_id() -> u32 {
    let gate = ticktacktoe::Gate::new();
    let _toe = gate.toe();
    let shown = format!("{gate:?}");
    let (_, rest) = shown.split_once("owner: Some(").unwrap();
    rest[..rest.find(')').unwrap()].parse().unwrap()
}
