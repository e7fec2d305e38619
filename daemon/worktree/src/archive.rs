//! Saves a worktree whole, and brings it back.
//!
//! Its files and its Git folder go into a tar file. A ref keeps the objects that they name from
//! being collected.

use super::{Stage, Worktree};
use cwctl_git::{Git, Repo, fingerprint::Fingerprints, trees};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, RunId};
use cwctl_system::{files, root::Root};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

/// The folders of the archive.
const FILES: &str = "files";
const GIT: &str = "git";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    /// None if the branch had been deleted.
    tip: Option<ObjectId>,
    /// Spare files that were still as they had been made. Unpacked, they get new fingerprints.
    spare: Vec<String>,
    has_files: bool,
}

pub fn file(root: &Root, id: &RunId) -> PathBuf {
    root.worktree_state(id).join("archive.tar.gz")
}

fn archive_ref(worktree: &Worktree) -> String {
    format!("refs/cwctl/archive/{}", worktree.record.info.id)
}

/// Saves it and removes it.
pub fn archive(worktree: &mut Worktree) -> Result<()> {
    if matches!(worktree.record.stage, Stage::Ready | Stage::Bootstrapping) {
        let has_files = worktree.record.info.path.exists();
        // A worktree that Git cannot read is the one most in need of saving.
        let unseen = crate::loss::unseen(worktree).unwrap_or_default();
        let is_spare =
            |(path, print): &(&String, _)| worktree.record.spare.get(*path) == Some(*print);
        let spare = unseen.iter().filter(is_spare).map(|(path, _)| path.clone()).collect();
        // The file comes first and goes last, so that it leads to a ref that a crash has left.
        pack(worktree)?;
        pin_objects(worktree)?;
        let tip = worktree.shared.branch_tip(&worktree.record.info.branch)?;
        worktree.record.archive = Some(Saved { tip, spare, has_files });
    }
    crate::remove::remove(worktree)
}

fn pin_objects(worktree: &Worktree) -> Result<()> {
    let git = trees::with_stand_in_identity(worktree.shared.clone());
    let base = &worktree.record.info.base_revision;
    let mut tips = crate::loss::tips(worktree)?;
    tips.extend(Some(base.clone()).filter(|base| !tips.contains(base)));
    let staged = worktree.git().and_then(|git| staged_objects(&git.without_store()));
    let tree = staged.or_else(|_| git.tree_of(Some(base)))?;
    let message = format!("Archive of {}", worktree.record.info.branch);
    let pin = trees::commit(&git, &tree, &tips.iter().collect::<Vec<_>>(), &message)?;
    git.call("update-ref").arg(archive_ref(worktree)).arg(pin).run()
}

fn pack(worktree: &Worktree) -> Result<()> {
    let dest = file(&worktree.root, &worktree.record.info.id);
    let write = || {
        let file = files::private().write(true).create(true).truncate(true).open(&dest)?;
        let mut tar = tar::Builder::new(GzEncoder::new(BufWriter::new(file), Compression::fast()));
        tar.follow_symlinks(false);
        append(&mut tar, FILES, &worktree.record.info.path, &[".git"])?;
        if let Some(git_dir) = &worktree.record.git_dir {
            append(&mut tar, GIT, git_dir, &["gitdir", "commondir"])?;
        }
        files::sync_file(&tar.into_inner()?.finish()?.into_inner()?)?;
        files::sync_parent(&dest)
    };
    write().map_err(|cause| {
        let _ = fs::remove_file(&dest);
        Error::io("archive", &worktree.record.info.path, &cause)
    })
}

