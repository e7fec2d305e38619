//! Pushes a board's branch and opens its pull request. All of it is safe to repeat.

use super::{Draft, Forge, Site, address_in, body::body, github, gitlab};
use crate::{daemon::Daemon, jobs::branch::board_git};
use cwctl_core::job::{Job, Landing};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    status::{Warning, WarningKind},
    text::{count, excerpt, some_of},
};
use cwctl_system::{blocking, faults::crash_point};
use std::sync::Arc;

/// Returns the pull request's address.
pub async fn publish(
    daemon: &Daemon,
    job: &Arc<Job>,
    finish: &Landing,
    env: &Environment,
) -> Result<(String, Vec<Warning>)> {
    let (board, own_env, landing) = (job.clone(), env.clone(), finish.clone());
    let (forge, body) = daemon
        .reader
        .blocking(move |view| {
            Forge::of(&board, &own_env).map(|forge| (forge, body(view, &board, &landing)))
        })
        .await?;
    let (board, again) =
        (job.the_board(), format!("`{} --pr` then goes on from here.", job.command("finish")));
    let explain = |error: Error| {
        let hint = match error.message.contains("[rejected]") {
            true => format!(
                "`{}` has commits on `{}` that this branch lacks, and cwctl never pushes by force. Merge them into it in a \
                 worktree (`git worktree add FOLDER {1}`). {again}",
                forge.remote, board.branch
            ),
            false => format!("{} {again}", error.hint),
        };
        error.with_hint(hint)
    };
    let mut warnings = Vec::new();
    let mut base = finish.pull_request_base.as_deref();
    if let Some(target) = forge.base.as_deref().filter(|_| base.is_none()) {
        base = forge.remote_tip(target).await.map_err(explain)?.map(|_| target);
        let message = format!(
            "`{}` has no branch `{target}`, so the pull request is against its default branch",
            forge.remote
        );
        warnings.extend(base.is_none().then(|| Warning::new(WarningKind::PullRequest, message)));
    }
    forge.push(&finish.landing.commit, &board.branch).await.map_err(explain)?;
    crash_point();
    // If the site does not say, the one on record is taken to be open.
    if let Some(known) = &board.pull_request
        && !matches!(forge.open_pull_request(&board.branch).await, Ok(None))
    {
        return Ok((known.clone(), warnings));
    }
    let title = excerpt(if board.title.is_empty() { &job.id } else { &board.title }, 200);
    let draft = Draft { head: &board.branch, base, title: &title, body: &body };
    let created = match forge.site {
        Site::GitHub => github::create(&forge, &draft).await,
        Site::GitLab => gitlab::create(&forge, &draft).await,
    };
    crash_point();
    let unnamed = || {
        Error::new(
            ErrorKind::Forge,
            format!("`{}` named no pull request", forge.site.program()),
            "",
        )
    };
    match created.and_then(|output| address_in(&output).ok_or_else(unnamed)) {
        Ok(address) => Ok((address, warnings)),
        // An earlier try may have opened it, and not lived to record that.
        Err(error) => match forge.open_pull_request(&board.branch).await {
            Ok(Some(address)) => Ok((address, warnings)),
            _ => Err(explain(
                error.at(format_args!("`{}` is pushed, and has no pull request", board.branch)),
            )),
        },
    }
}

impl Forge {
    /// The address of the branch's latest pull request, unless that is closed or merged.
    async fn open_pull_request(&self, branch: &str) -> Result<Option<String>> {
        match self.site {
            Site::GitHub => github::find_open(self, branch).await,
            Site::GitLab => gitlab::find_open(self, branch).await,
        }
    }
}

/// For a board that is to end in a pull request. It refuses a missing remote or program, and warns of
/// what can still be fixed while the board works.
pub async fn try_forge(job: &Job, env: &Environment) -> Result<Vec<Warning>> {
    let (job, env) = (job.clone(), env.clone());
    let look = move || {
        let call = board_git(&job, &env)?;
        let call = call
            .call("rev-list --no-commit-header --format=%s")
            .arg(&job.the_board().base_revision);
        Ok::<_, Error>((Forge::of(&job, &env)?, call.args(["--not", "--remotes", "--"]).text()?))
    };
    let (forge, unpushed) = blocking(look).await?;
    let mut messages = Vec::new();
    if !unpushed.is_empty() {
        messages.push(format!(
            "the board starts from {} of yours that no remote has, which its pull request will publish: {}",
            count(unpushed.lines().count(), "commit", "commits"),
            some_of(unpushed.lines().map(|subject| excerpt(subject, 60)), 3)
        ));
    }
    if forge.ask(&["auth", "status"]).await.is_err() {
        messages.push(format!(
            "`{} auth status` fails, so log in before the board ends",
            forge.site.program()
        ));
    }
    Ok(messages
        .into_iter()
        .map(|message| Warning::new(WarningKind::PullRequest, message))
        .collect())
}
