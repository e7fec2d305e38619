//! All the processes of one run.

use super::{Entry, marker::Marker, system};
use cwctl_protocol::{build, status::Exit};
use nix::libc;
use std::{collections::HashMap, io, os::unix::process::ExitStatusExt, process::ExitStatus};

/// The living processes that `belongs` picks, and all below them, less this process.
pub fn family(belongs: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let mut children: HashMap<i32, Vec<Entry>> = HashMap::new();
    let mut family = Vec::new();
    for entry in system::pids().into_iter().filter_map(system::lookup) {
        if belongs(&entry) {
            family.push(entry);
        } else {
            children.entry(entry.parent).or_default().push(entry);
        }
    }
    let mut next = 0;
    while let Some(Entry { pid, start_time, .. }) = family.get(next) {
        let (below, born) = (children.remove(pid).unwrap_or_default(), *start_time);
        family.extend(below.into_iter().filter(|child| child.start_time >= born));
        next += 1;
    }
    family.retain(|entry| !entry.is_zombie && entry.pid as u32 != std::process::id());
    family
}

/// The descendants of a keeper, as it sees them.
pub struct Tree {
    marker: Marker,
}

pub struct Reaped {
    /// How the awaited child ended, if it just did.
    pub exit: Option<Exit>,
    pub is_empty: bool,
}

impl Tree {
    /// Makes this process answerable for all that it starts from now on.
    pub fn adopt(marker: Marker) -> io::Result<Self> {
        system::become_keeper()?;
        Ok(Self { marker })
    }

    pub fn members(&self) -> Vec<Entry> {
        family(|entry| {
            entry.pid as u32 == std::process::id()
                || (!system::ADOPTS_ORPHANS && Marker::of(entry).as_ref() == Some(&self.marker))
        })
    }

    /// Collects every child that has exited.
    pub fn reap(&self, awaited: u32) -> Reaped {
        use rustix::process::{WaitOptions, wait};
        let mut exit = None;
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_nonzero().get() as u32 == awaited => {
                    let status = ExitStatus::from_raw(status.as_raw());
                    exit = Some(build!(Exit { code: status.code(), signal: status.signal() }));
                }
                Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
                Ok(None) => return Reaped { exit, is_empty: false },
                Err(cause) => {
                    let is_empty = cause.raw_os_error() == libc::ECHILD
                        && (system::ADOPTS_ORPHANS || self.members().is_empty());
                    return Reaped { exit, is_empty };
                }
            }
        }
    }
}
