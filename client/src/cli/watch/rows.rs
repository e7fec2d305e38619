//! The list: boards with their tasks, handoffs, groups with their members, and the other runs.

use crate::cli::{
    output::{FAINT, Output, STRONG, Span},
    show,
};
use cwctl_protocol::{
    RunId,
    group::Group,
    handoff::Handoff,
    plan::{Plan, PlanState},
    status::Status,
};
use std::collections::HashSet;

#[derive(Clone, Default)]
pub struct Overview {
    pub plans: Vec<Plan>,
    pub handoffs: Vec<Handoff>,
    pub groups: Vec<Group>,
    pub runs: Vec<Status>,
}

#[derive(Clone, PartialEq)]
pub enum Key {
    Plan(String),
    /// Its board and its id, so that it stays selected through a retry.
    Task(String, String),
    Handoff(String),
    Group(String),
    Run(RunId),
}

pub struct Row {
    pub key: Key,
    pub run: Option<RunId>,
    /// Its name, its state, its cost, and what it is or does.
    pub cells: [Span; 4],
}

impl Overview {
    pub fn status(&self, run: &RunId) -> Option<&Status> {
        self.runs.iter().find(|it| it.id == *run)
    }

    pub fn plan(&self, id: &str) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.id == id)
    }

    /// Without all else that goes on.
    pub fn keep_only(&mut self, board: &str) {
        self.plans.retain(|plan| plan.id == board);
        self.runs.retain(|run| run.part_of.as_deref() == Some(board));
        self.handoffs.clear();
        self.groups.clear();
    }

    fn open_plans(&self) -> impl Iterator<Item = &Plan> {
        self.plans.iter().filter(|it| it.state != PlanState::Finished)
    }

    /// Those of open boards that are too old to be among the recent.
    pub fn unlisted_runs(&self) -> Vec<RunId> {
        let runs =
            self.open_plans().flat_map(|plan| &plan.tasks).filter_map(|task| task.run.clone());
        runs.filter(|run| self.status(run).is_none()).collect()
    }

    /// What still needs anything comes first.
    pub fn rows(&self) -> Vec<Row> {
        let is_recent = |name: &String| self.runs.iter().any(|it| it.group.as_ref() == Some(name));
        let (mut open, mut over) = (Vec::new(), Vec::new());
        for plan in &self.plans {
            match plan.state {
                PlanState::Finished => {
                    over.extend(is_recent(&plan.id).then(|| self.of_plan(plan).remove(0)))
                }
                _ => open.extend(self.of_plan(plan)),
            }
        }
        for it in self.handoffs.iter().filter(|it| it.run.is_none() || is_recent(&it.id)) {
            let about = it.reason.clone().unwrap_or(show::handoff::terms(it));
            let cells = [
                Span::styled(format!("handoff {}", it.id), STRONG),
                show::handoff::state(it),
                Span::plain(show::run::cost(&it.usage)),
                Span::plain(about),
            ];
            open.push(Row { key: Key::Handoff(it.id.clone()), run: it.run.clone(), cells });
        }
        let loose = || self.runs.iter().filter(|it| it.part_of.is_none());
        let groups = HashSet::<_>::from_iter(loose().filter_map(|it| it.group.as_ref()));
        let listed = Vec::from_iter(self.groups.iter().filter(|it| groups.contains(&it.name)));
        for it in &listed {
            let cells = [
                Span::styled(format!("group {}", it.name), STRONG),
                show::group::state(it),
                Span::plain(show::run::cost(&it.usage)),
                Span::plain(show::group::members(it)),
            ];
            let rows = if it.complete { &mut over } else { &mut open };
            rows.push(Row { key: Key::Group(it.name.clone()), run: None, cells });
            rows.extend(
                loose()
                    .filter(|run| run.group.as_ref() == Some(&it.name))
                    .map(|run| of_run(run, "  ")),
            );
        }
        for run in
            loose().filter(|run| listed.iter().all(|it| run.group.as_ref() != Some(&it.name)))
        {
            if run.state.has_ended() { &mut over } else { &mut open }.push(of_run(run, ""));
        }
        open.into_iter().chain(over).collect()
    }

    fn of_plan(&self, plan: &Plan) -> Vec<Row> {
        let cells = [
            Span::styled(format!("board {}", plan.id), STRONG),
            show::plan::state(plan),
            Span::plain(show::run::cost(&plan.usage)),
            Span::plain(
                format!("{} · {}", plan.title, show::plan::progress(plan))
                    .trim_start_matches(" · "),
            ),
        ];
        let tasks = plan.tasks.iter().map(|task| {
            let going =
                task.run.as_ref().and_then(|it| self.status(it)).filter(|it| !it.state.has_ended());
            let doing = going
                .map(show::run::result)
                .filter(|it| !it.text.is_empty())
                .map(|it| format!(" · {}", it.text));
            let name = format!("  {} {}", task.id, task.run.as_ref().map_or("", |it| it.as_str()));
            let about = Span::plain(format!("{}{}", task.title, doing.unwrap_or_default()));
            let cells = [
                Span::plain(name),
                show::plan::task_state(task.state),
                Span::plain(show::run::cost(&task.usage)),
                about,
            ];
            Row { key: Key::Task(plan.id.clone(), task.id.clone()), run: task.run.clone(), cells }
        });
        [Row { key: Key::Plan(plan.id.clone()), run: None, cells }]
            .into_iter()
            .chain(tasks)
            .collect()
    }

    /// As its own command would print it.
    pub fn describe(&self, row: &Row, out: Output) {
        match (&row.key, row.run.as_ref().and_then(|it| self.status(it))) {
            (Key::Handoff(id), _) => self
                .handoffs
                .iter()
                .filter(|it| it.id == *id)
                .for_each(|it| show::handoff::whole(out, it)),
            (_, Some(status)) => show::run::whole(out, status),
            (Key::Plan(id), _) => self
                .plans
                .iter()
                .filter(|it| it.id == *id)
                .for_each(|it| show::plan::whole(out, it)),
            (Key::Group(name), _) => self
                .groups
                .iter()
                .filter(|it| it.name == *name)
                .for_each(|it| show::group::summary(out, it)),
            _ => out.spans(&[Span::styled("It has no run.", FAINT)]),
        }
    }
}

fn of_run(run: &Status, indent: &str) -> Row {
    let work = run.command.as_deref().map_or(run.task_id.clone(), show::command);
    let about = [work, show::run::result(run).text].into_iter().filter(|it| !it.is_empty());
    let cells = [
        Span::plain(format!("{indent}{}", run.id)),
        show::run::state(run),
        Span::plain(show::run::cost(&run.usage)),
        Span::plain(Vec::from_iter(about).join(" · ")),
    ];
    Row { key: Key::Run(run.id.clone()), run: Some(run.id.clone()), cells }
}
