//! `group.set` and `group.stop`.

use super::stop::stop_runs;
use crate::{
    daemon::Daemon,
    validate,
    views::groups::{find_group, group_status},
};
use cwctl_core::{Command, group::GroupCommand};
use cwctl_protocol::{
    Error, Result,
    group::{Group, SetGroup},
};

pub async fn set_group(daemon: &Daemon, call: SetGroup) -> Result<Group> {
    validate::name("group", &call.group)?;
    let budget = call.budget.map(validate::budget).transpose()?;
    if budget.is_none() && call.size.is_none() {
        return Err(Error::invalid(
            "neither a budget nor a size was given",
            "As in --budget-usd 20 or --size 3.",
        ));
    }
    daemon
        .engine
        .send(Command::Group(call.group.clone(), GroupCommand::Set { budget, size: call.size }))
        .await?;
    group_status(&daemon.reader, call.group).await
}

pub async fn stop_group(daemon: &Daemon, name: String) -> Result<Group> {
    let wanted = name.clone();
    daemon.reader.blocking(move |view| find_group(view, &wanted)).await?;
    let command = Command::Group(name.clone(), GroupCommand::Stop);
    stop_runs(daemon, command, |run| run.status.group.as_ref() == Some(&name)).await?;
    group_status(&daemon.reader, name).await
}
