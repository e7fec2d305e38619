//! Runs: admitted here, carried out by keepers, and recorded in the ledger.

pub mod keeper;
pub mod validate;

mod archive;
mod attend;
mod checkpoints;
mod events;
mod folder;
mod ledger;
mod link;
mod logs;
mod machine;
mod outcome;
mod pool;
mod query;
mod record;
mod recovery;
mod request;
mod routing;
mod start;
mod submitter;
mod supervisor;

mod wait;

pub use events::EventFeed;
pub use submitter::Submitter;
pub use supervisor::Supervisor;
