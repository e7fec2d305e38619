//! What the daemon shows: statuses, lists, waits, events and inboxes. All of it is worked out from a
//! snapshot of the state, so none of it can change anything or hold the engine up.

pub mod checkpoints;
pub mod compare;
pub mod digest;
pub mod events;
pub mod groups;
pub mod handoffs;
pub mod inbox;
pub mod jobs;
pub mod logs;
pub mod plans;
mod reader;
pub mod report;
pub mod runs;
pub mod schedules;
pub mod task_names;
mod view;
pub mod wait;
mod warnings;
pub mod worktrees;

pub use reader::{Publisher, Reader};
pub use view::View;
