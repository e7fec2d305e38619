//! A private repository for a checkout. It borrows the user's objects, and has copies of their refs
//! and config, so that nothing done in it reaches theirs.
//!
//! It lies inside the checkout's own Git folder, where `includeIf "gitdir:…"` still matches it.

use super::{
    Git, Repo,
    config::{Config, file_entry},
};
use cwctl_protocol::{Error, ObjectId, Result};
use cwctl_system::files;
use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
};

pub const FOLDER: &str = "cwctl-private";
/// git-crypt and transcrypt look for their keys in each checkout's own Git folder.
pub const FILTER_KEYS: [&str; 2] = ["git-crypt", "crypt"];
/// What Git reads from the folder that all checkouts share, besides objects, refs and config.
const SHARED_FILES: [&str; 3] = ["info/exclude", "info/attributes", "shallow"];
/// These describe the layout of the user's Git folder, which is not the private one's.
const LAYOUT_SETTINGS: [&str; 6] = [
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
];

/// A repository's refs at one moment.
#[derive(Clone, Default)]
pub struct Refs {
    pub tips: BTreeMap<String, ObjectId>,
    /// As `refs/remotes/origin/HEAD`, each with the ref that it names.
    symbolic: Vec<(String, String)>,
    /// None before the first commit.
    pub head: Option<ObjectId>,
    /// The full name. None on a detached HEAD.
    pub branch: Option<String>,
}

impl Refs {
    pub fn read(git: &Git) -> Result<Self> {
        let call = git.call("for-each-ref --format=%(objectname):%(refname):%(symref):%(HEAD)");
        let mut refs = Self::default();
        for line in call.text()?.lines() {
            let [id, name, target, mark] = line.split(':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let Some(id) = ObjectId::parse(id) else { continue };
            if mark == "*" {
                (refs.head, refs.branch) = (Some(id.clone()), Some(name.to_owned()));
            }
            match target {
                "" => drop(refs.tips.insert(name.to_owned(), id)),
                _ => refs.symbolic.push((name.to_owned(), target.to_owned())),
            }
        }
        if refs.head.is_none() {
            refs.head = git.commit_named("HEAD")?;
        }
        Ok(refs)
    }

    /// In the form of `packed-refs`.
    pub fn packed(&self) -> String {
        self.tips.iter().map(|(name, id)| format!("{id} {name}\n")).collect()
    }
}

pub struct PrivateRepo(pub PathBuf);

impl PrivateRepo {
    pub fn of(repo: &Repo) -> Self {
        Self(repo.git_dir.join(FOLDER))
    }

    /// Makes it anew, with no index and no stash.
    pub fn create(&self, repo: &Repo, refs: &Refs, config: &Config) -> Result<()> {
        self.remove()?;
        files::create_dirs(&self.0)?;
        let write = || {
            self.write(
                "objects/info/alternates",
                repo.common_dir.join("objects").as_os_str().as_bytes(),
            )?;
            fs::create_dir_all(self.0.join("refs/heads"))?;
            self.write("packed-refs", refs.packed())?;
            for (name, target) in &refs.symbolic {
                self.write(name, format!("ref: {target}\n"))?;
            }
            self.write("config", config_file(&repo.top, config))?;
            for name in SHARED_FILES {
                copy_if_there(&repo.common_dir.join(name), &self.0.join(name))?;
            }
            for name in FILTER_KEYS {
                copy_if_there(&repo.git_dir.join(name), &self.0.join(name))?;
            }
            // The repositories of submodules stay where their `.git` files lead.
            symlink("../modules", self.0.join("modules"))?;
            let head = match (&refs.branch, &refs.head) {
                (None, Some(commit)) => format!("{commit}\n"),
                (branch, _) => {
                    format!("ref: {}\n", branch.as_deref().unwrap_or("refs/heads/unborn"))
                }
            };
            self.write("HEAD", head)
        };
        write().map_err(|cause| Error::io("write in", &self.0, &cause))
    }

