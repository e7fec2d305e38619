//! Runs: admitted here, carried out by keepers, and recorded in the ledger.

pub mod hooks;
pub mod keeper;
pub mod validate;

mod admit;
mod advice;
mod archive;
mod attempts;
mod attend;
mod checkpoints;
mod chores;
mod correction;
mod diff;
mod events;
mod evidence;
mod folder;
mod integrate;
mod launch;
mod leases;
mod ledger;
mod link;
mod logs;
mod lost;
mod machine;
mod outcome;
mod pool;
mod prune;
mod query;
mod record;
mod request;
mod retry;
mod routing;
mod start;
mod startup;
mod submitter;
mod supervisor;
mod trespass;
mod verdict;
mod wait;
mod workplace;
mod worktrees;

pub use events::EventFeed;
pub use submitter::Submitter;
pub use supervisor::Supervisor;
