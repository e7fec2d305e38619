//! What `git status` says, whatever the user's settings would have it leave out.

use super::{Git, path_of, records, trees};
use cwctl_protocol::{ObjectId, Result, Sha256, text::printable_line};
use cwctl_system::digest;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

const SHOWN_LINES: usize = 50;

pub struct Entry {
    pub path: PathBuf,
    /// Against HEAD and against the index, as in `git status --porcelain`.
    pub code: [u8; 2],
    /// The object that the index has for it, unless it is untracked or unmerged.
    pub staged: Option<ObjectId>,
    /// The mode that goes with `staged`.
    pub staged_mode: String,
    pub is_unmerged: bool,
    pub is_submodule: bool,
    /// A submodule with uncommitted changes of its own.
    pub is_dirty_inside: bool,
}

impl Entry {
    /// What is staged for it, as a line for `update-index -z --index-info`.
    pub fn staged_line(&self) -> Option<Vec<u8>> {
        let object = self.staged.as_ref().filter(|_| self.code[0] != b'.')?;
        Some(trees::index_line(&self.staged_mode, object.as_str(), &self.path))
    }
}

#[derive(Default)]
pub struct Listing {
    /// None before the first commit.
    pub head: Option<ObjectId>,
    /// None on a detached HEAD.
    pub branch: Option<String>,
    pub entries: Vec<Entry>,
    /// Of the entries, with what is staged for them.
    pub digest: Sha256,
    /// What is no part of the checkout: other worktrees, cwctl's folders, and if they were asked
    /// for, ignored files.
    pub others: Vec<PathBuf>,
    /// Those of them that Git ignores.
    pub ignored: Vec<PathBuf>,
    /// Git could not read a folder, and went on.
    pub has_gap: bool,
}

impl Listing {
    pub fn read(git: &Git) -> Result<Self> {
        Self::ask(git, "--ignored=no")
    }

    pub fn with_ignored(git: &Git) -> Result<Self> {
        Self::ask(git, "--ignored=matching")
    }

    fn ask(git: &Git, ignored: &str) -> Result<Self> {
        let status = git.call(
            "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames \
             --untracked-files=all --ignore-submodules=none",
        );
        let (finished, output) = status.arg(ignored).collect(0)?;
        let has_gap = finished.stderr.contains("could not open directory");
        let (mut listing, mut kept) = (Self { has_gap, ..Self::default() }, Vec::new());
        let mut foreign = Foreign { top: &git.repo.top, known: HashMap::new() };
        for record in records(&output) {
            let header = |name: &str| {
                Some(String::from_utf8_lossy(record.strip_prefix(name.as_bytes())?).into_owned())
            };
            if let Some(head) = header("# branch.oid ") {
                listing.head = ObjectId::parse(&head);
            } else if let Some(branch) = header("# branch.head ") {
                listing.branch = Some(branch).filter(|branch| branch != "(detached)");
            } else if let Some(entry) = parse(record) {
                if entry.code == *b"!!" || (entry.code == *b"??" && foreign.holds(&entry.path)) {
                    listing.ignored.extend((entry.code == *b"!!").then(|| entry.path.clone()));
                    listing.others.push(entry.path);
                } else {
                    kept.extend_from_slice(record);
                    listing.entries.push(entry);
                }
            }
        }
        Ok(Self { digest: digest::of(kept), ..listing })
    }

    /// The first lines of `git status --porcelain`.
    pub fn text(&self) -> String {
        let mut lines: Vec<_> = (self.entries.iter().take(SHOWN_LINES))
            .map(|Entry { code, path, .. }| {
                let code = String::from_utf8_lossy(code).replace('.', " ");
                format!("{code} {}", printable_line(&path.to_string_lossy()))
            })
            .collect();
        if self.entries.len() > SHOWN_LINES {
            lines.push(format!("… and {} more", self.entries.len() - SHOWN_LINES));
        }
        lines.join("\n")
    }
}

fn parse(record: &[u8]) -> Option<Entry> {
    let (kind, fields_before_path) = match record[0] {
        kind @ b'1' => (kind, 8),
        kind @ b'u' => (kind, 10),
        kind @ (b'?' | b'!') => (kind, 1),
        _ => return None,
    };
    let fields: Vec<_> = record.splitn(fields_before_path + 1, |&byte| byte == b' ').collect();
    let path = path_of(fields.get(fields_before_path)?).components().collect();
    let (code, submodule) = match fields[1..fields_before_path] {
        [&[staged, unstaged], submodule, ..] => ([staged, unstaged], submodule),
        _ => ([kind; 2], &b"N..."[..]),
    };
    let is_submodule = submodule.starts_with(b"S");
    let is_dirty_inside = is_submodule && !submodule.ends_with(b"..");
    let staged = (kind == b'1').then(|| ObjectId::parse(str::from_utf8(fields[7]).ok()?)).flatten();
    let staged_mode =
        if staged.is_some() { str::from_utf8(fields[4]).ok()? } else { "" }.to_owned();
    Some(Entry {
        path,
        code,
        staged,
        staged_mode,
        is_unmerged: kind == b'u',
        is_submodule,
        is_dirty_inside,
    })
}

/// Recognises the folders in a checkout that change on their own.
struct Foreign<'a> {
    top: &'a Path,
    known: HashMap<PathBuf, bool>,
}

impl Foreign<'_> {
    fn holds(&mut self, untracked: &Path) -> bool {
        let top = self.top;
        let is_worktree = super::Repo::at(&top.join(untracked)).is_ok_and(|repo| repo.is_linked());
        let mut folders = untracked.ancestors().skip(1).filter(|folder| *folder != "");
        is_worktree
            || folders.any(|folder| {
                *self.known.entry(folder.to_owned()).or_insert_with(|| is_cwctls(&top.join(folder)))
            })
    }
}

/// A run's folder, or a control root.
pub(super) fn is_cwctls(folder: &Path) -> bool {
    let has = |names: [&str; 2]| names.iter().all(|name| folder.join(name).exists());
    has(["supervisor.log", "request.json"]) || has(["daemon.lock", "journal"])
}
