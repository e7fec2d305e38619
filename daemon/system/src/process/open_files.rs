//! The limit on open files. The daemon needs more than the usual 1,024, while programs that use
//! `select` break above it, so workers get the limit back as it was.

use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use std::sync::OnceLock;

static INHERITED: OnceLock<u64> = OnceLock::new();

pub fn raise_limit() {
    if let Ok((soft, _)) = getrlimit(RLIMIT_NOFILE) {
        let _ = INHERITED.set(soft);
        // macOS refuses more than OPEN_MAX, whatever its hard limit says.
        let _ = [65_536, 10_240].into_iter().filter(|&wanted| wanted > soft).any(set_limit);
    }
}

pub fn inherited_limit() -> Option<u64> {
    INHERITED.get().copied()
}

pub fn set_limit(soft: u64) -> bool {
    getrlimit(RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, soft.min(hard), hard))
        .is_ok()
}
