//! Other machines, on which runs can be placed.

use crate::{Environment, doctor::Checks};
use serde::{Deserialize, Serialize};

/// The name of this machine in a pool.
pub const LOCAL: &str = "local";

/// A name is part of a folder's name on the machine, and of its Slurm jobs' names.
pub fn is_machine_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// A table `[machines.NAME]` of the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MachineSettings {
    /// The destination, as your own `ssh` takes it. Leave it out on a Slurm cluster itself.
    pub ssh: Option<String>,
    /// Further arguments for `ssh`.
    pub ssh_options: Vec<String>,
    /// The arguments for `sbatch`. With this, even if it is empty, each run is a Slurm job.
    pub slurm: Option<Vec<String>>,
    /// How many runs go there at once; 4 by default, or 16 under Slurm.
    pub slots: Option<usize>,
    /// Folders to put before the `PATH` of a bare shell there, which often lacks the agents.
    pub path: SearchPath,
    /// The names of the variables that its runs get from your shell. By default they get none.
    pub pass_env: Vec<String>,
    /// Whether the ignored files that `.worktreeinclude` lists may be copied there.
    pub include_files: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "folders in quotes with colons between them, or a list of folders")]
pub enum SearchPath {
    Joined(String),
    Listed(Vec<String>),
}

impl Default for SearchPath {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl SearchPath {
    pub fn folders(&self) -> Vec<&str> {
        let entries = match self {
            Self::Joined(joined) => std::slice::from_ref(joined),
            Self::Listed(listed) => listed,
        };
        // The rest of the `PATH` follows in any case.
        let is_folder = |folder: &&str| !["", "$PATH", "${PATH}"].contains(folder);
        entries.iter().flat_map(|entry| entry.split(':')).filter(is_folder).collect()
    }
}

impl MachineSettings {
    pub fn slot_count(&self) -> usize {
        self.slots.unwrap_or(if self.slurm.is_some() { 16 } else { 4 })
    }
}

/// Writes a new machine to the settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AddMachine {
    pub name: String,
    pub settings: MachineSettings,
    pub env: Option<Environment>,
}
call!("machine.add", AddMachine => Machines, changes_state: true);

/// Lists the other machines, and what runs on each.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ListMachines {
    pub env: Option<Environment>,
}
call!("machine.list", ListMachines => Machines, changes_state: false);

/// Says what a machine lacks, and how to fix that.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckMachine {
    pub name: String,
    /// First copy this machine's `cwctld` and `cwctl` there, if the platform is the same.
    pub install: bool,
    pub env: Option<Environment>,
}
call!("machine.check", CheckMachine => Checks, changes_state: true);

/// Clears a machine of what it no longer needs, and takes it out of the settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RemoveMachine {
    pub name: String,
    /// For a machine that is gone for good. Nothing is cleared there, and its runs become `unknown`.
    pub abandon: bool,
    pub env: Option<Environment>,
}
call!("machine.remove", RemoveMachine => Machines, changes_state: true);

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Machines {
    pub machines: Vec<MachineUse>,
    /// The file of the settings.
    pub file: std::path::PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct MachineUse {
    pub name: String,
    pub settings: MachineSettings,
    pub slots: usize,
    /// The runs that are placed there, and have not ended.
    pub runs: usize,
    /// How many of those are unreachable.
    pub unreachable: usize,
    /// The boards that were handed to its own daemon, and are not finished.
    pub boards: Vec<String>,
}
