//! The parts of a running daemon, for the calls and the effects that use them.

use crate::{
    effects::{executor::Executor, hooks::RunningHooks, keepers::Keepers, vault::Vault},
    engine::Engine,
    machines::near::OtherMachines,
    views::{Reader, View},
};
use cwctl_agents::cli::Probes;
use cwctl_store::Damage;
use cwctl_system::{blocking, root::Root};
use std::sync::Arc;
use tokio::sync::{Mutex, Notify};

/// Only the engine changes the state, and it takes no lock. The two locks here order the work on
/// files that goes with a command. Whoever needs both takes `housekeeping` first.
pub struct Daemon {
    pub root: Root,
    pub engine: Engine,
    pub reader: Reader,
    pub executor: Box<dyn Executor>,
    pub machines: Arc<OtherMachines>,
    pub keepers: Keepers,
    pub hooks: RunningHooks,
    pub vault: Vault,
    /// Wakes the clock when a schedule has changed.
    pub alarm: Notify,
    pub probes: Probes,
    /// The damage that this daemon found in the journal when it started.
    pub damage: Option<Damage>,
    /// Held while records are archived or pruned, since those two must not cross.
    pub housekeeping: Mutex<()>,
    /// Held from the writing of a file, such as a run's spec or a message, until the command that
    /// makes it count. Pruning holds it while it removes what such a command could come to need.
    pub submissions: Mutex<()>,
}

impl Daemon {
    /// A snapshot of the state as it is now.
    pub fn view(&self) -> View {
        self.reader.view()
    }

    /// Runs work on files off the runtime's thread.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let daemon = self.clone();
        blocking(move || work(&daemon)).await
    }
}
