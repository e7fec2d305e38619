//! Runs: admitted here, carried out by keepers, and recorded in the ledger.

pub mod keeper;
pub mod validate;

mod background;
mod evidence;
mod outside;
mod prune;
mod read;
mod review;
mod schedule;
mod state;
mod submit;
mod submitter;
mod supervisor;
mod tend;
mod trial;
mod workflow;

pub use background::vault;
pub use read::events::EventFeed;
pub use state::group::{BOARD_PREFIX, HANDOFF_PREFIX};
pub use submit::pool::Pool;
pub use submitter::{Submitter, storable};
pub use supervisor::Supervisor;
pub use tend::hooks;
pub use workflow::{Subject, is_workflow_id};
