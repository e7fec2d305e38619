//! Landlock, and read-only mounts for what Landlock cannot take out of a writable folder.

use super::Policy;
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, path_beneath_rules,
};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::statvfs::{FsFlags, statvfs},
    unistd::{getegid, geteuid},
};
use std::{env, ffi::OsString, fs, io, path::Path};

pub const NAME: &str = "Landlock";
/// The first that also governs truncation.
const LEAST_ABI: ABI = ABI::V3;

/// Confines this process, and returns the command line for it to become.
pub fn confine(policy: &Policy, words: Vec<OsString>) -> Result<Vec<OsString>, String> {
    if !policy.protected.is_empty() {
        protect(policy).map_err(|cause| {
            format!(
                "this checkout holds its own Git config and hooks, and the mount namespace that would \
                 protect them was refused ({cause}); with isolation `worktree` none is needed"
            )
        })?;
    }
    match restrict(policy) {
        Ok(RulesetStatus::NotEnforced) | Err(_) => {
            Err("it needs Linux 6.2 or later, with `landlock` in the kernel's `lsm=` list"
                .to_owned())
        }
        Ok(_) => Ok(words),
    }
}

fn restrict(policy: &Policy) -> Result<RulesetStatus, RulesetError> {
    let writes = AccessFs::from_write(LEAST_ABI);
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let rules = rules.handle_access(writes)?.create()?;
    Ok(rules.add_rules(path_beneath_rules(&policy.writable, writes))?.restrict_self()?.ruleset)
}

/// Landlock then forbids any change to the mounts.
fn protect(policy: &Policy) -> io::Result<()> {
    let (user, group, cwd) = (geteuid(), getegid(), env::current_dir()?);
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    let change = |path: &Path, flags| mount(Some(path), path, None::<&str>, flags, None::<&str>);
    change(Path::new("/"), MsFlags::MS_REC | MsFlags::MS_SLAVE)?;
    for path in &policy.protected {
        // A mount point cannot be renamed, so its folder cannot be swapped for a copy.
        for path in path.parent().into_iter().chain([&**path]) {
            change(path, MsFlags::MS_BIND | MsFlags::MS_REC)?;
        }
        change(
            path,
            MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY | locked_flags(path)?,
        )?;
    }
    env::set_current_dir(cwd)
}

/// A user namespace may not drop these in a remount.
fn locked_flags(path: &Path) -> io::Result<MsFlags> {
    let present = statvfs(path)?.flags();
    let pairs = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    Ok(pairs
        .into_iter()
        .filter(|&(flag, _)| present.contains(flag))
        .map(|(_, flag)| flag)
        .collect())
}
