//! What consumers have read, and the events that rooms add.

use crate::{
    Change, Decided, Effect, Reply, environment::EnvironmentRef, transaction::Transaction,
};
use cwctl_protocol::{
    Error, ErrorKind,
    event::{Event, EventKind},
};

const CONSUMERS: usize = 10_000;

#[derive(Clone, Debug)]
pub enum InboxCommand {
    /// `oldest` is the cursor from which the journal still has every event.
    Acknowledge { consumer: String, owner: Option<String>, cursor: u64, oldest: u64 },
    /// Journals an event that changes no record.
    Announce(Box<Event>),
    /// With this event, keeps an environment under the name of its subject, or lets that go.
    Deposit(Box<Event>, Option<EnvironmentRef>),
}

pub(crate) fn decide(tx: &mut Transaction, command: &InboxCommand) -> Decided<Reply> {
    match command {
        InboxCommand::Acknowledge { consumer, owner, cursor, oldest } => {
            let name = cursor_name(consumer, owner.as_deref());
            let known = tx.state.inboxes.get(&name).copied();
            let current = tx.state.inboxes.values().filter(|cursor| *cursor >= oldest);
            if known.is_none() && current.count() >= CONSUMERS {
                let problem = format!("there are {CONSUMERS} consumers");
                return Err(
                    Error::new(ErrorKind::Limit, problem, "Use the same name each time.").into()
                );
            }
            if known < Some(*cursor) {
                let change =
                    Change::Acknowledged { consumer: name, cursor: *cursor, oldest: *oldest };
                tx.commit(EventKind::InboxAcknowledged, consumer, Event::default(), change);
            }
        }
        InboxCommand::Announce(event) => {
            tx.commit(event.kind.clone(), &event.subject, Event::clone(event), Change::Nothing);
        }
        InboxCommand::Deposit(event, environment) => {
            let change = Change::Deposit(event.subject.clone(), environment.clone());
            tx.commit(event.kind.clone(), &event.subject, Event::clone(event), change);
            tx.effect(Effect::UpdateVault);
        }
    }
    Ok(Reply::Done)
}

/// The name under which a cursor is kept. A cursor that passed over other owners' items must not
/// stand for them.
pub fn cursor_name(consumer: &str, owner: Option<&str>) -> String {
    match owner {
        Some(owner) if owner != consumer => format!("{consumer}\n{owner}"),
        _ => consumer.to_owned(),
    }
}
