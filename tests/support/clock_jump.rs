//! A library to preload. Once the file named by `JUMP_IF_EXISTS` is there, the clocks read as after
//! two years of sleep: all but the monotonic one have moved on.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_long, c_void};

const CLOCK_REALTIME: c_int = 0;
const CLOCK_BOOTTIME: c_int = 7;
const RTLD_NEXT: isize = -1;
const TWO_YEARS: c_long = 2 * 366 * 86_400;

type ClockGettime = unsafe extern "C" fn(c_int, *mut [c_long; 2]) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<ClockGettime>;
}

/// # Safety
/// `time` points to a `timespec`, as for the function that this replaces.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int {
    let has_slept =
        std::env::var_os("JUMP_IF_EXISTS").is_some_and(|it| std::path::Path::new(&it).exists());
    // SAFETY: the next symbol of this name is the C library's, and `time` is the caller's promise.
    unsafe {
        let Some(real) = dlsym(RTLD_NEXT as *mut c_void, c"clock_gettime".as_ptr()) else {
            return -1;
        };
        let result = real(clock, time);
        if result == 0 && has_slept && [CLOCK_REALTIME, CLOCK_BOOTTIME].contains(&clock) {
            (*time)[0] += TWO_YEARS;
        }
        result
    }
}
