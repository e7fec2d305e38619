//! Names, makes and deletes branches.

use super::Git;
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, text::printable_line};
use std::path::Path;

pub fn all(git: &Git) -> Result<String> {
    git.call("for-each-ref --format=%(refname:lstrip=2) refs/heads").text()
}

/// A ref is a file, so `a` and `a/b` exclude each other, on some systems in any case.
pub fn clash(one: &str, other: &str) -> bool {
    let (one, other) = (one.to_lowercase(), other.to_lowercase());
    Path::new(&one).starts_with(&other) || Path::new(&other).starts_with(&one)
}

/// Refuses a name that Git would, one that it would take for something else, and one that is taken.
pub fn require_new(git: &Git, name: &str) -> Result<()> {
    let is_plain = !name.starts_with('-')
        && !name.starts_with("refs/")
        && !["HEAD", "@"].contains(&name)
        && printable_line(name) == name;
    if !is_plain || !git.call("check-ref-format").arg(format!("refs/heads/{name}")).answer()?.0 {
        let hint = "Use letters, digits, `-`, `_` and `/`, as in feature/login.";
        return Err(Error::invalid(format!("`{name}` cannot be a branch's name"), hint));
    }
    let branches = all(git)?;
    let Some(taken) = branches.lines().find(|line| clash(line, name)) else { return Ok(()) };
    let problem = match taken == name {
        true => format!("the branch `{name}` exists already"),
        false => format!("the branch `{taken}` is in the way of `{name}`"),
    };
    Err(Error::new(ErrorKind::Exists, problem, "Name a new one, or delete that one."))
}

/// Unlike `git branch`, this never writes to the config, whose lock another may hold.
pub fn create(git: &Git, name: &str, tip: &ObjectId) -> Result<()> {
    git.call("update-ref -m")
        .arg("cwctl: create")
        .arg(format!("refs/heads/{name}"))
        .arg(tip)
        .arg("")
        .run()
}

/// One that is checked out, or no longer at `tip`, stays.
pub fn delete(git: &Git, name: &str, tip: &ObjectId) -> Result<()> {
    if git.checkout_of(name)?.is_some() {
        return Ok(());
    }
    git.call("update-ref -d").arg(format!("refs/heads/{name}")).arg(tip).run()
}
