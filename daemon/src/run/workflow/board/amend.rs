//! `plan.amend`: gives an open board another plan, setup, check or model.

use super::{Amended, read::Reading, todo::ReadAs};
use crate::run::{
    Submitter, Supervisor,
    state::{
        record::Record,
        request::{Request, Work},
    },
    validate,
    workflow::{self, Subject, Workflow},
};
use cwctl_checkpoint::{create::pin_again, verify::is_on_another_branch};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    checkpoint::{Checkpoint, CheckpointState},
    plan::{AmendPlan, Plan},
};
use cwctl_system::{blocking, digest, input};
use std::sync::Arc;

impl Supervisor {
    pub async fn amend_plan(
        self: &Arc<Self>,
        call: AmendPlan,
        submitter: Submitter,
    ) -> Result<Plan> {
        let workflow =
            self.named(Subject::plan(call.plan.clone(), call.caller_dir.clone())).await?;
        self.require_amendable(&workflow)?;
        let mut trial = Workflow::clone(&workflow);
        trial.change_options(&call, 0)?;
        let (this, asking, asked) = (self.clone(), submitter.clone(), call.clone());
        let (mut trial, reading, checkpoint) = blocking(move || {
            let checkpoint = match &*asked.checkpoint {
                "" => this.with_present_files(&trial)?,
                named => this.checkpoint_with_todo(Some(named), asked.dry_run)?,
            };
            let reading = (checkpoint.state == CheckpointState::Pinned)
                .then(|| this.read_tasks(&trial, &checkpoint, ReadAs::List, &asking));
            Ok::<_, Error>((trial, reading.transpose()?, checkpoint))
        })
        .await?;
        if reading.is_none() {
            self.try_a_task(&trial, checkpoint.clone(), &submitter).await?;
        }
        if call.dry_run {
            trial.move_to(&checkpoint, reading);
            return Ok(self.describe_dry(trial, false));
        }
        let amended = self.change_workflow(&workflow.id, "amended", move |this, _, workflow| {
            this.require_amendable(workflow)?;
            workflow.change_options(&call, this.ledger.view().live.last_run)?;
            workflow.move_to(&checkpoint, reading);
            this.entrust(workflow, submitter);
            this.require_alone(workflow)
        });
        Ok(self.describe_plan(&amended.await?))
    }

    fn require_amendable(&self, workflow: &Workflow) -> Result<()> {
        self.require_unfinished(workflow)?;
        let hint = format!("Wait for that, or `{}`.", workflow.command("stop"));
        workflow.the_board().finish.as_ref().map_or(Ok(()), |_| {
            Err(Error::new(ErrorKind::WrongState, "the board is being finished", hint))
        })
    }

    /// Blocks. The board's own turn, with its plan and its todo as the user's files have them now.
    fn with_present_files(&self, workflow: &Workflow) -> Result<Checkpoint> {
        let pin = workflow.the_board().unread.as_ref().unwrap_or(&workflow.checkpoint);
        let pinned = self.checkpoint_again(&pin.id, &pin.dir)?;
        let originals = [(&pinned.plan, &pinned.plan_sha256), (&pinned.todo, &pinned.todo_sha256)];
        let has_changed = originals.into_iter().any(|(path, digest)| {
            let present = path.as_deref().and_then(|path| input::read("the file", path).ok());
            present.zip(digest.as_ref()).is_some_and(|(bytes, digest)| digest::of(bytes) != *digest)
        });
        match has_changed && !is_on_another_branch(&pinned) {
            true => pin_again(&self.root, &pinned, pinned.plan.clone(), pinned.todo.clone()),
            false => Ok(pinned),
        }
    }

    /// Blocks. Gives the request of a task's last attempt what its board has been given since, so
    /// that a retry has it.
    pub(in crate::run) fn follow_amendments(&self, record: &Record, last: &mut Request) {
        let Some(workflow) = self.board_of(record) else { return };
        let (board, options, run) = (workflow.the_board(), &workflow.options, record.id().number());
        let Amended { setup, check, model } = board.amended;
        let task =
            board.tasks.iter().find(|it| last.part.as_ref().is_some_and(|own| own.name == it.part));
        if let Some(task) = task.filter(|_| run <= check) {
            last.check.clone_from(&task.check);
        }
        if let Some(isolated) = last.worktree.as_mut().filter(|_| run <= setup) {
            isolated.setup = workflow.own_setup();
            isolated.is_own_setup = true;
        }
        if let (Work::Agent(fork), Some(id)) = (&mut last.work, &options.model)
            && run <= model
        {
            fork.requested.provider.clone_from(&options.provider);
            fork.requested.model.clone_from(id);
            fork.requested.thinking.clone_from(&options.thinking);
        }
    }
}

impl Workflow {
    /// `last_run` is the number of the newest run there is.
    fn change_options(&mut self, call: &AmendPlan, last_run: u64) -> Result<()> {
        let mut amended = self.the_board().amended;
        if let Some(setup) = &call.setup {
            validate::command("setup", setup)?;
            self.options.setup = Some(setup.clone());
            amended.setup = last_run;
        }
        if let Some(check) = &call.check {
            self.options.check = validate::command("check", check)?;
            self.the_board_mut().final_check = None;
            amended.check = last_run;
        }
        if let Some(model) = &call.model {
            self.options.provider.take_if(|_| model.contains('/'));
            self.options.model = Some(model.clone());
        }
        if call.model.is_some() || call.thinking.is_some() {
            // A level is one model's, and does not pass to the next.
            self.options.thinking.clone_from(&call.thinking);
            amended.model = last_run;
        }
        self.the_board_mut().amended = amended;
        Ok(())
    }

    /// With no `reading`, the checkpoint's turn is still under way.
    fn move_to(&mut self, checkpoint: &Checkpoint, reading: Option<Reading>) {
        match reading {
            Some(reading) => self.adopt(reading),
            None => {
                self.the_board_mut().unread = Some(checkpoint.into());
                self.troubles.remove(workflow::WHOLE);
            }
        }
    }
}
