//! Settles at submission what a worktree will be. The repository is only read.

use super::Record;
use cwctl_git::{
    Git, Repo, ignored,
    listing::Listing,
    path_list,
    snapshot::{Budget, Snapshot},
    some_paths,
    store::Store,
    trees,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, RunId, build,
    status::{Warning, WarningKind},
    text::count,
    worktree::Worktree as Info,
};
use cwctl_system::{
    files::{self, FORMAT_VERSION},
    input, process,
    root::Root,
};
use std::{
    fs,
    path::{Path, PathBuf},
};
use tempfile::TempDir;
use unicode_normalization::UnicodeNormalization;

const WITHOUT_ONE: &str = "or run in place with isolation `none`.";
const PARENT_IGNORED_FILES: usize = 1000;
const NAME_CHARACTERS: usize = 40;

pub struct Wish<'a> {
    pub cwd: &'a Path,
    pub base: Option<&'a str>,
    pub carry: bool,
    /// From the settings; relative to the top of the checkout.
    pub place: Option<&'a Path>,
}

/// A worktree that lacks only its run.
pub struct Reservation {
    record: Record,
    place: PathBuf,
    /// Where in it the worker starts.
    pub subfolder: PathBuf,
    /// Holds the carried files.
    store: Option<TempDir>,
    pub warnings: Vec<Warning>,
}

impl Reservation {
    pub fn new(root: &Root, wish: &Wish, env: &Environment) -> Result<Self> {
        let top = Repo::top_of(wish.cwd).ok_or_else(|| {
            let problem = format!("{} is not in a Git checkout", wish.cwd.display());
            Error::invalid(problem, format!("Name one with --cwd, {WITHOUT_ONE}"))
        })?;
        let git = Git::discover(top, env)?;
        super::include::read_list(top)?;
        let listing = Listing::with_ignored(&git)?;
        let (base_revision, base_branch) = pin_base(&git, &listing, wish.base)?;
        let place = match wish.place {
            Some(place) => input::settle("the worktrees' folder", &top.join(place))?,
            None => root.worktrees(),
        };
        let began_on_target = wish.base.is_none() || base_branch.is_some();
        let info = build!(Info {
            base_revision,
            parent: top.to_owned(),
            target_branch: base_branch.or(listing.branch.clone()),
            parent_status: listing.text(),
        });
        let private_files = listing
            .ignored
            .iter()
            .filter(|path| top.join(path).is_file() && !ignored::is_generated(top, path));
        let record = Record {
            parent_ignored: private_files.take(PARENT_IGNORED_FILES).map(ignored::name).collect(),
            format_version: FORMAT_VERSION,
            info,
            parent: git.repo.clone(),
            origin: wish.cwd.to_owned(),
            began_on_target,
            ..Record::default()
        };
        let subfolder = wish.cwd.strip_prefix(top).unwrap_or(Path::new("")).to_owned();
        let mut this = Self { record, place, subfolder, store: None, warnings: Vec::new() };
        if wish.carry {
            this.carry(root, &git, &listing)?;
        } else if !listing.entries.is_empty() {
            let message = format!(
                "{} in {} {} not carried over; --carry copies them in",
                count(listing.entries.len(), "uncommitted path", "uncommitted paths"),
                top.display(),
                if listing.entries.len() == 1 { "was" } else { "were" },
            );
            this.warnings.push(Warning::new(WarningKind::NotCarried, message));
        }
        Ok(this)
    }

    /// One that a handoff has settled, with the content of the files that it restores.
    pub fn handed(
        root: &Root,
        record: Record,
        files: &[(PathBuf, PathBuf)],
        env: &Environment,
    ) -> Result<Self> {
        let subfolder =
            record.origin.strip_prefix(&record.info.parent).unwrap_or(Path::new("")).to_owned();
        let mut this =
            Self { record, place: PathBuf::new(), subfolder, store: None, warnings: Vec::new() };
        if files.is_empty() {
            return Ok(this);
        }
        let store = this.store.insert(files::scratch_dir(&root.staging())?);
        let git =
            Store(store.path().to_owned()).open(&Git::new(this.record.parent.clone(), env)?)?;
        let mut lines = Vec::new();
        for (path, content) in files {
            let blob = git.call("hash-object -w --path").arg(path).arg("--").arg(content).id()?;
            let mode = if process::is_executable(content) { 100755 } else { 100644 };
            lines.extend(format!("{mode} {blob}\t").bytes().chain(path_list([path])));
        }
        let base = git.tree_of(Some(&this.record.info.base_revision))?;
        (this.record.carried_tree, this.record.info.carried) =
            (Some(trees::edit(&git, &base, lines)?), true);
        Ok(this)
    }

    /// For a handoff, which names it before there is a run.
    pub fn hand_over(mut self, name: &str, branch: String) -> Record {
        (self.record.info.path, self.record.info.branch) = (self.place.join(name), branch);
        Record { is_handed: true, ..self.record }
    }

