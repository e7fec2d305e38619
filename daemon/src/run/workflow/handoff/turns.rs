//! A handoff's runs, and what each is told.

use super::{RESTORED, SUMMARY, SUMMARY_FILE, TURN, VERIFIER, steps::read_installed};
use crate::run::{
    Submitter, Supervisor,
    keeper::assignment::quoted,
    review::correction,
    state::{
        folder::RunDir,
        request::{Handed, Purpose, Work},
    },
    submit::{
        pool,
        start::{Examined, Origin},
    },
    workflow::{Driving, Workflow},
};
use cwctl_agents::{self as agent, cli};
use cwctl_checkpoint::{HISTORY, PLAN, TODO};
use cwctl_git::Scope;
use cwctl_protocol::{
    Result, RunId, build,
    checkpoint::Checkpoint,
    handoff::{Context, Location},
    review::Retry,
    run::Start,
    status::{Isolation, Mode, Sandbox, Selection, State, WarningKind},
    text::{excerpt, printable_line},
};
use cwctl_system::capped_log;
use cwctl_worktree::reserve::Reservation;

/// A longer plan is only pointed to.
const INLINE_BYTES: usize = 128 << 10;
const REPORT_BYTES: u64 = 16 << 10;

const SUMMARISE: &str = "\
Summarise the conversation above for an engineer who will carry out its plan, and who will see only \
the plan and your summary. Give the goal, each decision with its reason, what was ruled out, the \
constraints, and what was learnt of the code. Give paths from the project's root. Do not repeat the \
plan, carry any of it out or call any tool. Reply with the summary alone.
";

const VERIFY: &str = "\
Decide whether the plan has been carried out in full in the working directory. Another worker says \
so: trust none of that, but read the files and run what changes nothing. Give the result `ready for \
review` only if every part is done and works. Else give the result `blocked`, and list what is missing \
or wrong, since that list is the other worker's next assignment.";

impl Workflow {
    fn turn(&self, prompt: String) -> Result<Start> {
        let mut start = self.start(TURN);
        start.isolation =
            (self.the_handoff().location == Location::Worktree).then_some(Isolation::Worktree);
        // The call has refused a checkout that was held. Later on, nobody is there to try again.
        (start.prompt, start.queue) = (Some(prompt), true);
        pool::fill_in_candidate(&mut start).map(|()| start)
    }

    /// For a read-only run that serves the work, on `named` or else on `usual`.
    fn aside(&self, role: &str, prompt: &str, named: Option<&String>, usual: &Selection) -> Start {
        let Start { cwd, owner, timeout_seconds, idle_seconds, grace_seconds, .. } =
            self.options.clone();
        let mut start = build!(Start { cwd, owner, timeout_seconds, idle_seconds, grace_seconds });
        start.sandbox = self.options.sandbox.filter(|sandbox| *sandbox == Sandbox::None);
        (start.task_id, start.role, start.mode) =
            (Some(role.to_owned()), Some(role.to_owned()), Some(Mode::ReadOnly));
        (start.prompt, start.agent) =
            (Some(prompt.to_owned()), Some(usual.agent.clone()).filter(|it| !it.is_empty()));
        (start.provider, start.model, start.thinking) = match named {
            Some(model) => (None, Some(model.clone()), None),
            None => (usual.provider.clone(), Some(usual.model.clone()), usual.thinking.clone()),
        };
        start
    }
}

impl Supervisor {
    /// Blocks. Checks all that its runs will be asked, and starts none.
    pub(super) fn try_a_turn(
        &self,
        workflow: &Workflow,
        checkpoint: &Checkpoint,
        submitter: &Submitter,
    ) -> Result<Examined> {
        let origin = |history| {
            let handed = Handed {
                purpose: Purpose::Direct,
                history,
                plan: None,
                todo: None,
                digests: Vec::new(),
            };
            Origin { checkpoint: checkpoint.clone(), handed: Some(handed) }
        };
        let handoff = workflow.the_handoff();
        let history = (handoff.context == Context::Current).then(|| checkpoint.dir.join(HISTORY));
        let turn =
            self.examine_fork(workflow.turn(TURN.to_owned())?, origin(history), None, submitter)?;
        let (planner, worker) = (
            Selection::default(),
            turn.request.fork().map(|it| it.requested.clone()).unwrap_or_default(),
        );
        for (field, model, usual) in [
            ("summaryModel", &handoff.summary_model, &planner),
            ("verifierModel", &handoff.verifier_model, &worker),
        ] {
            let start =
                model.as_ref().map(|_| workflow.aside(VERIFIER, field, model.as_ref(), usual));
            start
                .map(|it| {
                    self.examine_fork(it, origin(None), None, submitter)
                        .map_err(|error| error.at(field))
                })
                .transpose()?;
        }
        Ok(turn)
    }
}

