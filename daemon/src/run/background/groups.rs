//! Groups: their completion, their budgets, and the calls about them.

use crate::run::{
    Supervisor,
    state::{
        group::{Group, Terms},
        ledger::Writer,
        live::Change,
        machine::Input,
        record::Record,
        request::Request,
    },
    validate,
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    budget::Budget,
    build,
    event::Event,
    group::{self, Groups, SetGroup},
    input::suggest,
    status::{Kind, Usage},
    text::count,
};
use cwctl_system::{blocking, files};
use std::{collections::BTreeMap, fs, sync::Arc};

impl Supervisor {
    /// Blocks.
    pub(in crate::run) fn group(&self, name: &str) -> Result<Group> {
        self.find_group(name)?.ok_or_else(|| {
            let known = self.all_groups();
            let hint = suggest(name, known.keys().map(String::as_str));
            let hint = hint.unwrap_or(
                "A run joins one with --group. `cwctl group list` shows them.".to_owned(),
            );
            Error::new(ErrorKind::NotFound, format!("there is no group `{name}`"), hint)
        })
    }

    pub(in crate::run) fn find_group(&self, name: &str) -> Result<Option<Group>> {
        let live = self.ledger.view().live.groups.get(name).cloned();
        live.map_or_else(
            || Ok(Group::read(&self.root.group(name))?.map(|it| it.1)),
            |it| Ok(Some(it)),
        )
    }

    fn all_groups(&self) -> BTreeMap<String, Group> {
        let live = self.ledger.view().live.groups.clone();
        let files = fs::read_dir(self.root.groups()).into_iter().flatten().flatten();
        files.filter_map(|file| Group::read(&file.path()).ok()?).chain(live).collect()
    }

    /// Blocks. The latest attempts that are still on record.
    pub(in crate::run) fn members(&self, group: &Group) -> Vec<Arc<Record>> {
        let records = group.roll.runs.iter().filter_map(|run| self.ledger.record(run.number()));
        records.filter(|record| record.status.retried_by.is_none()).collect()
    }

    pub(in crate::run) fn describe_group(
        name: &str,
        group: &Group,
        members: &[Arc<Record>],
    ) -> group::Group {
        let Terms { budget, size, .. } = group.terms;
        let mut described = build!(group::Group {
            name: name.to_owned(),
            complete: group.is_complete(),
            members: members.len(),
            size,
            budget,
            usage: group.roll.spent.clone(),
        });
        for status in members.iter().map(|member| &member.status) {
            *described.states.entry(status.state.to_string()).or_default() += 1;
            described.ended_badly += usize::from(status.state.ended_badly());
            if group.roll.going.contains(&status.id.number()) {
                described.usage += &status.usage;
            }
        }
        described
    }

    pub async fn group_status(self: &Arc<Self>, name: String) -> Result<group::Group> {
        let this = self.clone();
        blocking(move || {
            this.group(&name).map(|it| Self::describe_group(&name, &it, &this.members(&it)))
        })
        .await
    }

    pub async fn list_groups(self: &Arc<Self>) -> Groups {
        let this = self.clone();
        blocking(move || {
            let mut groups: Vec<_> = this.all_groups().into_iter().collect();
            groups.sort_by_key(|(_, it)| {
                std::cmp::Reverse(it.roll.runs.last().map_or(u64::MAX, |run| run.number()))
            });
            let newest = groups.iter().take(cwctl_protocol::limits::PAGE_ITEMS);
            build!(Groups {
                groups: newest
                    .map(|(name, it)| Self::describe_group(name, it, &this.members(it)))
                    .collect()
            })
        })
        .await
    }

    pub async fn set_group(self: &Arc<Self>, call: SetGroup) -> Result<group::Group> {
        validate::name("group", &call.group)?;
        let budget = call.budget.map(validate::budget).transpose()?;
        if budget.is_none() && call.size.is_none() {
            return Err(Error::invalid(
                "neither a budget nor a size was given",
                "As in --budget-usd 20 or --size 3.",
            ));
        }
        let name = call.group.clone();
        self.write(move |this, writer| this.set_terms(writer, &name, budget, call.size)).await?;
        self.group_status(call.group).await
    }

    /// Changes what is given.
    pub(in crate::run) fn set_terms(
        &self,
        writer: &mut Writer,
        name: &str,
        budget: Option<Option<Budget>>,
        size: Option<usize>,
    ) -> Result<()> {
        self.revive_group(writer, name)?;
        let mut terms = self.terms(name).unwrap_or_default();
        if let Some(budget) = budget {
            (terms.budget, terms.has_warned, terms.is_spent) = (budget, false, false);
        }
        terms.is_cut_short &= size.is_none();
        terms.size = size.or(terms.size).filter(|&size| size > 0);
        commit(writer, "group.changed", name, terms, None)
    }

    pub async fn stop_group(self: &Arc<Self>, name: String) -> Result<group::Group> {
        let group = name.clone();
        let stopping = self.write(move |this, writer| {
            let Group { mut terms, roll } = this.group(&group)?;
            let going = this.live_where(|run| run.status.group.as_ref() == Some(&group));
            let lacks_members = terms.size.is_some_and(|size| roll.members < size);
            if lacks_members && !std::mem::replace(&mut terms.is_cut_short, true) {
                this.revive_group(writer, &group)?;
                commit(writer, "group.changed", &group, terms, None)?;
            }
            this.request_stops(writer, going)
        });
        self.await_ends(&stopping.await?).await?;
        self.group_status(name).await
    }

