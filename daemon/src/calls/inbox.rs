//! `inbox.acknowledge`, and the events that rooms put in the inbox.

use crate::{daemon::Daemon, effects::vault::StoredEnvironment, validate, views::View};
use cwctl_core::{
    Command,
    environment::Submitter,
    inbox::{InboxCommand, cursor_name},
};
use cwctl_protocol::{
    Result, build,
    event::Event,
    inbox::{Acknowledge, Acknowledged},
};
use cwctl_store::{RealDisk, oldest_cursor};

pub async fn acknowledge(
    daemon: &Daemon,
    Acknowledge { consumer, owner, cursor, .. }: Acknowledge,
) -> Result<Acknowledged> {
    validate::name("consumer", &consumer)?;
    if let Some(owner) = &owner {
        validate::name("owner", owner)?;
    }
    daemon.view().check_cursor(cursor)?;
    let oldest = daemon.reader.blocking(|view| oldest_cursor(&RealDisk, &view.root)).await?;
    let name = cursor_name(&consumer, owner.as_deref());
    daemon
        .engine
        .send(Command::Inbox(InboxCommand::Acknowledge {
            consumer: consumer.clone(),
            owner,
            cursor,
            oldest,
        }))
        .await?;
    Ok(build!(Acknowledged {
        consumer,
        cursor: daemon.view().inboxes.get(&name).copied().unwrap_or(cursor)
    }))
}

/// Journals an event that changes no record.
pub async fn announce(daemon: &Daemon, event: Event) -> Result<()> {
    daemon.engine.send(Command::Inbox(InboxCommand::Announce(Box::new(event)))).await.map(drop)
}

/// With this event, keeps an environment under the name of its subject, or lets that go.
pub async fn deposit(daemon: &Daemon, event: Event, submitter: Option<Submitter>) -> Result<()> {
    let stored = match submitter {
        Some(submitter) => Some(daemon.vault.store(submitter).await),
        None => None,
    };
    let environment = stored.as_ref().map(StoredEnvironment::reference);
    let command = InboxCommand::Deposit(Box::new(event), environment);
    daemon.engine.send(Command::Inbox(command)).await.map(drop)
}

/// The environment that is kept under this name. None after a reboot.
pub fn deposited(view: &View, name: &str) -> Option<Submitter> {
    Some(Submitter::clone(view.deposits.get(name)?.content()?))
}
