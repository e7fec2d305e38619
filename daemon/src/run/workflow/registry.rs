//! Finds, saves, archives and prunes boards and handoffs. All of it blocks.

use super::{Kind, Phase, Standing, Workflow};
use crate::run::{
    BOARD_PREFIX, HANDOFF_PREFIX, Submitter, Supervisor,
    state::{
        ledger::Writer,
        live::Change,
        record::Record,
        request::{Idempotency, Request},
    },
};
use cwctl_protocol::{
    CheckpointId, Environment, Error, ErrorKind, Result, RunId,
    budget::Budget,
    build,
    event::Event,
    handoff::HandoffState,
    input::suggest,
    plan::PlanState,
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
    staging,
};
use jiff::Timestamp;
use std::{fs, path::PathBuf, sync::Arc};

const RECORD: &str = "record.json";

/// How a call names its board or handoff.
pub struct Subject {
    noun: &'static str,
    name: Option<String>,
    caller_dir: Option<PathBuf>,
}

impl Subject {
    pub fn plan(name: Option<String>, caller_dir: Option<PathBuf>) -> Self {
        Self { noun: "plan", name, caller_dir }
    }

    pub fn handoff(name: Option<String>, caller_dir: Option<PathBuf>) -> Self {
        Self { noun: "handoff", name, caller_dir }
    }
}

/// Whether it has the form of a board's or a handoff's id.
pub fn is_workflow_id(name: &str) -> bool {
    [BOARD_PREFIX, HANDOFF_PREFIX].iter().any(|prefix| name.starts_with(prefix))
        && !name.contains(['/', '\0'])
}

/// A workflow at one event.
pub struct Snapshot {
    pub workflow: Arc<Workflow>,
    pub standing: Standing,
    pub cursor: u64,
}

impl Workflow {
    pub fn archive(&self, root: &Root) -> Result<()> {
        let folder = root.workflow(&self.id);
        files::create_dirs(&folder)?;
        files::replace_json(&folder.join(RECORD), self, Durability::Synced)?;
        files::sync_parent(&folder).map_err(|cause| Error::io("write", &folder, &cause))
    }
}

impl Supervisor {
    /// An archived one has not heard what became of its runs since.
    pub(in crate::run) fn workflow(&self, id: &str) -> Result<Arc<Workflow>> {
        if let Some(live) = self.ledger.view().live.workflows.get(id) {
            return Ok(live.clone());
        }
        let mut archived: Workflow = files::read_json(&self.root.workflow(id).join(RECORD))?;
        let records: Vec<_> =
            archived.attempts.values().filter_map(|it| self.record(&it.run).ok()).collect();
        records.iter().for_each(|record| archived.note(record));
        Ok(Arc::new(archived))
    }

