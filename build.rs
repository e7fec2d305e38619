//! Links GCC's unwinder into a release build. Loading it as a shared library is a tenth of the time
//! of a short command.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let target = variable("TARGET");
    let is_native_gnu = target.ends_with("-linux-gnu") && target == variable("HOST");
    if is_native_gnu && variable("PROFILE") == "release" && has_static_unwinder() {
        println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    }
}

/// The compiler gives the bare name back if it has no such file.
fn has_static_unwinder() -> bool {
    let linker = env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into());
    let answer = Command::new(linker).arg("-print-file-name=libgcc_eh.a").output();
    answer.is_ok_and(|it| Path::new(String::from_utf8_lossy(&it.stdout).trim()).is_absolute())
}