    /// For a base that is to stand in for the tip of `branch`.
    pub fn aim_at(&mut self, branch: &str) {
        self.record.info.target_branch = Some(branch.to_owned());
    }

    pub fn planned(&self) -> &Record {
        &self.record
    }

    fn carry(&mut self, root: &Root, git: &Git, listing: &Listing) -> Result<()> {
        if listing.head.as_ref() != Some(&self.record.info.base_revision) {
            return Err(Error::invalid(
                "`carry` needs the worktree to start from HEAD, and `base` is another commit",
                "Leave one of the two out.",
            ));
        }
        if listing.entries.is_empty() {
            return Ok(());
        }
        let store = files::scratch_dir(&root.staging())?;
        let git = Store(store.path().to_owned()).open(git)?;
        let snapshot = Snapshot::of(&git, listing, Budget::WORK, None)?;
        if !snapshot.opaque.is_empty() {
            let left = some_paths(snapshot.opaque.keys());
            let message =
                format!("other repositories and huge files were not carried over: {left}");
            self.warnings.push(Warning::new(WarningKind::NotCarried, message));
        }
        (self.record.carried_tree, self.record.info.carried) = (Some(snapshot.tree), true);
        self.store = Some(store);
        Ok(())
    }

    /// Gives it its id, and with that its folder and its branch.
    pub fn name(&mut self, id: &RunId, task: &str) -> &Info {
        let stem = format!("{}{id}", slug(task));
        let is_free = |name: &String| self.place.join(name).symlink_metadata().is_err();
        let name = numbered(&stem).find(is_free).unwrap_or(stem.clone());
        let info = &mut self.record.info;
        (info.id, self.record.last_run) = (id.clone(), id.clone());
        if !self.record.is_handed {
            (info.path, info.branch) = (self.place.join(name), format!("cwctl/{stem}"));
        }
        self.record.info = self.record.describe();
        &self.record.info
    }

    pub fn record(self, root: &Root) -> Result<()> {
        let id = &self.record.info.id;
        if let Some(store) = &self.store {
            let dest = root.snapshots(id);
            let moved = fs::rename(store.path(), &dest).and_then(|()| files::sync_parent(&dest));
            moved.map_err(|cause| Error::io("create", &dest, &cause))?;
        }
        let folder = root.worktree_state(id);
        files::create_new_dir(&folder)?;
        self.record.save(root)?;
        files::sync_parent(&folder).map_err(|cause| Error::io("write", &folder, &cause))
    }
}

/// Takes back the reservation of a run that was never admitted.
pub fn cancel(root: &Root, id: &RunId) {
    let _ = files::remove_all(&root.worktree_state(id));
    let _ = files::remove_all(&root.snapshots(id));
}

/// The commit, and the local branch if `base` names one.
fn pin_base(
    git: &Git,
    listing: &Listing,
    base: Option<&str>,
) -> Result<(ObjectId, Option<String>)> {
    let top = git.repo.top.display();
    let Some(base) = base else {
        let problem = format!("{top} has no commit to make a worktree from");
        let unborn = || Error::invalid(problem, format!("Make one, {WITHOUT_ONE}"));
        return Ok((listing.head.clone().ok_or_else(unborn)?, None));
    };
    let branch = base.strip_prefix("refs/heads/").unwrap_or(base);
    if let Some(tip) = git.branch_tip(branch)? {
        return Ok((tip, Some(branch.to_owned())));
    }
    let commit = git.commit_named(base).ok().flatten().ok_or_else(|| {
        let problem = format!("`base` is `{base}`, which names no commit in {top}");
        Error::new(ErrorKind::NotFound, problem, "Name a branch, a tag or a commit.")
    })?;
    Ok((commit, None))
}

/// `name`, `name-2`, `name-3` and a few more.
pub(super) fn numbered(name: &str) -> impl Iterator<Item = String> {
    (1..=20)
        .map(move |number| if number == 1 { name.to_owned() } else { format!("{name}-{number}") })
}

/// Letters and digits, each run followed by a hyphen: safe in a ref, a path and a shell.
fn slug(task: &str) -> String {
    let unaccented =
        task.nfkd().filter(|&character| !unicode_normalization::char::is_combining_mark(character));
    let plain: String = unaccented.take(NAME_CHARACTERS).collect();
    let words = plain
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty());
    words.map(|word| format!("{word}-")).collect()
}

#[cfg(test)]
mod tests {
    use super::slug;

    #[test]
    fn any_task_name_makes_a_harmless_branch_name() {
        for (task, expected) in [
            ("T01", "T01-"),
            ("--force ../Café.lock @{u} $(rm)", "force-Cafe-lock-u-rm-"),
            ("日本語", ""),
            (&"x".repeat(200), &("x".repeat(40) + "-")),
        ] {
            assert_eq!(slug(task), expected);
        }
    }
}