impl Driving {
    /// From the handoff's own files, so that the checkpoint may go.
    fn examine(
        &self,
        start: Start,
        purpose: Purpose,
        part: &str,
        background: String,
    ) -> Result<Examined> {
        let (handoff, pin) = (self.workflow.the_handoff(), &self.workflow.checkpoint);
        let history = handoff.history_sha256.clone().filter(|_| part == TURN);
        let [history, plan, todo] = [
            (HISTORY, history),
            (PLAN, handoff.plan_sha256.clone()),
            (TODO, handoff.todo_sha256.clone()),
        ]
        .map(|(name, digest)| Some((self.file(name), digest?)));
        let digests = [&history, &plan, &todo].into_iter().flatten().cloned().collect();
        let [history, plan, todo] = [history, plan, todo].map(|it| it.map(|it| it.0));
        let checkpoint = build!(Checkpoint {
            id: pin.id.clone(),
            dir: pin.dir.clone(),
            agent: handoff.agent.clone()
        });
        let origin =
            Origin { checkpoint, handed: Some(Handed { purpose, history, plan, todo, digests }) };
        let mut examined = self.runs.examine_fork(start, origin, None, &self.submitter)?;
        examined.request.part = self.workflow.part(part, part != TURN);
        examined.request.warnings.retain(|it| it.kind != WarningKind::NotCarried);
        if let Work::Agent(fork) = &mut examined.request.work {
            fork.background = background;
        }
        Ok(examined)
    }

    fn plan_text(&self) -> Result<String> {
        let plan = read_installed(&self.file(PLAN))?;
        Ok(match plan.len() {
            ..INLINE_BYTES => format!("\nThe plan:\n{}", quoted(&plan)),
            _ => "\nRead the pinned plan first.\n".to_owned(),
        })
    }

    /// What a turn is told that has not had one before it.
    fn briefing(&self) -> Result<String> {
        let handoff = self.workflow.the_handoff();
        let mut text = "\nThe plan is approved, and all of it is yours to carry out.\n".to_owned();
        if handoff.context == Context::Summary {
            text += &format!(
                "\nA summary of the conversation that led to it:\n{}",
                quoted(&read_installed(&self.file(SUMMARY_FILE))?)
            );
        }
        if handoff.context != Context::Current {
            text += &self.plan_text()?;
        }
        Ok(text)
    }

    fn note(&self) -> String {
        let note = self
            .workflow
            .the_handoff()
            .note
            .as_ref()
            .filter(|(turn, _)| *turn > self.workflow.turns());
        note.map(|(_, note)| format!("\nFrom the parent:\n{}", quoted(note))).unwrap_or_default()
    }

    pub(super) fn examine_first_turn(&self) -> Result<Examined> {
        let (handoff, plan) = (self.workflow.the_handoff(), read_installed(&self.file(PLAN))?);
        let title = plan
            .lines()
            .map(|line| line.trim_start_matches(['#', ' ']))
            .find(|it| !it.trim().is_empty());
        let title =
            format!("Implement \"{}\"", printable_line(&excerpt(title.unwrap_or("the plan"), 50)));
        let prompt = self
            .workflow
            .options
            .prompt
            .iter()
            .fold(title, |title, more| format!("{title}\n\n{more}"));
        let mut start = self.workflow.turn(prompt)?;
        start.base = handoff.worktree.as_ref().map(|it| it.info.base_revision.to_string());
        let purpose = if handoff.is_goal() { Purpose::Goal } else { Purpose::Direct };
        let mut examined = self.examine(start, purpose, TURN, self.briefing()? + &self.note())?;
        if let Some(tree) = handoff.worktree.clone() {
            let copies = handoff
                .restored
                .iter()
                .enumerate()
                .map(|(at, path)| (path.clone(), self.file(RESTORED).join(at.to_string())));
            examined.reservation = Some(Reservation::handed(
                &self.runs.root,
                tree,
                &Vec::from_iter(copies),
                &self.submitter.env,
            )?);
        }
        Ok(examined)
    }