    /// Whether its refs are still `packed`, and its HEAD is on `branch`. Git writes each new tip to a file of its own.
    pub fn has_only(&self, packed: &str, branch: &str) -> bool {
        let holds = |name: &str, content: &str| {
            fs::read(self.0.join(name)).is_ok_and(|found| found == content.as_bytes())
        };
        let is_symbolic =
            |file: &PathBuf| fs::read(file).is_ok_and(|found| found.starts_with(b"ref: "));
        holds("packed-refs", packed)
            && holds("HEAD", &format!("ref: {branch}\n"))
            && packed.contains(&format!(" {branch}\n"))
            && !self.0.join(branch).exists()
            && !self.0.join("reftable").exists()
            && files::files_below(&self.0.join("refs")).iter().all(is_symbolic)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        fs::write(path, content)
    }

    /// `git`, on this repository in place of the user's.
    pub fn open(&self, git: &Git) -> Git {
        let (top, git_dir) = (git.repo.top.clone(), self.0.clone());
        git.without_store().at(Repo { top, common_dir: git_dir.clone(), git_dir })
    }

    /// Moves its objects into the user's repository, as Git does with those of a push. None of
    /// theirs is replaced.
    pub fn hand_over_objects(&self, repo: &Repo) -> Result<()> {
        for store in ["objects", "lfs/objects"] {
            move_objects(&self.0.join(store), &repo.common_dir.join(store))
                .map_err(|cause| Error::io("write in", &repo.common_dir, &cause))?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        files::remove_all(&self.0)
    }
}

fn config_file(top: &Path, config: &Config) -> String {
    let is_include = |key: &str| key.starts_with("include.") || key.starts_with("includeif.");
    let copied = config.0.iter().filter(|entry| {
        entry.is_local && !is_include(&entry.key) && !LAYOUT_SETTINGS.contains(&&*entry.key)
    });
    let copied: Vec<_> = copied.map(|entry| (&*entry.key, entry.value.as_deref())).collect();
    let has_extension = copied.iter().any(|(key, _)| key.starts_with("extensions."));
    let top = top.to_string_lossy();
    let own = [
        ("core.repositoryformatversion", if has_extension { "1" } else { "0" }),
        ("core.bare", "false"),
        ("core.worktree", &*top),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
    ];
    let own = own.iter().map(|&(key, value)| (key, Some(value)));
    copied.into_iter().chain(own).map(|(key, value)| file_entry(key, value)).collect()
}

/// Copies a file or a folder. A link still leads where it did. A file keeps its time, by which Git
/// knows which entries of an index to doubt.
pub fn copy_if_there(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(found) = from.symlink_metadata() else { return Ok(()) };
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if found.is_symlink() {
        from.canonicalize().map_or(Ok(()), |target| symlink(target, to))
    } else if found.is_dir() {
        fs::create_dir_all(to)?;
        fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            let is_sample =
                Path::new(&name).extension().is_some_and(|extension| extension == "sample");
            if is_sample { Ok(()) } else { copy_if_there(&from.join(&name), &to.join(&name)) }
        })
    } else if found.is_file() {
        fs::copy(from, to)?;
        fs::File::open(to)?.set_modified(found.modified()?)
    } else {
        Ok(())
    }
}

fn move_objects(from: &Path, to: &Path) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(from).into_iter().flatten().flatten().collect();
    // Git finds a pack by its index, so that comes last.
    entries
        .sort_by_key(|entry| entry.path().extension().is_some_and(|extension| extension == "idx"));
    for entry in entries {
        let (name, dest) = (entry.file_name(), to.join(entry.file_name()));
        let name = name.to_string_lossy();
        let is_hex = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_pack =
            name.starts_with("pack-") && !name.ends_with(".bitmap") && !name.ends_with(".keep");
        if entry.file_type()?.is_dir() && (is_hex || name == "pack") {
            move_objects(&entry.path(), &dest)?;
        } else if entry.file_type()?.is_file() && (is_hex || is_pack) && !dest.exists() {
            fs::create_dir_all(to)?;
            fs::rename(entry.path(), dest)?;
        }
    }
    Ok(())
}
