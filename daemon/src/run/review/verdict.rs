//! `run.accept` and `run.reject`.

use super::diff::View;
use crate::run::{
    Submitter, Supervisor, evidence,
    state::{machine::Input, record::Record},
    validate,
};
use cwctl_git::{Scope, some_paths, store::Span, trees};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, build,
    evidence::{Change, Changes},
    review::{Accept, Reject, Verdict},
    status::{State, Status, Warning, WarningKind},
};
use cwctl_system::blocking;
use jiff::Timestamp;
use std::sync::Arc;

/// A shorter prefix would match other trees too easily.
const LEAST_TREE_DIGITS: usize = 7;

/// Where the store keeps the checkout as it was last judged.
pub fn span_name(run: &RunId) -> String {
    format!("{run}.judged")
}

impl Supervisor {
    /// On a board, this also integrates the work.
    pub async fn accept(self: &Arc<Self>, accept: Accept, submitter: Submitter) -> Result<Status> {
        if accept.tree.as_ref().is_some_and(|tree| tree.len() < LEAST_TREE_DIGITS) {
            let hint = format!(
                "Give at least {LEAST_TREE_DIGITS} digits of the tree that `cwctl diff` names."
            );
            return Err(Error::invalid("`tree` is too short", hint));
        }
        self.recover_own_runs(&submitter).await?;
        let status = self.judge(State::Accepted, accept, submitter.env.clone(), None).await?;
        self.integrate_if_on_board(status, submitter).await
    }

    pub async fn reject(self: &Arc<Self>, reject: Reject, env: Environment) -> Result<Status> {
        self.judge(
            State::Rejected,
            build!(Accept { run: reject.run, note: reject.note }),
            env,
            None,
        )
        .await
    }

    /// With `only_from`, a verdict that someone gave meanwhile stands.
    pub(in crate::run) async fn judge(
        self: &Arc<Self>,
        decision: State,
        call: Accept,
        env: Environment,
        only_from: Option<State>,
    ) -> Result<Status> {
        let note = call.note.as_deref().map(|note| validate::text("note", note)).transpose()?;
        let message =
            call.message.as_deref().map(|text| validate::text("message", text)).transpose()?;
        let (record, this) = (self.find(call.run.clone()).await?, self.clone());
        blocking(move || {
            this.require_judgeable(&record, decision)?;
            let ended_as =
                record.status.verdict.as_ref().map_or(record.status.state, |it| it.ended_as);
            let mut verdict = build!(Verdict {
                decision,
                ended_as,
                note,
                message,
                no_verify: call.no_verify,
                time: Timestamp::now()
            });
            let examined = match this.examine_work(&record, &call, &mut verdict, &env) {
                // Work that cannot even be read can still be turned down.
                Err(_) if decision == State::Rejected => None,
                examined => examined?,
            };
            let (run, mut writer) = (record.id(), this.ledger.writer());
            let now = this.record(run)?;
            if only_from.is_some_and(|state| state != now.status.state) {
                return Ok(now.status.clone());
            }
            this.require_judgeable(&now, decision)?;
            let (span, changes) = examined.unzip();
            // If the commit below never comes, an integration finds that the two disagree.
            span.map(|span| this.store(&record).save(&span_name(run), &span)).transpose()?;
            this.apply(&mut writer, run, Input::Judged(Box::new((verdict, changes))))?;
            Ok(this.record(run)?.status.clone())
        })
        .await
    }

    fn require_judgeable(&self, record: &Arc<Record>, decision: State) -> Result<()> {
        let (run, status) = (record.id(), &record.status);
        if !record.awaits_review() {
            let problem = format!("run {run} is a {} that leaves nothing to judge", status.kind);
            return Err(Error::new(
                ErrorKind::WrongState,
                problem,
                "Name a worker's run, or a command's that writes.",
            ));
        }
        // An attempt that was superseded can still be marked as the failure that it was.
        if !(decision == State::Rejected && status.retried_by.is_some()) {
            self.require_at_rest(record)?;
        }
        if let Some(done) = &status.integration {
            let problem = format!("run {run} is already integrated into `{}`", done.branch);
            return Err(Error::new(
                ErrorKind::WrongState,
                problem,
                "Start a new run for further changes.",
            ));
        }
        match status.worktree.as_ref().filter(|_| decision == State::Accepted) {
            Some(worktree) => {
                self.require_unleased(&Scope { path: worktree.path.clone(), is_git: true }, run)
            }
            None => Ok(()),
        }
    }

