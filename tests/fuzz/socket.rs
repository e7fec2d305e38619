#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cwctl_daemon::fuzzing::socket(bytes));
