//! Changes a checkout's files all together, or not at all.
//!
//! Every new file is first written in full beside the checkout's own, so a full disk or a failing
//! filter stops the update before it has touched anything. Each then takes its place by one rename.
//! If the process dies among the renames, every file is whole, as it was or as it is to be.

use super::{
    Git, path_list, path_of, records,
    trees::{Difference, Paths},
};
use cwctl_protocol::{Error, ObjectId, Result};
use cwctl_system::{faults::crash_point, files};
use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

const SUBMODULE: &str = "160000";

pub struct Update<'a> {
    top: &'a Path,
    staging: PathBuf,
    /// Deletions first, since a file may take the place of a folder.
    changes: Vec<Difference>,
}

impl<'a> Update<'a> {
    /// `tree` is what `changes` lead to. The files `with_crlf` get those line endings.
    pub fn stage(
        git: &'a Git,
        mut changes: Vec<Difference>,
        tree: &ObjectId,
        with_crlf: &Paths,
    ) -> Result<Self> {
        changes.sort_by_key(|change| !change.is_gone);
        let repo = &git.repo;
        // A rename works only within one file system.
        let place = if repo.git_dir.starts_with(&repo.top) { &repo.git_dir } else { &repo.top };
        let this = Self { top: &repo.top, staging: place.join(".cwctl-update"), changes };
        files::remove_all(&this.staging)?;
        let made = fs::create_dir_all(this.staging.join("old"))
            .and_then(|()| fs::write(this.staging.join(".gitignore"), "*\n"));
        made.map_err(|cause| Error::io("write in", &this.staging, &cause))?;
        let mut git = git.clone();
        if this.changes.iter().any(|change| change.path.ends_with(".gitattributes")) {
            git = git.with_variable("GIT_ATTR_SOURCE", tree.as_str());
        }
        git.in_own_index(None, |own| {
            let lines: Vec<u8> = this.changes.iter().flat_map(Difference::index_line).collect();
            own.call("update-index -z --index-info").input(lines).run()?;
            let mut prefix = OsString::from("--prefix=");
            prefix.push(this.staging.join("new/"));
            own.call("checkout-index --all").arg(&prefix).run()?;
            let written =
                this.changes.iter().filter(|change| !change.is_gone).map(|change| &change.path);
            let with_crlf = path_list(written.filter(|&path| with_crlf.contains(path)));
            if with_crlf.is_empty() {
                return Ok(());
            }
            let again = own.call("-c core.autocrlf=true checkout-index --force -z");
            again.arg(prefix).arg("--stdin").input(with_crlf).run()
        })?;
        Ok(this)
    }

    /// Puts the files in place, and then does `last`. If either fails, the files are put back.
    pub fn apply(self, last: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut begun = 0;
        let placed = self.changes.iter().try_for_each(|change| {
            begun += 1;
            crash_point();
            self.place(change, &self.backup(begun - 1))
                .map_err(|cause| Error::io("write", &self.top.join(&change.path), &cause))
        });
        placed.and_then(|()| last()).inspect_err(|_| {
            for (number, change) in self.changes[..begun].iter().enumerate().rev() {
                // A file that cannot be put back is whole, and a repeat finds it right.
                let _ = self.put_back(change, &self.backup(number));
            }
        })
    }

    fn backup(&self, number: usize) -> PathBuf {
        self.staging.join("old").join(number.to_string())
    }

    fn staged(&self, change: &Difference) -> PathBuf {
        self.staging.join("new").join(&change.path)
    }

    fn place(&self, change: &Difference, backup: &Path) -> io::Result<()> {
        let path = self.top.join(&change.path);
        let is_folder = path.symlink_metadata().ok().map(|found| found.is_dir());
        match is_folder {
            // A submodule's files are never touched.
            Some(true) if change.mode == SUBMODULE => return Ok(()),
            Some(true) if change.is_gone => drop(fs::remove_dir(&path)),
            Some(true) => remove_empty_folders(&path)?,
            Some(false) if change.is_gone || change.mode == SUBMODULE => fs::rename(&path, backup)?,
            Some(false) => fs::hard_link(&path, backup).or_else(|_| fs::rename(&path, backup))?,
            None => {}
        }
        if change.is_gone {
            self.remove_emptied_parents(&change.path);
            return Ok(());
        }
        fs::create_dir_all(path.parent().unwrap_or(self.top))?;
        fs::rename(self.staged(change), path)
    }

    fn put_back(&self, change: &Difference, backup: &Path) -> io::Result<()> {
        let path = self.top.join(&change.path);
        let was_placed = !change.is_gone && self.staged(change).symlink_metadata().is_err();
        if backup.symlink_metadata().is_ok() {
            let _ = fs::remove_dir(&path);
            fs::create_dir_all(path.parent().unwrap_or(self.top))?;
            return fs::rename(backup, path);
        }
        if was_placed {
            fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?;
            self.remove_emptied_parents(&change.path);
        }
        Ok(())
    }

    fn remove_emptied_parents(&self, path: &Path) {
        let mut parents = path.ancestors().skip(1).filter(|parent| *parent != "");
        parents.all(|parent| fs::remove_dir(self.top.join(parent)).is_ok());
    }
}

impl Drop for Update<'_> {
    fn drop(&mut self) {
        let _ = files::remove_all(&self.staging);
    }
}

/// Fails if there is a file at any depth.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

/// The paths whose file is there, and is not what its line for `update-index --index-info` says.
pub fn differing_files(git: &Git, lines: Vec<u8>) -> Result<Paths> {
    if lines.is_empty() {
        return Ok(Paths::new());
    }
    let listed = git.in_own_index(None, |own| {
        own.call("update-index -z --index-info").input(lines).run()?;
        own.call("ls-files -z --modified").bytes()
    })?;
    let paths = records(&listed).map(|path| path_of(path).to_owned());
    Ok(paths.filter(|path| git.repo.top.join(path).symlink_metadata().is_ok()).collect())
}
