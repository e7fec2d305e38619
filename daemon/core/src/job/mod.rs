//! Jobs: a graph of tasks, each with its attempts, under one policy.
//!
//! A board is a job of many tasks that lands on a branch. A handoff is a job of one task, and a goal
//! is a handoff with gates. A [`Survey`] says where a job stands and what its next move is. An effect
//! makes that move, and the job is surveyed again.

mod added;
mod amend;
mod attempt;
pub mod board;
mod closing;
mod commands;
pub mod contest;
mod doubt;
mod gates;
pub mod handoff;
pub mod merge_queue;
mod moves;
mod policy;
mod record;
pub mod reviews;
mod rivals;
mod survey;
mod task;
pub mod test_first;

pub use added::Cause;
pub use amend::{Amendment, Reading};
pub use attempt::Attempt;
pub use board::{Board, Landing, TaskOrder};
pub use commands::{JobCommand, Resumption, require_amendable, require_unfinished};
pub use cwctl_protocol::workflow::{BOARD_PREFIX, HANDOFF_PREFIX, is_job_id};
pub use handoff::Handoff;
pub use moves::{Look, Move, MoveResult, TaskMove};
pub use policy::{Gate, Policy};
pub use record::{Control, Job, JobKind, Pin, Trouble, WHOLE_JOB};
pub use rivals::{Repeats, earlier_handoff, repeated_job, require_alone};
pub use survey::{JobState, Survey};
pub use task::{Task, Worker};

pub(crate) use commands::{decide, prepare_for_run, supply_environment};
pub(crate) use moves::{MoveUnderWay, advance_all, require_current_move};
