//! Works out which files a worktree gets from the planning conversation. All of it blocks.
//!
//! The checkout's copy of a file may also hold someone's unrelated work, so the conversation's own
//! edits are played again on the base commit.

use cwctl_agents::{Driver, Edit};
use cwctl_git::{Git, Repo};
use cwctl_protocol::{Environment, ObjectId, Result, build, handoff::EditedFile, limits};
use cwctl_system::{input, process};
use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

const FILE_BYTES: u64 = 16 << 20;

pub struct Restored {
    pub file: EditedFile,
    /// None if the worktree is to have the base's.
    pub content: Option<String>,
    pub is_executable: bool,
}

pub fn from_history(
    agent: &dyn Driver,
    history: &Path,
    git: &Git,
    base: &ObjectId,
    env: &Environment,
) -> Result<Vec<Restored>> {
    let mut edited: BTreeMap<PathBuf, Vec<Edit>> = BTreeMap::new();
    agent.read_edits(history, env, &mut |path, edit| {
        let edits = edited.entry(input::settle("the file", &path).unwrap_or(path)).or_default();
        if matches!(edit, Edit::Write(_)) {
            edits.clear();
        }
        edits.push(edit);
    })?;
    let restore = |(at, (path, edits)): (usize, (&PathBuf, &Vec<Edit>))| {
        let inside = path
            .strip_prefix(&git.repo.top)
            .ok()
            .filter(|rest| is_in_checkout(path, rest, &git.repo.top));
        let (content, restored, note) = match inside {
            None => (None, false, Some("it is outside the checkout")),
            Some(_) if at >= limits::LIST_ITEMS => {
                (None, false, Some("the conversation edited too many files"))
            }
            Some(inside) => {
                let committed = git
                    .call("cat-file --filters")
                    .arg(format!("{base}:{}", inside.display()))
                    .bytes();
                choose(
                    committed.ok().and_then(|bytes| String::from_utf8(bytes).ok()),
                    present(path),
                    edits,
                )
            }
        };
        let file = build!(EditedFile {
            path: inside.unwrap_or(path).to_owned(),
            restored,
            note: note.map(Into::into)
        });
        Restored { file, content, is_executable: process::is_executable(path) }
    };
    Ok(edited.iter().enumerate().map(restore).collect())
}

/// And not in its Git folder, or in another repository within it.
fn is_in_checkout(path: &Path, inside: &Path, top: &Path) -> bool {
    Repo::top_of(path) == Some(top)
        && inside.iter().all(|part| part != ".." && !part.eq_ignore_ascii_case(".git"))
}

fn present(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    input::open("the file", path).ok()?.take(FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The content, whether the worktree will have the edits, and what to say of it.
fn choose(
    committed: Option<String>,
    present: Option<String>,
    edits: &[Edit],
) -> (Option<String>, bool, Option<&'static str>) {
    let Some(present) = present else {
        return (None, false, Some("it has been removed from the checkout since"));
    };
    if committed.as_ref() == Some(&present) {
        return (None, true, Some("the base commit has it as the checkout does"));
    }
    // The earlier of the edits may have been committed since.
    let mut replays = (0..edits.len())
        .filter_map(|from| edits[from..].iter().try_fold(committed.clone(), apply).flatten());
    match replays.next() {
        None => (
            None,
            false,
            Some(
                "its edits do not fit the base commit, and cannot be told from the other changes in it",
            ),
        ),
        Some(all) if all == present || replays.any(|replay| replay == present) => {
            (Some(present), true, None)
        }
        Some(all) => (
            Some(all),
            true,
            Some("only the conversation's edits; the checkout has other changes to it too"),
        ),
    }
}

/// None if the edit does not fit.
fn apply(text: Option<String>, edit: &Edit) -> Option<Option<String>> {
    let pairs = match edit {
        Edit::Write(content) => return Some(Some(content.clone())),
        Edit::Replace(pairs) => pairs,
        Edit::ReplaceAll(old, new) => {
            return text.filter(|text| text.contains(old)).map(|text| Some(text.replace(old, new)));
        }
        Edit::Patch(hunks) => {
            return diffy::apply(&text?, &diffy::Patch::from_str(hunks).ok()?).ok().map(Some);
        }
    };
    let mut text = text?;
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let in_kind = |text: &str| text.replace("\r\n", "\n").replace('\n', ending);
    let mut places = Vec::new();
    for (old, new) in pairs {
        let old = in_kind(old);
        let at = text.find(&old).filter(|&at| text.rfind(&old) == Some(at))?;
        places.push((at, at + old.len(), in_kind(new)));
    }
    places.sort();
    if places.windows(2).any(|pair| pair[0].1 > pair[1].0) {
        return None;
    }
    places.into_iter().rev().for_each(|(start, end, new)| text.replace_range(start..end, &new));
    Some(Some(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace(pairs: &[(&str, &str)]) -> Edit {
        Edit::Replace(pairs.iter().map(|&(old, new)| (old.into(), new.into())).collect())
    }

    #[test]
    fn only_the_conversations_own_edits_are_taken() {
        let edits = [replace(&[("b", "B"), ("a\n", "A\n")]), replace(&[("c", "C")])];
        for (committed, present, content, is_restored, has_note) in [
            ("a\nb\nc\nd", "A\nB\nC\nd", Some("A\nB\nC\nd"), true, false),
            ("a\r\nb\r\nc", "A\r\nB\r\nC", Some("A\r\nB\r\nC"), true, false),
            ("a\nb\nc\nd", "A\nB\nC\nmine", Some("A\nB\nC\nd"), true, true),
            ("A\nB\nc\nd", "A\nB\nC\nd", Some("A\nB\nC\nd"), true, false),
            ("A\nB\nC\nd", "A\nB\nC\nd", None, true, true),
            ("a\nb\nc c", "A\nB\nC", None, false, true),
        ] {
            let (found, restored, note) =
                choose(Some(committed.into()), Some(present.into()), &edits);
            assert_eq!(
                (found.as_deref(), restored, note.is_some()),
                (content, is_restored, has_note),
                "{committed:?} {present:?}"
            );
        }
    }
}
