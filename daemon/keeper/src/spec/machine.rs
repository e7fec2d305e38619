//! The parts of a spec that have to do with other machines.

use cwctl_protocol::{
    Environment,
    machine::{LOCAL, MachineSettings},
};
use cwctl_worktree::transfer::Contents;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A machine as the settings had it when a run was admitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub settings: MachineSettings,
}

impl Machine {
    pub fn is_local(&self) -> bool {
        self.name == LOCAL
    }
}

/// Where a run may go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub pool: Vec<Machine>,
    /// The few variables that `ssh` is run with.
    pub env: Environment,
    /// The user's own checkout, whose settings travel. None outside Git.
    pub checkout: Option<PathBuf>,
}

impl Placement {
    pub fn other_machines(&self) -> impl Iterator<Item = &Machine> {
        self.pool.iter().filter(|machine| !machine.is_local())
    }
}

/// What a run has that another machine's daemon owns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Guest {
    /// The owner's checkout and control root. A cluster's nodes may have them mounted.
    pub protected: Vec<PathBuf>,
    /// The work so far.
    pub contents: Option<Box<Contents>>,
    /// This machine gave that work back itself. If its copy differs, its copy is the newer one.
    pub has_contents_already: bool,
}
