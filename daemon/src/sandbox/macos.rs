//! The system's sandbox, through `sandbox-exec`.

use super::Policy;
use std::ffi::OsString;

pub const NAME: &str = "sandbox-exec";

/// Returns the command line for this process to become. Paths go in as parameters, never as text
/// of the profile. Of the rules that match, the last decides.
pub fn confine(policy: &Policy, words: Vec<OsString>) -> Result<Vec<OsString>, String> {
    let mut profile = r#"(version 1) (allow default) (deny file-write*)
        (allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))"#
        .to_owned();
    let mut line: Vec<OsString> = vec!["/usr/bin/sandbox-exec".into()];
    let writable = policy.writable.iter().map(|path| ("allow file-write*", "subpath", &**path));
    let protected = policy.protected.iter().flat_map(|path| {
        let folder = path.parent().map(|folder| ("deny file-write-unlink", "literal", folder));
        folder.into_iter().chain([("deny file-write*", "subpath", &**path)])
    });
    for (number, (rule, filter, path)) in writable.chain(protected).enumerate() {
        profile += &format!("\n({rule} ({filter} (param \"PATH{number}\")))");
        let mut definition = OsString::from(format!("PATH{number}="));
        definition.push(path);
        line.extend(["-D".into(), definition]);
    }
    Ok([line, vec!["-p".into(), profile.into(), "--".into()], words].concat())
}
