//! Brings a worktree's copy on one machine in line with its copy on another.
//!
//! Between runs, the user's own machine has the work. Another machine is given it for one run, and
//! gives it back. The objects go separately, as a pack.

use super::{
    Conflicts, Worktree,
    bootstrap::write_files,
    lend::{SET_ASIDE, SetAside, keep_aside},
};
use cwctl_git::{
    Git, path_of, records,
    snapshot::{Budget, Snapshot},
    trees,
};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result};
use cwctl_system::{faults::crash_point, files};
use serde::{Deserialize, Serialize};
use std::fs;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Elsewhere {
    pub machine: String,
    /// What both copies had when the work last came back. None if it never did.
    pub shared: Option<GitState>,
    /// What only that copy holds, in words.
    pub only_there: Option<String>,
}

/// All that Git knows of a checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitState {
    head: ObjectId,
    is_detached: bool,
    merge_head: Option<ObjectId>,
    pub files: ObjectId,
    /// The index, or `files` while that has conflicts.
    staged: ObjectId,
    /// The index's entries for those conflicts, as `ls-files --stage` gives them.
    unmerged: Vec<Vec<u8>>,
    set_aside: SetAside,
}

/// A worktree's work, and what that is measured against.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub state: GitState,
    pub baseline: Snapshot,
    conflicts: Conflicts,
    base_revision: ObjectId,
    carried_tree: Option<ObjectId>,
}

impl GitState {
    fn unmerged_blobs(&self) -> impl Iterator<Item = ObjectId> {
        let files = self.unmerged.iter().filter(|entry| !entry.starts_with(b"160000"));
        files.filter_map(|entry| ObjectId::parse(String::from_utf8_lossy(entry).split(' ').nth(1)?))
    }

    /// Those that refs and the index name, and that the repository itself must therefore have.
    fn named_objects(&self) -> impl Iterator<Item = ObjectId> {
        let ids = [&self.head, &self.staged].into_iter().chain(&self.merge_head);
        ids.chain(self.set_aside.values()).cloned().chain(self.unmerged_blobs())
    }
}

impl Contents {
    /// Also returns the snapshot that it was read from.
    pub fn of(worktree: &Worktree) -> Result<(Self, Snapshot)> {
        let (git, baseline) = (worktree.git()?, worktree.baseline()?);
        let now = Snapshot::take(&git, Budget::WORK, Some(&baseline))?;
        let (staged, unmerged) = match now.unmerged.is_empty() {
            true => (git.without_store().call("write-tree --missing-ok").id()?, Vec::new()),
            false => (now.tree.clone(), git.call("ls-files -z --unmerged").bytes()?),
        };
        let mut set_aside = SetAside::new();
        for name in &worktree.record.set_aside {
            let tip = git.commit_named(&format!("{SET_ASIDE}{name}"))?;
            set_aside.extend(tip.map(|tip| (name.clone(), tip)));
        }
        let record = &worktree.record;
        let state = GitState {
            head: now.head.clone().unwrap_or(record.info.base_revision.clone()),
            is_detached: now.branch.is_none(),
            merge_head: now.merge_head.clone(),
            files: now.tree.clone(),
            staged,
            unmerged: records(&unmerged).map(<[u8]>::to_vec).collect(),
            set_aside,
        };
        let contents = Self {
            state,
            baseline,
            conflicts: record.conflicts.clone(),
            base_revision: record.info.base_revision.clone(),
            carried_tree: record.carried_tree.clone(),
        };
        Ok((contents, now))
    }

    pub fn objects(&self) -> Vec<ObjectId> {
        let own = [&self.state.files, &self.base_revision].into_iter();
        let own = own.chain(&self.conflicts.tree).chain(&self.carried_tree).cloned();
        own.chain(self.baseline.objects()).chain(self.state.named_objects()).collect()
    }

    /// Another machine wrote it, and its ids and names are about to be given to Git.
    pub fn require_well_formed(&self) -> Result<()> {
        require_ids(&self.objects())?;
        let is_odd = |name: &&String| name.contains(|letter: char| letter <= ' ');
        match self.state.set_aside.keys().find(is_odd) {
            Some(name) => Err(malformed(name)),
            None => Ok(()),
        }
    }

    /// Makes the worktree hold this, with `files` as its files. It is safe to repeat after a crash.
    pub fn put_into(&self, worktree: &mut Worktree, files: &ObjectId) -> Result<()> {
        let (git, own) = (worktree.git()?, worktree.baseline()?);
        for object in self.state.named_objects() {
            trees::publish(&git, &object, &self.base_revision)?;
        }
        write_files(&git, &Snapshot::take(&git, Budget::WORK, Some(&own))?.tree, files)?;
        crash_point();
        self.put_head_and_index(worktree, &git.without_store())?;
        keep_aside(worktree, &git.without_store(), self.state.set_aside.clone())?;

        // Each copy has ignored files of its own.
        let mut baseline = self.baseline.clone();
        baseline
            .ignored
            .get_or_insert_default()
            .before
            .extend(own.ignored.unwrap_or_default().before);
        baseline.branch = own.branch;
        worktree.set_baseline(&git, &baseline)?;
        let record = &mut worktree.record;
        record.conflicts = self.conflicts.clone();
        record.info.base_revision = self.base_revision.clone();
        record.carried_tree.clone_from(&self.carried_tree);
        worktree.save()
    }

    fn put_head_and_index(&self, worktree: &Worktree, git: &Git) -> Result<()> {
        let GitState { head, is_detached, merge_head, staged, unmerged, .. } = &self.state;
        let moved = if *is_detached { "HEAD".to_owned() } else { worktree.branch_ref() };
        let update = git.call("update-ref --no-deref -m").arg("cwctl: the work of another machine");
        update.arg(&moved).arg(head).run()?;
        if !is_detached {
            git.call("symbolic-ref HEAD").arg(&moved).run()?;
        }
        git.call("read-tree --reset").arg(staged).run()?;
        if !unmerged.is_empty() {
            let paths =
                unmerged.iter().filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
            let remove = git.call("update-index --force-remove -z --stdin");
            remove.input(cwctl_git::path_list(paths.map(path_of))).run()?;
            let entries = [unmerged.join(&0), vec![0]].concat();
            git.call("update-index -z --index-info").input(entries).run()?;
        }
        let mark = git.repo.git_dir.join("MERGE_HEAD");
        match merge_head {
            Some(other) => fs::write(&mark, format!("{other}\n"))
                .map_err(|cause| Error::io("write", &mark, &cause)),
            None => files::remove_all(&mark),
        }
    }
}

/// For ids that another machine has sent.
pub fn require_ids(ids: &[ObjectId]) -> Result<()> {
    match ids.iter().find(|id| ObjectId::parse(id.as_str()).is_none()) {
        Some(id) => Err(malformed(id.as_str())),
        None => Ok(()),
    }
}

fn malformed(name: &str) -> Error {
    let problem = format!("the other machine named {name:.80?}, which is no Git object or ref");
    Error::new(ErrorKind::Git, problem, "Look at the worktree there.")
}
