//! A thread unloads `plugin` and exits. That crashes if its exit hook's code is gone.

use std::ffi::CString;

fn main() {
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name("libplugin.so");
    let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the plug-in is ours, and `use_gate` has this signature.
    let thread = std::thread::spawn(move || unsafe {
        let plugin = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!plugin.is_null(), "build the `plugin` example first");
        let use_gate = libc::dlsym(plugin, c"use_gate".as_ptr());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn()>(use_gate)();
        assert_eq!(libc::dlclose(plugin), 0);
    });
    thread.join().unwrap();
    println!("a thread outlived the plug-in that it unloaded");
}
