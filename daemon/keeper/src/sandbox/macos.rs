//! The system's sandbox, through `sandbox-exec`.

use super::{Means, Policy};
use std::{ffi::OsString, path::Path};

pub const GUARDS: [Means; 1] = [Means::DenyList];

pub fn name(_: Means) -> &'static str {
    "sandbox-exec"
}

/// Returns the command line for this process to become. Paths go in as parameters, never as text
/// of the profile. Of the rules that match, the last decides.
pub fn confine(policy: &Policy, words: Vec<OsString>) -> Result<Vec<OsString>, String> {
    let mut profile = "(version 1) (allow default)".to_owned();
    if policy.means == Means::AllowList {
        profile += r#" (deny file-write*)
            (allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))"#;
    }
    let mut line: Vec<OsString> = vec!["/usr/bin/sandbox-exec".into()];
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("PATH{}", line.len());
        profile += &format!("\n({rule} ({filter} (param \"{name}\")))");
        let mut definition = OsString::from(format!("{name}="));
        definition.push(path);
        line.extend(["-D".into(), definition]);
    };
    let rules = policy.rules();
    for &(path, is_writable) in &rules {
        add(if is_writable { "allow file-write*" } else { "deny file-write*" }, "subpath", path);
    }
    // The rules go by path, so a folder above a protected one must keep its name.
    for (path, _) in rules.iter().filter(|(_, is_writable)| !is_writable) {
        path.ancestors()
            .skip(1)
            .for_each(|folder| add("deny file-write-unlink", "literal", folder));
    }
    Ok([line, vec!["-p".into(), profile.into(), "--".into()], words].concat())
}
