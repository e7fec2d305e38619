//! `run.diff` and `plan.diff`.

use crate::{
    daemon::Daemon,
    jobs::branch::{board_git, span_of_branch},
    review::work::{kept_commits, no_evidence, notable, objects, recorded_span, work_of},
    views::{Reader, View, jobs::JobQuery, plans::last_review, runs::find_run},
};
use cwctl_core::run::Run;
use cwctl_git::{
    Git,
    changes::{self, Shown},
    snapshot::Snapshot,
};
use cwctl_protocol::{
    Environment, Error, ObjectId, Result, build,
    evidence::{Diff, GetDiff},
    plan::GetPlanDiff,
};

const PAGE_BYTES: usize = 2 << 20;

pub async fn diff_run(daemon: &Daemon, call: GetDiff, env: Environment) -> Result<Diff> {
    let reader = &daemon.reader;
    let run = find_run(reader, call.run.clone()).await?;
    if call.cursor.is_none() {
        daemon.machines.peek(&run).await?;
    }
    reader.blocking(move |view| read_diff(view, &run, &call, &env)).await
}

fn read_diff(view: &View, run: &Run, call: &GetDiff, env: &Environment) -> Result<Diff> {
    let mut diff = build!(Diff { run: run.id().clone() });
    let (git, shown, offset) = if let Some(cursor) = &call.cursor {
        let (shown, offset) = parse_cursor(cursor)?;
        let span = recorded_span(view, run)?.ok_or_else(|| no_evidence(run))?;
        (objects(view, run, &span, env)?, shown, offset)
    } else {
        let work = work_of(view, run, call.current, env)?.ok_or_else(|| no_evidence(run))?;
        diff.changes = work.changes()?;
        diff.warnings = notable(view, run, &work, &diff.changes)?;
        let judged_message =
            run.status.verdict.as_ref().and_then(|verdict| verdict.message.clone());
        diff.commit_message = judged_message.or(run.status.commit_message.clone());
        diff.review.clone_from(&run.status.review);
        let (kept, warning) = kept_commits(view, run, &work.git, work.work())?;
        diff.warnings.extend(warning);
        let shown = work.shown(kept)?;
        (work.git, shown, 0)
    };
    if call.stat { Ok(diff) } else { with_page(diff, &git, &shown, offset) }
}

pub async fn diff_plan(reader: &Reader, call: GetPlanDiff, env: Environment) -> Result<Diff> {
    let job = JobQuery::plan(call.plan, call.caller_dir).find(reader).await?;
    let read = move |view: &View| {
        let (git, mut diff) = (board_git(&job, &env)?.without_checkout(), Diff::default());
        let (shown, offset) = if let Some(cursor) = &call.cursor {
            parse_cursor(cursor)?
        } else {
            let [base, tip] = span_of_branch(&git, &job)?;
            let (start, end) =
                (Snapshot::of_commit(&git, &base)?, Snapshot::of_commit(&git, &tip)?);
            diff.changes = changes::between(&git, &start, &end)?;
            diff.review = last_review(view, &job);
            (Shown { commits: None, trees: [start.tree, end.tree] }, 0)
        };
        if call.stat { Ok(diff) } else { with_page(diff, &git, &shown, offset) }
    };
    reader.blocking(read).await
}

fn with_page(mut diff: Diff, git: &Git, shown: &Shown, offset: usize) -> Result<Diff> {
    let (page, has_more) = changes::patch(git, shown, offset, PAGE_BYTES)?;
    diff.cursor = has_more.then(|| cursor(shown, offset + page.len()));
    diff.patch = String::from_utf8_lossy(&page).into_owned();
    Ok(diff)
}

fn cursor(Shown { commits, trees }: &Shown, offset: usize) -> String {
    let ids: String =
        trees.iter().chain(commits.iter().flatten()).map(|id| format!("{id}:")).collect();
    format!("{ids}{offset}")
}

fn parse_cursor(cursor: &str) -> Result<(Shown, usize)> {
    let parse = || {
        let (ids, offset) = cursor.rsplit_once(':')?;
        let ids: Vec<_> = ids.split(':').map(ObjectId::parse).collect::<Option<_>>()?;
        let (trees, commits) = ids.split_first_chunk::<2>()?;
        Some((
            Shown { trees: trees.clone(), commits: commits.first_chunk().cloned() },
            offset.parse().ok()?,
        ))
    };
    parse().ok_or_else(|| {
        Error::invalid("`cursor` is not one that a diff gave", "Pass the previous page's, or none.")
    })
}