    fn terms(&self, name: &str) -> Option<Terms> {
        self.ledger.view().live.groups.get(name).map(|group| group.terms.clone())
    }

    pub(in crate::run) fn revive_group(&self, writer: &mut Writer, name: &str) -> Result<()> {
        if self.terms(name).is_some() {
            return Ok(());
        }
        let Some((name, Group { terms, roll })) = Group::read(&self.root.group(name))? else {
            return Ok(());
        };
        let event = build!(Event { group: Some(name.clone()) });
        writer.commit(
            "group.changed",
            &name.clone(),
            event,
            Change::Group { name, terms, roll: Some(Box::new(roll)) },
        )
    }

    /// Before its member is admitted.
    pub(in crate::run) fn prepare_group(
        &self,
        writer: &mut Writer,
        request: &Request,
    ) -> Result<()> {
        let Some(name) = &request.group else { return Ok(()) };
        self.revive_group(writer, name)?;
        if request.kind() == Kind::Agent && self.terms(name).is_some_and(|terms| terms.is_spent) {
            let hint = "Raise it with `cwctl group set`, or use another group.";
            return Err(Error::new(
                ErrorKind::BudgetSpent,
                format!("the group `{name}` has spent its budget"),
                hint,
            ));
        }
        Ok(())
    }

    /// After any change to a group or a member. Safe to repeat.
    pub(in crate::run) fn tend_group(
        self: &Arc<Self>,
        writer: &mut Writer,
        name: &str,
    ) -> Result<()> {
        self.enforce_budget(writer, name)?;
        let view = self.ledger.view();
        let Some(group) =
            view.live.groups.get(name).filter(|it| it.terms.is_open && it.is_complete())
        else {
            return Ok(());
        };
        let (terms, usage) =
            (Terms { is_open: false, ..group.terms.clone() }, group.roll.spent.clone());
        let text = format!("{} ended", count(group.roll.members, "member has", "members have"));
        drop(view);
        commit(writer, "group.completed", name, terms, Some((text, usage)))
    }

    /// Each keeper is told what is left for it, and stops by itself. So the budget also bounds
    /// each member while no daemon runs.
    fn enforce_budget(self: &Arc<Self>, writer: &mut Writer, name: &str) -> Result<()> {
        let view = self.ledger.view();
        let Some(Group { terms, roll }) = view.live.groups.get(name) else { return Ok(()) };
        let (mut terms, mut total) = (terms.clone(), roll.spent.clone());
        if terms.budget.is_none() && !writer.has_changed_terms {
            return Ok(());
        }
        let going = roll.going.iter().filter_map(|number| view.live.runs.get(number));
        let agents: Vec<_> = going.filter(|run| run.status.kind == Kind::Agent).cloned().collect();
        drop(view);
        agents.iter().for_each(|run| total += &run.status.usage);
        for run in agents.iter().filter(|run| !run.is_held()) {
            let allowance = terms.budget.map(|budget| left_for(budget, &total, &run.status.usage));
            self.give_orders(run.id(), |orders| orders.allowance = allowance);
        }
        let Some(budget) = terms.budget else { return Ok(()) };
        let text = format!("the group `{name}` has spent {}", budget.describe(&total));
        if budget.is_reached(Budget::WARNING, &total)
            && !std::mem::replace(&mut terms.has_warned, true)
        {
            commit(
                writer,
                "group.budget-warning",
                name,
                terms.clone(),
                Some((text.clone(), total.clone())),
            )?;
        }
        if budget.is_reached(1.0, &total) {
            if !std::mem::replace(&mut terms.is_spent, true) {
                commit(writer, "group.budget-spent", name, terms, Some((text.clone(), total)))?;
            }
            for run in agents.iter().filter(|run| run.is_held()) {
                self.apply(writer, run.id(), Input::BudgetSpent(text.clone()))?;
            }
        }
        Ok(())
    }

    /// Blocks. A group goes with its last run.
    pub(in crate::run) fn prune_groups(&self) -> Result<()> {
        for (name, group) in self.all_groups() {
            if !group.roll.runs.is_empty()
                && group.roll.runs.iter().all(|run| self.ledger.record(run.number()).is_none())
            {
                let mut writer = self.ledger.writer();
                if self.find_group(&name)?.as_ref() == Some(&group) {
                    files::remove_all(&self.root.group(&name))?;
                    let event = build!(Event { group: Some(name.clone()) });
                    writer.commit(
                        "group.pruned",
                        &name,
                        event,
                        Change::GroupPruned(name.clone()),
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// The budget, less what the others have spent.
fn left_for(budget: Budget, total: &Usage, own: &Usage) -> Budget {
    build!(Budget {
        tokens: budget
            .tokens
            .map(|it| it.saturating_sub(total.total_tokens.saturating_sub(own.total_tokens))),
        usd: budget.usd.map(|it| (it - (total.cost_usd - own.cost_usd)).max(0.0)),
    })
}

fn commit(
    writer: &mut Writer,
    kind: &str,
    name: &str,
    terms: Terms,
    news: Option<(String, Usage)>,
) -> Result<()> {
    let (text, usage) = news.unzip();
    let event = build!(Event { group: Some(name.to_owned()), text, usage });
    writer.commit(kind, name, event, Change::Group { name: name.to_owned(), terms, roll: None })
}