pub fn restore(worktree: &mut Worktree) -> Result<()> {
    let Some(saved) = worktree.record.archive.clone() else {
        let problem =
            format!("the worktree {} has no archive", worktree.record.info.path.display());
        let hint = "Only `cwctl worktree remove --archive` makes one.";
        return Err(Error::new(ErrorKind::WrongState, problem, hint));
    };
    // What an earlier try left, or a removal that was cut off.
    crate::remove::remove(worktree)?;
    crate::create::require_free_path(worktree)?;
    let (base, branch) = (worktree.record.info.base_revision.clone(), worktree.branch_ref());
    crate::create::add(worktree, saved.tip.as_ref().unwrap_or(&base))?;
    let git = worktree.git()?.without_store();
    let dest = file(&worktree.root, &worktree.record.info.id);
    unpack(&dest, &git.repo).map_err(|cause| Error::io("unpack", &dest, &cause))?;
    // Another branch may have taken its name meanwhile.
    if branch != worktree.branch_ref()
        && git.call("symbolic-ref -q HEAD").answer()?.1.trim_ascii_end() == branch.as_bytes()
    {
        git.call("symbolic-ref HEAD").arg(worktree.branch_ref()).run()?;
    }
    if !saved.has_files {
        git.call("checkout-index --all --force").run()?;
    }
    let unseen = crate::loss::unseen(worktree).unwrap_or_default().into_iter();
    worktree.record.spare =
        unseen.filter(|(path, _)| saved.spare.contains(path)).collect::<Fingerprints>();
    // The archive is about to go, so the files must be on the disk.
    sync_all(&git.repo.top)
        .and(sync_all(&git.repo.git_dir))
        .map_err(|cause| Error::io("write", &git.repo.top, &cause))?;
    worktree.record.stage =
        if worktree.baseline().is_ok() { Stage::Ready } else { Stage::Bootstrapping };
    drop_archive(worktree)
}

pub fn drop_archive(worktree: &mut Worktree) -> Result<()> {
    worktree.record.archive = None;
    worktree.save()?;
    let _ = worktree.shared.call("update-ref -d").arg(archive_ref(worktree)).run();
    files::remove_all(&file(&worktree.root, &worktree.record.info.id))
}

/// A tree of every blob in the index, even in the middle of a merge.
fn staged_objects(git: &Git) -> Result<ObjectId> {
    let index =
        git.call("ls-files --format=%(objectmode)%x20%(objectname)%x09%(objectname)").text()?;
    let blobs = index.lines().filter(|entry| !entry.starts_with("160000"));
    let lines: String = blobs.map(|entry| format!("{entry}\n")).collect();
    git.in_own_index(None, |own| {
        own.call("update-index --index-info").input(lines).run()?;
        own.call("write-tree --missing-ok").id()
    })
}

/// Leaves out `skipped` at the top, what is neither file, folder nor link, and tagged caches.
fn append(
    tar: &mut tar::Builder<impl Write>,
    name: &str,
    folder: &Path,
    skipped: &[&str],
) -> io::Result<()> {
    let mut pending = Vec::from_iter(folder.exists().then(PathBuf::new));
    while let Some(relative) = pending.pop() {
        for entry in fs::read_dir(folder.join(&relative))? {
            let entry = entry?;
            let (path, kind) = (relative.join(entry.file_name()), entry.file_type()?);
            let is_storable = kind.is_dir() || kind.is_file() || kind.is_symlink();
            if is_storable
                && !skipped.iter().any(|left_out| path == **left_out)
                && !is_tagged_cache(&entry.path())
            {
                tar.append_path_with_name(entry.path(), Path::new(name).join(&path))?;
                pending.extend(kind.is_dir().then_some(path));
            }
        }
    }
    Ok(())
}

/// By the Cache Directory Tagging Specification, with a `.gitignore` or Cargo's stamp as a sign
/// that it is no fixture of the project's.
fn is_tagged_cache(folder: &Path) -> bool {
    let is_generated =
        || [".gitignore", ".rustc_info.json"].iter().any(|name| folder.join(name).exists());
    !folder.is_symlink() && folder.join("CACHEDIR.TAG").is_file() && is_generated()
}

fn unpack(archive: &Path, repo: &Repo) -> io::Result<()> {
    let mut tar = tar::Archive::new(GzDecoder::new(File::open(archive)?));
    let mut folders = Vec::new();
    for entry in tar.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let dest = match (name.strip_prefix(FILES), name.strip_prefix(GIT)) {
            (Ok(path), _) => repo.top.join(path),
            (_, Ok(path)) => repo.git_dir.join(path),
            _ => continue,
        };
        if entry.header().entry_type().is_dir() {
            fs::create_dir_all(&dest)?;
            folders.push((dest, entry.header().mode()?));
        } else {
            entry.unpack(dest)?;
        }
    }
    // Last, since a folder may be read-only.
    folders.into_iter().rev().try_for_each(|(folder, mode)| {
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(mode & 0o7777))
    })
}

#[cfg(target_os = "linux")]
fn sync_all(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_all(_: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}
