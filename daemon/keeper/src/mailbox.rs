//! Takes the messages that the daemon has stored, each once and in order.

use super::Keeper;
use cwctl_system::files;
use serde::{Deserialize, Serialize};

/// `message-N.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMessage {
    pub format_version: u32,
    pub text: String,
    pub eof: bool,
}

#[derive(Default)]
pub(super) struct Mailbox {
    taken: u64,
}

impl Mailbox {
    /// The next one, with its number.
    pub fn take(&mut self, keeper: &Keeper) -> Option<(u64, StoredMessage)> {
        while self.taken < keeper.control.orders().messages {
            self.taken += 1;
            match files::read_json(&keeper.state().message(self.taken)) {
                Ok(message) => return Some((self.taken, message)),
                Err(error) => keeper.control.receipt(self.taken, Some(error.message)),
            }
        }
        None
    }
}
