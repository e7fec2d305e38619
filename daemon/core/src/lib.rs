//! Every decision of the daemon: runs, the queue, groups, jobs and schedules.
//!
//! [`decide`] takes the state, a command and the time. It returns the next state, the changes to
//! commit and the effects to carry out. An effect answers with another command. Nothing in this
//! crate touches a file, a process or a clock.

pub mod checkpoint;
pub mod environment;
pub mod group;
pub mod inbox;
pub mod job;
pub mod lease;
pub mod lifecycle;
pub mod need;
pub mod queue;
pub mod run;
pub mod schedule;

mod archived;
mod change;
mod command;
mod effect;
mod opaque;
mod state;
mod transaction;

pub use archived::{Key, Recalled, Record, Records};
pub use change::{Change, Entry};
pub use command::{Command, Decided, Decision, Refusal, Reply, decide};
pub use effect::{Effect, Order};
pub use opaque::Opaque;
pub use state::State;