    /// Binds `verdict` to the work's tree.
    fn examine_work(
        &self,
        record: &Record,
        call: &Accept,
        verdict: &mut Verdict,
        env: &Environment,
    ) -> Result<Option<(Span, Changes)>> {
        let run = record.id();
        // To accept a run that failed or was rejected is to accept it as it was mended.
        let is_accepted = verdict.decision == State::Accepted;
        let is_mended = is_accepted
            && (verdict.ended_as.ended_badly() || record.status.state == State::Rejected);
        let mut view = self.view(record, call.current, env)?;
        if let Some(view) = view
            .as_mut()
            .filter(|_| is_accepted && !call.current && record.status.worktree.is_none())
        {
            self.weigh_later_edits(record, view, is_mended, env)?;
        }
        let tree = view.as_ref().map(|view| view.end.tree.as_str());
        if let Some(wanted) = call
            .tree
            .as_ref()
            .filter(|wanted| !tree.is_some_and(|it| it.starts_with(&wanted.to_lowercase())))
        {
            return Err(Error::new(
                ErrorKind::TreeChanged,
                format!("the tree of run {run} is {}, not {wanted}", tree.unwrap_or("unrecorded")),
                format!(
                    "Review it again with `cwctl diff {run}`. If you read it with --current, accept it with that too."
                ),
            ));
        }
        let Some(view) = view else { return Ok(None) };
        let unresolved = evidence::unresolved(&view.git, &view.end, &view.conflicts)?;
        if is_accepted && !unresolved.is_empty() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!(
                    "run {run} has conflicts that nobody has resolved: {}",
                    some_paths(unresolved)
                ),
                format!(
                    "`cwctl retry {run}`, or resolve them in its worktree and stage them with `git add`."
                ),
            ));
        }
        let changes = view.changes()?;
        let new_files = changes.files.iter().filter(|file| file.change == Change::Added);
        verdict.new_file_count = new_files.clone().count();
        verdict.new_files =
            new_files.take(evidence::LISTED_FILES).map(|file| file.path.clone()).collect();
        (verdict.tree, verdict.head) = (Some(changes.tree.clone()), changes.head.clone());
        verdict.warnings = self.notable(record, &view, &changes)?;
        let span = Span::new(&view.span.repo, &view.span.start, Some(&view.end));
        Ok(Some((span, evidence::abridged(changes))))
    }

    /// In place, others work too. Their edits count only as mending, and only in the run's own files.
    fn weigh_later_edits(
        &self,
        record: &Record,
        view: &mut View,
        is_mended: bool,
        env: &Environment,
    ) -> Result<()> {
        let Some(now) = self.view(record, true, env)? else { return Ok(()) };
        let own = trees::changed_paths(&view.git, &view.span.start.tree, &view.end.tree)?;
        let later = trees::changed_paths(&view.git, &view.end.tree, &now.end.tree)?;
        let (mut taken, mut left) = (trees::Paths::new(), &later & &own);
        if is_mended {
            (taken, left) = (left, &later - &own);
            view.end.tree =
                trees::graft(&view.git, &view.end.tree, &now.end.tree, |it| own.contains(it))?;
        }
        for (kind, what, paths) in [
            (WarningKind::ChangedSinceRun, "this includes the later edits to", taken),
            (
                WarningKind::EditsNotCovered,
                "only `accept --current` would take in the later edits to",
                left,
            ),
        ] {
            view.warnings.extend(
                (!paths.is_empty())
                    .then(|| Warning::new(kind, format!("{what} {}", some_paths(paths)))),
            );
        }
        Ok(())
    }
}
