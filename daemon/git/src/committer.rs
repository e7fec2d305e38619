//! Makes the commits that land, with the user's identity and signature.

use super::{
    Git,
    config::Config,
    some_paths,
    trees::{self, Merged},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result,
    status::{Warning, WarningKind},
};

pub struct Committer {
    git: Git,
    pub signs: bool,
    is_known: bool,
}

impl Committer {
    pub fn of(git: &Git) -> Result<Self> {
        let config = Config::read(git)?;
        let is_set = |key| config.get(key).is_some_and(|value| !value.is_empty());
        let can_name = |role| git.call("var").arg(role).run().is_ok();
        // Git refuses to commit for a user who has not said who they are.
        let is_known = is_set("user.name") && is_set("user.email")
            || can_name("GIT_AUTHOR_IDENT") && can_name("GIT_COMMITTER_IDENT");
        let git = if is_known { git.clone() } else { trees::with_stand_in_identity(git.clone()) };
        Ok(Self { git, signs: config.is_true("commit.gpgsign"), is_known })
    }

    pub fn warning(&self) -> Option<Warning> {
        let message = "Git has no user.name and user.email for you, so the commit is by `cwctl`";
        (!self.is_known).then(|| Warning::new(WarningKind::NoIdentity, message))
    }

    pub fn commit(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        self.commit_with(&self.git, tree, parents, message)
    }

    fn commit_with(
        &self,
        git: &Git,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        // If this works and the signed one does not, the signature is what failed.
        let unsigned = || trees::commit(git, tree, parents, message);
        if !self.signs {
            return unsigned();
        }
        let call = git.call("commit-tree --gpg-sign");
        let call = call.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()])).arg(tree);
        call.input(format!("{}\n", message.trim_end())).id().or_else(|error| {
            unsigned()?;
            Err(Error::new(
                ErrorKind::SigningFailed,
                format!("the commit could not be signed: {}", error.message),
                "Nothing was changed. Unlock your signing key, or fix `user.signingKey`, and try again.",
            ))
        })
    }

    /// Makes each commit from `base` to `head` again on `tip` of `branch`, with its author and its
    /// message. One whose change is there already is left out, and so are the commits `merged`, with their merges.
    pub fn replay(
        &self,
        [base, head]: [&ObjectId; 2],
        merged: &[ObjectId],
        branch: &str,
        tip: &ObjectId,
    ) -> Result<ObjectId> {
        let git = &self.git;
        let which = if merged.is_empty() { "--first-parent" } else { "--no-merges" };
        let call = git.call("rev-list --reverse --topo-order").arg(which).arg(head);
        let known = merged.iter().chain([base, tip]).map(|commit| format!("^{commit}"));
        let commits = call.args(known).arg("--").text()?;
        let (mut last, mut last_tree) = (tip.clone(), git.tree_of(Some(tip))?);
        for commit in commits.lines().filter_map(ObjectId::parse) {
            let before = git.tree_of(git.commit_named(&format!("{commit}^"))?.as_ref())?;
            let mut tree = git.tree_of(Some(&commit))?;
            if before != last_tree {
                tree = without_conflict(
                    trees::merge_trees(git, [&before, &last_tree, &tree])?,
                    branch,
                )?;
            }
            if tree == last_tree {
                continue;
            }
            let call = git.call("rev-list -1 --no-commit-header --format=%an%n%ae%n%aI%n%B");
            let described = call.arg(&commit).text()?;
            let mut lines = described.splitn(4, '\n');
            let mut as_author = git.clone();
            for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"] {
                as_author = as_author.with_variable(name, lines.next().unwrap_or_default());
            }
            last =
                self.commit_with(&as_author, &tree, &[&last], lines.next().unwrap_or_default())?;
            last_tree = tree;
        }
        Ok(last)
    }
}

pub fn without_conflict(merged: Merged, branch: &str) -> Result<ObjectId> {
    if merged.conflicts.is_empty() {
        return Ok(merged.tree);
    }
    let problem =
        format!("the work conflicts with `{branch}` in {}", some_paths(&merged.conflicts));
    // The caller knows the run, and so the way on.
    Err(Error::new(ErrorKind::Conflict, problem, ""))
}
