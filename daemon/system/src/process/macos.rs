//! The process table on macOS: libproc, sysctl and kqueue.
#![allow(unsafe_code)]

use super::{Entry, readiness};
use cwctl_protocol::{Environment, status::Process};
use nix::{
    libc,
    sys::{
        event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue},
        signal::Signal,
    },
    unistd::Pid,
};
use std::{
    ffi::OsString,
    io, mem,
    os::{fd::AsFd, unix::ffi::OsStringExt},
    path::PathBuf,
    ptr,
};
use tokio::io::Interest;

/// There is no subreaper: orphans go to launchd, and are found by their marker.
pub const ADOPTS_ORPHANS: bool = false;

pub fn become_keeper() -> io::Result<()> {
    Ok(())
}

pub fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn boot_id() -> String {
    let mut id = [0u8; 64];
    let mut length = id.len();
    // SAFETY: the name ends in NUL, and `length` is the size of the buffer.
    unsafe {
        let name = c"kern.bootsessionuuid".as_ptr();
        libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0);
    }
    String::from_utf8_lossy(&id).trim_end_matches('\0').to_owned()
}

pub fn pids() -> Vec<i32> {
    // SAFETY: a null buffer only asks for the count.
    let expected = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    let mut pids = vec![0i32; expected.max(0) as usize + 256];
    // SAFETY: the size given is the buffer's, in bytes.
    let found =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(found.max(0) as usize);
    pids
}

pub fn lookup(pid: i32) -> Option<Entry> {
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the struct is plain integers, and the size given is its own.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        (libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size), info)
    };
    let name: Vec<u8> = info.pbi_comm.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
    (written == size).then(|| Entry {
        pid,
        parent: info.pbi_ppid as i32,
        name: String::from_utf8_lossy(&name).into_owned(),
        start_time: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        is_zombie: info.pbi_status == libc::SZOMB,
    })
}

/// Those of the variables that a process started with whose `NAME=value` is wanted.
pub fn variables(pid: i32, is_wanted: fn(&&[u8]) -> bool) -> Option<Environment> {
    const ARG_MAX: usize = 1 << 20;
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let (mut block, mut length) = (vec![0u8; ARG_MAX], ARG_MAX);
    // SAFETY: the name has three parts, and `length` is the size of the buffer.
    let failed = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            block.as_mut_ptr().cast(),
            &mut length,
            ptr::null_mut(),
            0,
        )
    };
    // The block is the argument count, the program's path, padding, the arguments, the variables.
    let (count, strings) = block.get(..length).filter(|_| failed == 0)?.split_first_chunk::<4>()?;
    let strings = strings.split(|&byte| byte == 0).skip(1).skip_while(|text| text.is_empty());
    let variables = strings.skip(u32::from_ne_bytes(*count) as usize);
    Some(super::parse_environment(
        variables
            .skip_while(|text| text.is_empty())
            .take_while(|text| !text.is_empty())
            .filter(is_wanted),
    ))
}

/// One process cannot read another's.
pub fn umask(_pid: i32) -> Option<u16> {
    None
}

/// Whether the signal was sent.
pub fn signal(process: &Process, signal: Signal) -> bool {
    super::find(process).is_some()
        && nix::sys::signal::kill(Pid::from_raw(process.pid), signal).is_ok()
}

/// Completes when the process has exited. An error means that it lives but cannot be watched.
pub async fn exited(process: &Process) -> io::Result<()> {
    let queue = Kqueue::new()?;
    let (filter, wanted) = (EventFilter::EVFILT_PROC, FilterFlag::NOTE_EXIT);
    let exit = KEvent::new(process.pid as usize, filter, EvFlags::EV_ADD, wanted, 0, 0);
    let registered = queue.kevent(&[exit], &mut [], None);
    if super::find(process).is_none_or(|entry| entry.is_zombie) {
        return Ok(());
    }
    registered?;
    let queue = queue.as_fd().try_clone_to_owned()?;
    readiness::watch(queue, Interest::READABLE)?.readable().await.map(drop)
}

/// May return early.
pub async fn sleep_until(time: jiff::Timestamp) {
    super::doze_towards(time).await;
}

pub fn working_directory(pid: i32) -> Option<PathBuf> {
    let size = size_of::<libc::proc_vnodepathinfo>() as i32;
    // SAFETY: the struct is plain integers, and the size given is its own.
    let (written, info) = unsafe {
        let mut info: libc::proc_vnodepathinfo = mem::zeroed();
        let wanted = libc::PROC_PIDVNODEPATHINFO;
        (libc::proc_pidinfo(pid, wanted, 0, (&raw mut info).cast(), size), info)
    };
    let path = info.pvi_cdir.vip_path.iter().flatten().map(|&c| c as u8).take_while(|&c| c != 0);
    (written == size).then(|| OsString::from_vec(path.collect()).into())
}
