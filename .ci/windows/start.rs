//! A program's entry point. It is apart from crt.rs because a DLL has no `main`.

#![no_std]

unsafe extern "C" {
    fn main(count: i32, arguments: usize) -> i32;
    fn exit(status: i32) -> !;
}

#[unsafe(export_name = "mainCRTStartup")]
extern "system" fn start() -> ! {
    // SAFETY: on Windows std ignores the arguments, and asks the system for them.
    unsafe { exit(main(0, 0)) }
}