    /// Newest first.
    pub(in crate::run) fn workflows(&self) -> Vec<Arc<Workflow>> {
        let mut all = self.ledger.view().live.workflows.clone();
        for folder in fs::read_dir(self.root.workflows()).into_iter().flatten().flatten() {
            if let Ok(archived) = files::read_json::<Workflow>(&folder.path().join(RECORD)) {
                all.entry(archived.id.clone()).or_insert_with(|| Arc::new(archived));
            }
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.created_at));
        all
    }

    /// Whether a board or a handoff has taken this plan up, and how many handoffs it has had.
    pub fn uptake(&self, plan: &CheckpointId) -> (bool, usize) {
        let of_plan = self.workflows().into_iter().filter(|it| it.checkpoint.id == *plan);
        let all = Vec::from_iter(of_plan.map(|it| self.workflow(&it.id).unwrap_or(it)));
        let is_given_up = |it| {
            matches!(
                self.snapshot(it).standing.phase,
                Phase::Plan(PlanState::Stopped)
                    | Phase::Handoff(HandoffState::Stopped | HandoffState::Failed)
            )
        };
        (!all.iter().all(is_given_up), all.iter().filter(|it| it.handoff().is_some()).count())
    }

    /// The one that is live, if it is, and else `known`.
    pub(in crate::run) fn snapshot(&self, known: &Arc<Workflow>) -> Snapshot {
        let view = self.ledger.view();
        let workflow = view.live.workflows.get(&known.id).unwrap_or(known).clone();
        let has_environment = self.vault.get(workflow.environment.as_ref()).is_some();
        Snapshot {
            standing: workflow.standing(&view.live, has_environment),
            workflow,
            cursor: view.seq,
        }
    }

    pub(in crate::run) fn find_workflow(
        &self,
        Subject { noun, name, caller_dir }: &Subject,
    ) -> Result<Arc<Workflow>> {
        let what = if *noun == "plan" { "board" } else { "handoff" };
        let see_list = format!("`cwctl {noun} list` shows them.");
        let missing = |problem: String, hint: &str| Error::new(ErrorKind::NotFound, problem, hint);
        let all = || self.workflows().into_iter().filter(|it| it.noun() == *noun);
        let mut id = name.clone();
        if let Some(run) = name.as_deref().and_then(RunId::parse) {
            let part_of = self.record(&run)?.status.part_of.clone();
            id =
                Some(part_of.ok_or_else(|| {
                    missing(format!("run {run} belongs to no {what}"), &see_list)
                })?);
        }
        let (found, place): (Vec<_>, _) = match id {
            Some(id) if !id.starts_with('/') && CheckpointId::parse(&id).is_none() => {
                return match Some(id.as_str())
                    .filter(|id| is_workflow_id(id))
                    .map(|id| self.workflow(id))
                {
                    Some(Ok(other)) if other.noun() != *noun => Err(missing(
                        format!("{id} is not a {what}"),
                        &format!("See `{}`.", other.command("status")),
                    )),
                    Some(found) if !found.as_ref().is_err_and(|it| it.kind != ErrorKind::Io) => {
                        found
                    }
                    _ => {
                        let ids: Vec<_> = all().map(|it| it.id.clone()).collect();
                        let hint = suggest(&id, ids.iter().map(String::as_str)).unwrap_or(see_list);
                        Err(missing(format!("there is no {what} `{id}`"), &hint))
                    }
                };
            }
            Some(reference) => {
                let id = CheckpointId::parse(&reference)
                    .map_or_else(|| self.checkpoint(&reference).map(|it| it.id), Ok)?;
                (
                    all().filter(|it| it.checkpoint.id == id).collect(),
                    format!("the checkpoint {id}"),
                )
            }
            None => {
                let dir = caller_dir.as_ref().and_then(|it| it.canonicalize().ok());
                let dir =
                    dir.ok_or_else(|| Error::invalid(format!("no {what} was named"), &see_list))?;
                (all().filter(|it| dir.starts_with(&it.top)).collect(), dir.display().to_string())
            }
        };
        let open: Vec<_> = found.iter().filter(|it| !it.is_closed).collect();
        if open.len() > 1 {
            let ids = some_of(open.iter().map(|it| &it.id), 5);
            return Err(Error::invalid(
                format!("more than one {what} is open for {place}"),
                format!("Name one: {ids}."),
            ));
        }
        let chosen = open.first().copied().or(found.first());
        self.workflow(
            &chosen
                .ok_or_else(|| missing(format!("there is no {what} for {place}"), &see_list))?
                .id,
        )
    }

    /// Opens it, if it was closed.
    pub(in crate::run) fn save_workflow(
        self: &Arc<Self>,
        writer: &mut Writer,
        mut workflow: Workflow,
        news: &str,
        text: Option<String>,
    ) -> Result<()> {
        (workflow.changed_at, workflow.is_closed) = (Timestamp::now(), news == "closed");
        workflow.environment.take_if(|_| workflow.is_closed);
        let (id, kind) = (workflow.id.clone(), format!("{}.{news}", workflow.noun()));
        if !workflow.is_closed {
            self.revive_group(writer, &id)?;
        }
        let event = build!(Event {
            group: Some(id.clone()),
            owner: workflow.options.owner.clone(),
            text,
            usage: Some(workflow.usage()).filter(|it| it.turns > 0)
        });
        writer.commit(&kind, &id, event, Change::Workflow(Arc::new(workflow)))?;
        self.ensure_driver(id);
        Ok(())
    }

    /// The one that this key has already started.
    pub(in crate::run) fn repeated_workflow(
        &self,
        all: &[Arc<Workflow>],
        sent: Option<&Idempotency>,
    ) -> Result<Option<Arc<Workflow>>> {
        let Some(sent) = sent else { return Ok(None) };
        match all
            .iter()
            .find(|it| it.idempotency.as_ref().is_some_and(|first| first.key == sent.key))
        {
            Some(first) if first.idempotency.as_ref() != Some(sent) => Err(Error::new(
                ErrorKind::Exists,
                format!("this `idempotencyKey` started {}, from a different request", first.id),
                "Repeat that request unchanged, or use a new key.",
            )),
            first => Ok(first.cloned()),
        }
    }

    /// Before one of its runs is admitted. A retry opens it again.
    pub(in crate::run) fn prepare_workflow(
        self: &Arc<Self>,
        writer: &mut Writer,
        request: &Request,
        submitter: Option<&Arc<Submitter>>,
    ) -> Result<()> {
        let Some(Ok(workflow)) = request.part.as_ref().map(|it| self.workflow(&it.workflow)) else {
            return Ok(());
        };
        if workflow.is_closed && workflow.board().is_none_or(|it| !it.is_finished) {
            let environment = submitter.map(|it| self.vault.put(it.clone()).0);
            self.save_workflow(
                writer,
                Workflow { environment, ..Workflow::clone(&workflow) },
                "reopened",
                None,
            )?;
        }
        match workflow.shared_budget() {
            Some(budget) if self.find_group(&workflow.id)?.is_none() => {
                self.set_terms(writer, &workflow.id, Some(Some(budget)), None)
            }
            _ => Ok(()),
        }
    }

    /// The group's, once there is one.
    pub(in crate::run) fn budget_of(&self, workflow: &Workflow) -> Option<Budget> {
        let group = self.find_group(&workflow.id).ok().flatten();
        let is_shared = workflow.handoff().is_none_or(|it| it.is_goal());
        group.filter(|_| is_shared).map_or(workflow.options.budget, |it| it.terms.budget)
    }

    pub(in crate::run) fn serves_open_workflow(&self, record: &Record) -> bool {
        let view = self.ledger.view();
        record
            .part
            .as_ref()
            .and_then(|it| view.live.workflows.get(&it.workflow))
            .is_some_and(|it| !it.is_closed)
    }

    /// Those that further runs may be forked from.
    pub(in crate::run) fn workflow_checkpoints(&self) -> Vec<CheckpointId> {
        let pins = |it: &Workflow| match &it.kind {
            Kind::Board(board) if !board.is_finished => {
                board.unread.iter().chain([&it.checkpoint]).cloned().collect()
            }
            _ => Vec::from_iter((!it.is_closed).then(|| it.checkpoint.clone())),
        };
        self.workflows().iter().flat_map(|it| pins(it)).map(|pin| pin.id).collect()
    }

    /// A closed one goes with its last run.
    pub(in crate::run) fn prune_workflows(
        &self,
        cutoff: Timestamp,
        env: &Environment,
    ) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        let goes = |it: &Workflow| {
            it.is_closed
                && it.changed_at <= cutoff
                && it.attempts.values().all(|it| self.record(&it.run).is_err())
        };
        for workflow in self.workflows().iter().filter(|it| goes(it)) {
            if let Err(error) = workflow.clear_branch(env) {
                let message = format!(
                    "the board {} and its branch stay: {error}. {}",
                    workflow.id, error.hint
                );
                warnings.push(Warning::new(WarningKind::BranchKept, message));
                continue;
            }
            let (id, mut writer) = (&workflow.id, self.ledger.writer());
            if self.workflow(id).is_ok_and(|it| goes(&it)) {
                let folder = self.root.workflow(id);
                folder.exists().then(|| staging::discard_whole(&self.root, &folder)).transpose()?;
                let kind = format!("{}.pruned", workflow.noun());
                writer.commit(&kind, id, Event::default(), Change::WorkflowPruned(id.clone()))?;
            }
        }
        Ok(warnings)
    }
}

impl Workflow {
    /// A direct handoff's budget is each attempt's own.
    pub fn shared_budget(&self) -> Option<Budget> {
        self.options.budget.filter(|_| self.handoff().is_none_or(|it| it.is_goal()))
    }
}
