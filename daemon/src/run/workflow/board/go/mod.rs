//! `plan.go`: finds a plan, pins it, tries the setup and the check, and starts its board.

mod earlier;
mod find;
mod preflight;
mod split;

use super::todo::{self, ReadAs};
use crate::{
    run::{Submitter, Supervisor, submit::start, workflow::Workflow},
    settings::Settings,
};
use cwctl_checkpoint::{PLAN, proposal::last_reply};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    checkpoint::Checkpoint,
    go::{Go, PlanSource},
    plan::Plan,
    status::{Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::{blocking, input};
use find::Found;
use split::SplitList;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

const OPENING_LINES: usize = 4;

impl Supervisor {
    pub async fn go(
        self: &Arc<Self>,
        call: Go,
        submitter: Submitter,
        caller: Option<i32>,
        caller_gone: CancellationToken,
    ) -> Result<Plan> {
        let idempotency = start::idempotency(call.idempotency_key.as_deref(), &call)?;
        let of_start = idempotency.clone().filter(|_| !call.dry_run);
        if let Some(first) = self.repeated_board(of_start, &submitter).await? {
            return Ok(first);
        }
        let (this, asked, asking) = (self.clone(), call.clone(), submitter.clone());
        let Found { mut checkpoint, pending, mut warnings } =
            blocking(move || this.find_plan(&asked, &asking.env, caller)).await?;
        let mut unwritten = None;
        if call.split {
            let (this, plan) = (self.clone(), checkpoint.clone());
            let list = blocking(move || SplitList::of(&this.root, &plan)).await?;
            match list.is_written() {
                true => checkpoint = self.with_split_list(&checkpoint, &list).await?,
                false => unwritten = Some(list),
            }
        }
        // What the fork is to rewrite need not be a list that can be read.
        let rules = if unwritten.is_some() { ReadAs::OneTask } else { ReadAs::List };
        let mut workflow =
            self.draft_board(call.board(), checkpoint.clone(), rules, &submitter).await?;
        if pending.is_some() && checkpoint.todo.is_some() {
            // The file is pinned when the turn ends. A mistake in it is better found now.
            let (plan, order, env) =
                (checkpoint.clone(), workflow.the_board().order(), submitter.env.clone());
            blocking(move || todo::read(&plan, order, &env)).await?;
        }
        let setup = self.setup_of(&workflow, &submitter).await?;
        let (root, repo, env) =
            (self.root.clone(), workflow.the_board().repo.clone(), submitter.env.clone());
        let tries_hooks = setup.is_none()
            && blocking(move || preflight::may_hooks_lack_packages(&root, &repo, &env)).await?;
        let has_commands = setup.is_some() || workflow.options.check.is_some() || tries_hooks;
        let mut preflight_run = None;
        if has_commands && (call.preflight || !call.dry_run) && !call.no_preflight {
            preflight_run = Some(
                self.preflight(&workflow, tries_hooks, idempotency.as_ref(), &submitter).await?,
            );
        }
        // Whoever presses Ctrl-C during one of the long steps means the next not to be paid for.
        let require_caller = || match caller_gone.is_cancelled() {
            true => Err(Error::new(ErrorKind::WrongState, "the caller has left", "Call again.")),
            false => Ok(()),
        };
        preflight_run.iter().try_for_each(|_| require_caller())?;
        if let Some(list) = unwritten.filter(|_| !(call.dry_run && call.spend_nothing)) {
            warnings.push(self.write_split_list(&list, &checkpoint, &workflow, &submitter).await?);
            require_caller()?;
            checkpoint = self.with_split_list(&checkpoint, &list).await?;
            workflow = self
                .draft_board(call.board(), checkpoint.clone(), ReadAs::List, &submitter)
                .await?;
        }
        if !checkpoint.has_conversation() {
            let message =
                "there is no conversation, so the workers start fresh and know only the list";
            warnings.push(Warning::new(WarningKind::NoConversation, message));
        }
        workflow.warn(warnings);
        let mut plan = if call.dry_run {
            self.describe_dry(workflow, true)
        } else {
            if let Some(pending) = pending {
                let this = self.clone();
                blocking(move || this.await_turn(pending)).await?;
            }
            self.open_board(workflow, idempotency, submitter.clone()).await?
        };
        let this = self.clone();
        plan.setup = setup;
        plan.source =
            Some(blocking(move || this.describe_source(&checkpoint, preflight_run)).await);
        Ok(plan)
    }

    /// The board's own, or else that of the settings.
    async fn setup_of(&self, workflow: &Workflow, submitter: &Submitter) -> Result<Option<String>> {
        if workflow.options.setup.is_some() {
            return Ok(workflow.own_setup());
        }
        let (root, env, cwd) = (self.root.clone(), submitter.env.clone(), workflow.cwd.clone());
        blocking(move || Ok(Settings::load(&root, &env, &cwd)?.worktree.setup)).await
    }

    /// Blocks.
    fn describe_source(&self, checkpoint: &Checkpoint, preflight_run: Option<RunId>) -> PlanSource {
        let text = match checkpoint.plan_sha256.is_some() && checkpoint.plan.is_none() {
            true => input::read_text("the plan", &checkpoint.dir.join(PLAN)).ok(),
            false => last_reply(checkpoint).ok().map(|reply| reply.text),
        };
        let lines =
            text.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty());
        build!(PlanSource {
            agent: checkpoint.agent.clone(),
            session: checkpoint.has_conversation().then(|| checkpoint.source.clone()),
            entry: checkpoint.entry.clone(),
            time: checkpoint.entry_timestamp,
            is_proposal: checkpoint.proposal.is_some(),
            opening: lines.take(OPENING_LINES).map(|line| excerpt(line, 200)).collect(),
            said_after: checkpoint.said_after.clone(),
            file: checkpoint.todo.clone(),
            is_split: SplitList::is_in(&self.root, checkpoint),
            preflight_run,
        })
    }
}
