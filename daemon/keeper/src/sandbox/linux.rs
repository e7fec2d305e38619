//! Read-only mounts in a namespace of the program's own, and Landlock.

use super::{Means, Policy};
use cwctl_system::{paths::all_but, process::set_mount_read_only};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, path_beneath_rules,
};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    unistd::{getegid, geteuid},
};
use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

/// The best first. Mounts need a user namespace, which some systems forbid.
pub const GUARDS: [Means; 2] = [Means::Mounts, Means::DenyList];
/// The first that also governs truncation.
const LEAST_ABI: ABI = ABI::V3;

pub fn name(means: Means) -> &'static str {
    if means == Means::Mounts { "read-only mounts" } else { "Landlock" }
}

/// Confines this process, and returns the command line for it to become.
pub fn confine(policy: &Policy, words: Vec<OsString>) -> Result<Vec<OsString>, String> {
    match policy.means {
        Means::Mounts => with_own_mounts(|| mount_rules(policy))
            .map_err(|cause| format!("a mount namespace was refused ({cause})"))?,
        // Landlock can only allow, so it allows all that lies beside what is protected.
        Means::DenyList => {
            let protected: Vec<_> = policy.protected.iter().map(PathBuf::as_path).collect();
            restrict(&[all_but(Path::new("/"), &protected), policy.writable.clone()].concat())?;
        }
        Means::AllowList if policy.protected.is_empty() => restrict(&policy.writable)?,
        Means::AllowList => {
            with_own_mounts(|| protect_inside_writable(policy)).map_err(|cause| {
                format!(
                    "this checkout holds its own Git config and hooks, and the mount namespace that would \
                     protect them was refused ({cause}); with isolation `worktree` none is needed"
                )
            })?;
            restrict(&policy.writable)?;
        }
    }
    Ok(words)
}

/// Landlock also forbids any later change to the mounts.
fn restrict(writable: &[PathBuf]) -> Result<(), String> {
    let apply = || -> Result<RulesetStatus, RulesetError> {
        let writes = AccessFs::from_write(LEAST_ABI);
        let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let rules = rules.handle_access(writes)?.create()?;
        Ok(rules.add_rules(path_beneath_rules(writable, writes))?.restrict_self()?.ruleset)
    };
    match apply() {
        Ok(RulesetStatus::NotEnforced) | Err(_) => {
            Err("it needs Linux 6.2 or later, with `landlock` in the kernel's `lsm=` list".into())
        }
        Ok(_) => Ok(()),
    }
}

fn with_own_mounts(change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (user, group, cwd) = (geteuid(), getegid(), env::current_dir()?);
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)?;
    change()?;
    // The working directory is still the one under the new mounts.
    env::set_current_dir(cwd)
}

fn bind(path: &Path) -> io::Result<()> {
    Ok(mount(Some(path), path, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?)
}

fn mount_rules(policy: &Policy) -> io::Result<()> {
    let mut rules = policy.rules();
    if let Some((folder, layers)) = policy.overlaid.as_deref().zip(policy.layers.as_deref()) {
        if policy.writable.iter().any(|path| path.starts_with(folder)) {
            return Err(io::Error::other("an overlay would swallow writes that must last"));
        }
        overlay(folder, layers)?;
        rules.retain(|(path, _)| !path.starts_with(folder));
        rules.push((folder, true));
    }
    for (path, is_writable) in rules {
        bind(path)?;
        set_mount_read_only(path, !is_writable)?;
    }
    Ok(())
}

/// Each program gets a new layer, so that a check sees the checkout and not what the reader left.
fn overlay(folder: &Path, layers: &Path) -> io::Result<()> {
    let own = tempfile::tempdir_in(layers)?.keep();
    let open_new = |name| fs::create_dir(own.join(name)).and_then(|()| File::open(own.join(name)));
    let folders = [File::open(folder)?, open_new("upper")?, open_new("work")?];
    // A path could hold the commas and colons that separate the options.
    let [lower, upper, work] =
        folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    Ok(mount(Some("overlay"), folder, Some("overlay"), MsFlags::empty(), Some(&*options))?)
}

/// Landlock cannot take a path out of a folder that it allows.
fn protect_inside_writable(policy: &Policy) -> io::Result<()> {
    for path in &policy.protected {
        // A mount point cannot be renamed, so its folder cannot be swapped for a copy.
        path.parent().into_iter().chain([&**path]).try_for_each(bind)?;
        set_mount_read_only(path, true)?;
    }
    Ok(())
}
