//! Loads and unloads `plugin`, twice. A thread that exits afterwards, or a `fork`, crashes if the
//! plug-in has left a hook behind.

use libloading::{Library, library_filename};
use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

type OwnerId = extern "C" fn() -> u32;

fn main() {
    let path = std::env::current_exe().unwrap();
    let path = path.with_file_name(library_filename("plugin"));
    for _ in 0..2 {
        let path = path.clone();
        thread::spawn(move || load_and_unload(&path))
            .join()
            .unwrap();
        #[cfg(unix)]
        fork();
    }
    println!("the process outlived the plug-in that it unloaded");
}

fn load_and_unload(path: &Path) {
    // SAFETY: the plug-in is ours.
    let plugin = unsafe { Library::new(path) }.expect("build the `plugin` example first");
    // SAFETY: it has this signature, and is not called once the plug-in is closed.
    let owner_id: OwnerId = *unsafe { plugin.get(b"owner_id") }.unwrap();

    let first = thread::spawn(move || owner_id()).join().unwrap();
    assert_eq!(in_a_destructor(owner_id), first, "a thread kept its id");
    assert_eq!(owner_id(), first, "a destructor kept its id");

    assert!(is_loaded(path));
    plugin.close().unwrap();
    assert!(!is_loaded(path), "the plug-in is pinned");
}

/// Calls it on a new thread, from a destructor of the host's.
fn in_a_destructor(owner_id: OwnerId) -> u32 {
    struct Late(OwnerId);

    impl Drop for Late {
        fn drop(&mut self) {
            ID.store(self.0(), SeqCst);
        }
    }

    static ID: AtomicU32 = AtomicU32::new(0);
    thread_local!(static LATE: Cell<Option<Late>> = const { Cell::new(None) });
    let thread = thread::spawn(move || LATE.set(Some(Late(owner_id))));
    thread.join().unwrap();
    ID.swap(0, SeqCst)
}

#[cfg(unix)]
fn is_loaded(path: &Path) -> bool {
    let flags = libc::RTLD_NOW | libc::RTLD_NOLOAD;
    // SAFETY: it loads nothing.
    unsafe { libloading::os::unix::Library::open(Some(path), flags) }.is_ok()
}

#[cfg(windows)]
fn is_loaded(path: &Path) -> bool {
    libloading::os::windows::Library::open_already_loaded(path).is_ok()
}

#[cfg(unix)]
fn fork() {
    let mut status = -1;
    // SAFETY: the child only exits, and `status` is writable.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    assert_eq!(status, 0, "the child crashed in a fork handler");
}
