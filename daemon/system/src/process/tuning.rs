//! What `renice`, `prlimit` and `taskset` can change in a running process, and its children inherit.

use rustix::process::{Resource, Rlimit, getpriority_process, getrlimit};

const LIMITS: [Resource; 7] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Nproc,
    Resource::Stack,
];

#[derive(PartialEq)]
pub struct Tuning {
    priority: Option<i32>,
    limits: [Rlimit; LIMITS.len()],
    /// Only the hard limit, since a keeper sets the soft one for each run.
    open_files: Option<u64>,
    #[cfg(target_os = "linux")]
    processors: Option<nix::sched::CpuSet>,
}

impl Tuning {
    pub fn of_this_process() -> Self {
        Self {
            priority: getpriority_process(None).ok(),
            limits: LIMITS.map(getrlimit),
            open_files: getrlimit(Resource::Nofile).maximum,
            #[cfg(target_os = "linux")]
            processors: nix::sched::sched_getaffinity(nix::unistd::Pid::this()).ok(),
        }
    }
}
