//! A plug-in that takes a reentrant toe, for `host` to load and unload.

/// Takes a toe, and so registers this thread's exit hook.
#[unsafe(no_mangle)]
pub extern "C" fn use_gate() {
    drop(ticktacktoe::Gate::new().toe());
}
