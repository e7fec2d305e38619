//! Gives memory back to the system while a process has nothing to do.
#![allow(unsafe_code)]

/// Frees the unused heap, and unmaps the pages of code. Those stay in the page cache, and the ones that are
/// needed again come back without a read from the disk.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn give_back() {
    use nix::libc;
    // SAFETY: it only releases memory that the allocator holds free.
    unsafe { libc::malloc_trim(0) };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let code = maps.lines().filter(|line| line.contains(" r-xp ") && line.contains('/'));
    let range_of = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        usize::from_str_radix(start, 16).ok().zip(usize::from_str_radix(end, 16).ok())
    };
    for (start, end) in code.filter_map(range_of) {
        // SAFETY: a file's code is never written to, so each page comes back as it was.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn give_back() {}
