//! Runs: admitted here, carried out by keepers, and recorded in the ledger.

pub mod keeper;
pub mod validate;

mod admit;
mod archive;
mod attend;
mod checkpoints;
mod events;
mod folder;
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
mod routing;
mod start;
mod startup;
mod submitter;
mod supervisor;

mod wait;

pub use events::EventFeed;
pub use submitter::Submitter;
pub use supervisor::Supervisor;
