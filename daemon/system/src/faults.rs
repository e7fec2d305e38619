//! Hooks for the crash tests. A release build has none of them.

use nix::sys::signal::{Signal, raise};
use std::{
    env,
    ffi::OsString,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

/// Dies as by `kill -9` at the point whose number is in `CWCTL_TEST_CRASH_AT`. There is one on each
/// side of every write, sync and rename that recovery relies on. It leaves the file that is named in
/// `CWCTL_TEST_CRASH_MARK`, since a run can end well though its keeper died.
pub fn crash_point() {
    static FATAL: LazyLock<Option<u64>> =
        LazyLock::new(|| env::var("CWCTL_TEST_CRASH_AT").ok()?.parse().ok());
    static PASSED: AtomicU64 = AtomicU64::new(0);
    if cfg!(debug_assertions) && *FATAL == Some(PASSED.fetch_add(1, Ordering::Relaxed) + 1) {
        env::var_os("CWCTL_TEST_CRASH_MARK").map(std::fs::File::create);
        let _ = raise(Signal::SIGKILL);
    }
}

/// Dies once the event whose type is in `CWCTL_TEST_CRASH_AFTER` is committed.
pub fn crash_after(event: &str) {
    if cfg!(debug_assertions)
        && env::var_os("CWCTL_TEST_CRASH_AFTER").is_some_and(|wanted| wanted == event)
    {
        let _ = raise(Signal::SIGKILL);
    }
}

/// The daemon's `CWCTL_TEST_KEEPER_NAME` becomes `NAME` in its keepers, which else get nothing.
pub fn keeper_variables() -> impl Iterator<Item = (String, OsString)> {
    let variables = cfg!(debug_assertions).then(env::vars_os).into_iter().flatten();
    variables.filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix("CWCTL_TEST_KEEPER_")?.to_owned(), value))
    })
}

/// With `CWCTL_TEST_NO_SANDBOX`, the system seems to have no sandbox. With the value `mounts` it
/// seems to lack only those, as where namespaces are allowed to the agents' own sandboxes alone.
pub fn lacks_sandbox(is_by_mounts: bool) -> bool {
    sandbox_variables().any(|(_, value)| value != "mounts" || is_by_mounts)
}

pub fn sandbox_variables() -> impl Iterator<Item = (OsString, OsString)> {
    let variables = cfg!(debug_assertions).then(env::vars_os).into_iter().flatten();
    variables.filter(|(name, _)| name == "CWCTL_TEST_NO_SANDBOX")
}
