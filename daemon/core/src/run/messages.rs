//! The messages that a status lists.

use cwctl_protocol::{
    event::EventKind,
    message::{Message, MessageState},
    status::Status,
};

/// A status lists this many messages, and so no more may be pending.
pub const LISTED_MESSAGES: usize = 50;

pub(super) fn post(status: &mut Status, mut message: Message) -> EventKind {
    let event = if status.state.has_ended() {
        settle(&mut message, Some(format!("the run is {}", status.state)))
    } else if !status.steerable {
        settle(&mut message, Some("the run takes no messages".to_owned()))
    } else {
        message.state = MessageState::Pending;
        EventKind::MessagePending
    };
    status.messages.push(message);
    status.messages.drain(..status.messages.len().saturating_sub(LISTED_MESSAGES));
    event
}

pub(super) fn settle(message: &mut Message, refusal: Option<String>) -> EventKind {
    let (state, event) = match refusal {
        Some(_) => (MessageState::Refused, EventKind::MessageRefused),
        None => (MessageState::Delivered, EventKind::MessageDelivered),
    };
    message.state = state;
    message.reason = refusal;
    event
}

pub(super) fn give_up(status: &mut Status, state: MessageState, reason: &str) {
    for message in
        status.messages.iter_mut().filter(|message| message.state == MessageState::Pending)
    {
        message.state = state;
        message.reason = Some(reason.to_owned());
    }
}
