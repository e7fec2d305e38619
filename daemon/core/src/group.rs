//! Groups: runs that complete together, and share a budget. A job's runs are the group of its id.

use crate::{
    Change, Decided, Effect, Reply, State,
    effect::Order,
    run::{self, Run, machine::Input},
    transaction::{Transaction, not_found, require_unchanged},
};
use cwctl_protocol::{
    Error, ErrorKind, RunId,
    budget::Budget,
    build,
    event::{Event, EventKind},
    status::{Kind, Usage},
    text::count,
};
use imbl::{OrdSet, Vector};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    pub terms: Terms,
    #[serde(rename = "roll")]
    pub members: Members,
    /// The latest event that changed it since it was read from the disk.
    #[serde(skip)]
    pub version: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub budget: Option<Budget>,
    /// How many members it waits for before it can be complete.
    pub size: Option<usize>,
    /// A member has joined since the last `group.completed`.
    pub is_open: bool,
    pub has_warned: bool,
    pub is_spent: bool,
    /// It was stopped, so no more members are waited for.
    pub is_cut_short: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Members {
    /// Every attempt, oldest first.
    pub runs: Vector<RunId>,
    /// How many of them are not retries.
    #[serde(rename = "members")]
    pub count: usize,
    /// The numbers of the runs that have not ended.
    pub going: OrdSet<u64>,
    /// What the runs that have ended have used.
    pub spent: Usage,
    /// The event that ended the latest of them.
    pub last_end: u64,
}

impl Group {
    /// Takes in a member's latest record.
    pub(crate) fn note(&mut self, run: &Run) {
        let members = &mut self.members;
        let is_going = members.going.contains(&run.number());
        if !run.has_ended() && !is_going {
            members.going.insert(run.number());
            members.runs.push_back(run.id().clone());
            members.count += usize::from(run.status.retry_of.is_none());
            self.terms.is_open = true;
            self.terms.is_cut_short = false;
        } else if run.has_ended() && is_going {
            members.going.remove(&run.number());
            members.spent += &run.status.usage;
            members.last_end = run.ended_seq.unwrap_or(members.last_end);
        }
        self.version = self.version.max(run.version());
    }

    pub fn is_complete(&self) -> bool {
        let has_all_members = self.members.count >= self.terms.size.unwrap_or(1);
        self.members.going.is_empty() && (self.terms.is_cut_short || has_all_members)
    }
}

#[derive(Clone, Debug)]
pub enum GroupCommand {
    /// Changes what is given. `Some(None)` lifts the budget.
    Set {
        budget: Option<Option<Budget>>,
        size: Option<usize>,
    },
    Stop,
    /// Forgets a group whose runs have all been pruned.
    Prune {
        seen: u64,
    },
}

pub(crate) fn decide(tx: &mut Transaction, name: &str, command: &GroupCommand) -> Decided<Reply> {
    match command {
        GroupCommand::Set { budget, size } => set_terms(tx, name, *budget, *size)?,
        GroupCommand::Stop => {
            let group =
                tx.find_group(name)?.ok_or_else(|| not_found("group", name, "group list"))?;
            let lacks_members = group.terms.size.is_some_and(|size| group.members.count < size);
            if lacks_members && !group.terms.is_cut_short {
                revive(tx, name)?;
                let terms = Terms { is_cut_short: true, ..group.terms.clone() };
                commit(tx, EventKind::GroupChanged, name, terms, None);
            }
            let going = tx.state.going_runs(|run| run.status.group.as_deref() == Some(name));
            run::request_stops(tx, &going)?;
            return Ok(Reply::Stopping(going));
        }
        GroupCommand::Prune { seen } => {
            require_unchanged(tx.state.groups.get(name).map_or(0, |group| group.version), *seen)?;
            let event = build!(Event { group: Some(name.to_owned()) });
            tx.commit(EventKind::GroupPruned, name, event, Change::GroupPruned(name.to_owned()));
        }
    }
    Ok(Reply::Done)
}

pub(crate) fn set_terms(
    tx: &mut Transaction,
    name: &str,
    budget: Option<Option<Budget>>,
    size: Option<usize>,
) -> Decided<()> {
    revive(tx, name)?;
    let mut terms = tx.state.groups.get(name).map(|group| group.terms.clone()).unwrap_or_default();
    if let Some(budget) = budget {
        terms = Terms { budget, has_warned: false, is_spent: false, ..terms };
    }
    if let Some(size) = size {
        terms = Terms { size: (size > 0).then_some(size), is_cut_short: false, ..terms };
    }
    commit(tx, EventKind::GroupChanged, name, terms, None);
    if budget == Some(None) {
        for agent in going_agents(&tx.state, name) {
            tx.effect(Effect::Order(agent.id().clone(), Order::Allow(None)));
        }
    }
    Ok(())
}