    /// A retry, which tells it of the check and of any verdict.
    pub(super) fn examine_next_turn(&self, last: &RunId) -> Result<Examined> {
        let last = self.runs.record(last)?;
        let mut examined = self.runs.examine_retry(&last, Retry::default(), &self.submitter)?;
        let has_read_briefing = last.status.usage.turns > 0
            && last.status.session_file.as_ref().is_some_and(|it| it.exists());
        let mut text = if has_read_briefing {
            "\nThe plan is not done yet. Go on with it.\n".to_owned()
        } else {
            self.briefing()?
        };
        let verifier = self.workflow.attempts.get(VERIFIER).filter(|it| {
            it.state == State::FinishedUnreviewed && it.run.number() > last.id().number()
        });
        if let Some(verifier) = verifier {
            text +=
                &format!("\nAn independent verifier found:\n{}", self.report_of(&verifier.run)?);
        }
        if let Work::Agent(fork) = &mut examined.request.work {
            fork.background = text + &self.note();
        }
        Ok(examined)
    }

    fn report_of(&self, run: &RunId) -> Result<String> {
        let report = RunDir(&self.runs.record(run)?.status.run_dir).report();
        Ok(quoted(&capped_log::tail(&report, REPORT_BYTES).unwrap_or_default()))
    }

    /// It has none of the conversation, so that it shares none of the worker's beliefs.
    pub(super) fn examine_verifier(&self, turn: &RunId) -> Result<Examined> {
        let (workflow, handoff, status) =
            (&self.workflow, self.workflow.the_handoff(), &self.runs.record(turn)?.status);
        let usual = handoff.requested.clone().unwrap_or_default();
        let mut start = workflow.aside(VERIFIER, VERIFY, handoff.verifier_model.as_ref(), &usual);
        (start.cwd, start.group) = (Some(status.cwd.clone()), Some(workflow.id.clone()));
        (start.sandbox, start.writable) =
            (workflow.options.sandbox, workflow.options.writable.clone());
        let mut text = self.plan_text()?;
        text.extend(
            workflow
                .options
                .prompt
                .iter()
                .map(|it| format!("\nThe worker was also told:\n{}", quoted(it))),
        );
        text.extend(
            status
                .changes
                .iter()
                .map(|it| format!("\nWhat it changed:\n{}", quoted(&correction::summary(it)))),
        );
        text += &format!("\nWhat it says:\n{}", self.report_of(turn)?);
        self.examine(start, Purpose::Verifier, VERIFIER, text)
    }

    /// The implementation's model and budget are not the summary's.
    pub(super) async fn summarise(&self) -> Result<()> {
        let handoff = self.workflow.the_handoff();
        let mut usual = handoff.requested.clone().unwrap_or_default();
        // Only the agent that had the conversation can read it.
        if !agent::named(&usual.agent)?.names().contains(&&*handoff.agent) {
            usual = handoff.planner.clone().unwrap_or_default();
        } else if let Some(planner) = handoff.planner.as_ref().filter(|it| {
            handoff.summary_model.is_none() && it.qualified_model() != usual.qualified_model()
        }) {
            let (agent, env, cwd) =
                (agent::named(&usual.agent)?, &self.submitter.env, &self.workflow.cwd);
            let found = self
                .runs
                .probes
                .check(agent, agent.find_cli(env, Some(&usual.agent))?, env, cwd)
                .await?;
            let models = cli::catalog(agent, found, env, cwd).await?.models;
            if models.iter().any(|it| {
                planner.provider.as_ref().is_none_or(|provider| *provider == it.provider)
                    && it.model == planner.model
            }) {
                (usual.provider, usual.model) = (planner.provider.clone(), planner.model.clone());
            }
        }
        usual.thinking = None;
        let start = self.workflow.aside(SUMMARY, SUMMARISE, handoff.summary_model.as_ref(), &usual);
        self.admit(move |this| {
            let checkpoint = this.checkpoint()?;
            let mut examined = this.examine(start, Purpose::Summary, SUMMARY, String::new())?;
            // It has no tool that writes, so whoever changes the checkout meanwhile does it no wrong.
            examined.request.scope = Scope { path: this.file(SUMMARY_FILE), is_git: false };
            if let Work::Agent(fork) = &mut examined.request.work {
                let history = checkpoint.dir.join(HISTORY);
                let digests =
                    Vec::from_iter(checkpoint.checkpoint_sha256.map(|it| (history.clone(), it)));
                fork.handed = Some(Handed {
                    purpose: Purpose::Summary,
                    history: Some(history),
                    plan: None,
                    todo: None,
                    digests,
                });
                fork.tools = vec!["read".to_owned()];
            }
            Ok(examined)
        })
        .await
    }
}
