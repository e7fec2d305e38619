//! A board, as the API gives it.

use crate::run::{
    Supervisor,
    workflow::{Phase, Snapshot},
};
use cwctl_protocol::{
    build,
    plan::{Plan, PlanState, Task},
};

impl Supervisor {
    pub(super) fn describe_plan(&self, Snapshot { workflow, standing, cursor }: &Snapshot) -> Plan {
        let (board, options) = (workflow.the_board(), &workflow.options);
        let state =
            if let Phase::Plan(state) = standing.phase { state } else { PlanState::default() };
        let tasks = board.tasks.iter().map(|task| {
            let attempt = task.attempt(workflow);
            build!(Task {
                id: task.id.clone(),
                title: task.title.clone(),
                line: task.line,
                after: task.after.iter().map(|&it| board.tasks[it].id.clone()).collect(),
                wave: task.wave,
                role: task.role.clone(),
                candidate: task.candidate.clone(),
                owned_files: task.files.clone(),
                check: task.check.clone(),
                state: board.task_state(workflow, task),
                run: attempt.map(|it| it.run.clone()),
                attempts: attempt.map_or(0, |it| it.number),
                usage: attempt.map(|it| it.total_usage()).unwrap_or_default(),
                commit: attempt.and_then(|it| it.commit.clone()),
            })
        });
        let into = board
            .target_branch
            .as_deref()
            .map_or("BRANCH".into(), |it| shlex::try_quote(it).unwrap_or_default());
        let next_action = match (state, standing.needs.first()) {
            (PlanState::Finished, _) => None,
            (_, Some(need)) => Some(need.remedy.clone()),
            (PlanState::Ready, _) => Some(format!("{} --into {into}", workflow.command("finish"))),
            (PlanState::Stopped | PlanState::Paused, _) => Some(workflow.command("resume")),
            (PlanState::Pending, _) => {
                Some(format!("end that turn if it is yours; then {}", workflow.command("wait")))
            }
            _ => Some(workflow.command("wait")),
        };
        build!(Plan {
            id: workflow.id.clone(),
            title: board.title.clone(),
            model: options.model.as_ref().map(|model| match &options.provider {
                Some(provider) => format!("{provider}/{model}"),
                None => model.clone(),
            }),
            thinking: options.thinking.clone(),
            setup: workflow.own_setup(),
            check: options.check.clone(),
            state,
            checkpoint: workflow.checkpoint.id.clone(),
            cwd: workflow.cwd.clone(),
            owner: workflow.options.owner.clone(),
            branch: board.branch.clone(),
            base_revision: board.base_revision.clone(),
            target_branch: board.target_branch.clone(),
            accept_on_check: board.accept_on_check,
            retries: board.retries,
            parallel: board.parallel,
            tasks: tasks.collect(),
            attention: standing.needs.clone(),
            next_action,
            usage: workflow.usage(),
            budget: self.budget_of(workflow),
            landed: board.finish.as_ref().filter(|it| it.has_landed).map(|it| it.landing.clone()),
            warnings: workflow.warnings.clone(),
            created_at: workflow.created_at,
            cursor: *cursor,
        })
    }
}
