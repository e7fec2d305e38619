//! The journal and the vault, for what is built on runs and is no part of them.

use super::{Submitter, Supervisor, state::live::Change};
use cwctl_protocol::{Result, event::Event};
use std::sync::Arc;

impl Supervisor {
    pub async fn announce(self: &Arc<Self>, event: Event) -> Result<()> {
        self.write(move |_, writer| {
            writer.commit(&event.kind, &event.subject, event.clone(), Change::Nothing)
        })
        .await
    }

    /// With this event, keeps an environment under the name of its subject, or lets that go.
    pub async fn deposit(
        self: &Arc<Self>,
        event: Event,
        submitter: Option<Submitter>,
    ) -> Result<()> {
        self.write(move |this, writer| {
            let token = submitter.map(|it| this.vault.put(Arc::new(it)).0);
            writer.commit(
                &event.kind,
                &event.subject,
                event.clone(),
                Change::Deposit(event.subject.clone(), token),
            )
        })
        .await
    }

    /// None after a reboot.
    pub fn deposited(&self, name: &str) -> Option<Submitter> {
        let token = self.ledger.view().live.deposits.get(name).cloned();
        self.vault.get(token.as_ref()).map(|it| Submitter::clone(&it))
    }
}
