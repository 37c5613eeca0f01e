//! The few symbols that Rust's MSVC target takes from Microsoft's start-up library, which may not be
//! redistributed. The layout of the TLS directory is from the PE format's specification.

#![no_std]
#![allow(non_upper_case_globals)]

#[repr(C)]
struct TlsDirectory {
    start: *const u8,
    end: *const u8,
    index: *const u32,
    callbacks: *const usize,
    zero_fill: u32,
    characteristics: u32,
}

// SAFETY: only the loader reads it.
unsafe impl Sync for TlsDirectory {}

// The linker sorts the sections of a group by what follows the `$`. It groups only those of equal
// permissions, so the bounds of the thread-locals are writable.
#[unsafe(link_section = ".tls")]
static mut TLS_START: u8 = 0;
#[unsafe(link_section = ".tls$ZZZ")]
static mut TLS_END: u8 = 0;
#[unsafe(link_section = ".CRT$XLA")]
static BEFORE_CALLBACKS: usize = 0;
#[used]
#[unsafe(link_section = ".CRT$XLZ")]
static AFTER_CALLBACKS: usize = 0;

#[unsafe(no_mangle)]
static mut _tls_index: u32 = 0;

#[unsafe(no_mangle)]
static _tls_used: TlsDirectory = TlsDirectory {
    start: &raw const TLS_START,
    end: &raw const TLS_END,
    index: &raw const _tls_index,
    callbacks: (&raw const BEFORE_CALLBACKS).wrapping_add(1),
    zero_fill: 0,
    characteristics: 0,
};

#[unsafe(no_mangle)]
static _fltused: i32 = 0;

/// A panic's type points to it, and nothing calls through it.
#[unsafe(export_name = "??_7type_info@@6B@")]
static TYPE_INFO_VTABLE: usize = 0;

#[unsafe(export_name = "_DllMainCRTStartup")]
extern "system" fn start_dll(_module: usize, _reason: u32, _: usize) -> i32 {
    1
}