/// Brings a group back from the archive, if it is there.
pub(crate) fn revive(tx: &mut Transaction, name: &str) -> Decided<()> {
    if !tx.state.groups.contains_key(name)
        && let Some(group) = tx.find_group(name)?
    {
        let event = build!(Event { group: Some(name.to_owned()) });
        let members = Some(Box::new(group.members.clone()));
        let change = Change::Group { name: name.to_owned(), terms: group.terms.clone(), members };
        tx.commit(EventKind::GroupChanged, name, event, change);
    }
    Ok(())
}

/// Refuses a new worker in a group that has spent its budget.
pub(crate) fn require_budget(tx: &Transaction, name: &str) -> Decided<()> {
    if tx.find_group(name)?.is_none_or(|group| !group.terms.is_spent) {
        return Ok(());
    }
    let problem = format!("the group `{name}` has spent its budget");
    let hint = format!(
        "Raise it with `cwctl group set {} --budget-usd USD`, or with --budget-tokens.",
        shlex::try_quote(name).unwrap_or_default()
    );
    Err(Error::new(ErrorKind::BudgetSpent, problem, hint).into())
}

/// Follows up any change to a group or to one of its members.
pub(crate) fn advance(tx: &mut Transaction, name: &str) -> Decided<()> {
    enforce_budget(tx, name)?;
    let Some(group) = tx.state.groups.get(name).cloned() else { return Ok(()) };
    if group.terms.is_open && group.is_complete() {
        let text = format!("{} ended", count(group.members.count, "member has", "members have"));
        let terms = Terms { is_open: false, ..group.terms.clone() };
        commit(
            tx,
            EventKind::GroupCompleted,
            name,
            terms,
            Some((text, group.members.spent.clone())),
        );
    }
    Ok(())
}

fn going_agents(state: &State, name: &str) -> Vec<Arc<Run>> {
    let numbers = state.groups.get(name).into_iter().flat_map(|group| &group.members.going);
    let runs = numbers.filter_map(|number| state.runs.get(number));
    runs.filter(|run| run.status.kind == Kind::Agent).cloned().collect()
}

/// Each keeper is told what is left for it, and stops by itself. So the budget also bounds each
/// member while no daemon runs.
fn enforce_budget(tx: &mut Transaction, name: &str) -> Decided<()> {
    let Some(group) = tx.state.groups.get(name) else { return Ok(()) };
    let Some(budget) = group.terms.budget else { return Ok(()) };
    let mut terms = group.terms.clone();
    let mut total = group.members.spent.clone();
    let agents = going_agents(&tx.state, name);
    for agent in &agents {
        total += &agent.status.usage;
    }
    for agent in agents.iter().filter(|agent| !agent.is_held()) {
        let allowance = left_for(budget, &total, &agent.status.usage);
        tx.effect(Effect::Order(agent.id().clone(), Order::Allow(Some(allowance))));
    }
    let text = format!("the group `{name}` has spent {}", budget.describe(&total));
    let figures = Some((text.clone(), total.clone()));
    if budget.is_reached(Budget::WARNING, &total) && !terms.has_warned {
        terms.has_warned = true;
        commit(tx, EventKind::GroupBudgetWarning, name, terms.clone(), figures.clone());
    }
    if budget.is_reached(1.0, &total) {
        if !terms.is_spent {
            commit(
                tx,
                EventKind::GroupBudgetSpent,
                name,
                Terms { is_spent: true, ..terms },
                figures,
            );
        }
        for agent in agents.iter().filter(|agent| agent.is_held()) {
            run::apply(tx, agent.id(), Input::BudgetSpent(text.clone()))?;
        }
    }
    Ok(())
}

/// The budget, less what the other members have spent.
fn left_for(budget: Budget, total: &Usage, own: &Usage) -> Budget {
    let others_tokens = total.total_tokens.saturating_sub(own.total_tokens);
    let others_usd = total.cost_usd - own.cost_usd;
    build!(Budget {
        tokens: budget.tokens.map(|tokens| tokens.saturating_sub(others_tokens)),
        usd: budget.usd.map(|usd| (usd - others_usd).max(0.0)),
    })
}

fn commit(
    tx: &mut Transaction,
    kind: EventKind,
    name: &str,
    terms: Terms,
    figures: Option<(String, Usage)>,
) {
    let (text, usage) = figures.unzip();
    let event = build!(Event { group: Some(name.to_owned()), text, usage });
    tx.commit(kind, name, event, Change::Group { name: name.to_owned(), terms, members: None });
    tx.due.groups.insert(name.to_owned());
}
