//! Jobs: a graph of tasks, each with its attempts, under one policy.
//!
//! A board is a job of many tasks that lands on a branch. A handoff is a job of one task, and a goal
//! is a handoff with gates. A [`Survey`] says where a job stands and what its next move is. An effect
//! makes that move, and the job is surveyed again.

mod amend;
mod attempt;
pub mod board;
mod commands;
mod doubt;
pub mod handoff;
mod moves;
mod policy;
mod record;
mod rivals;
mod survey;
mod task;

pub use amend::{Amendment, Reading};
pub use attempt::Attempt;
pub use board::{Board, Finish, TaskOrder};
pub use commands::{JobCommand, Resumption, require_amendable, require_unfinished};
pub use handoff::Handoff;
pub use moves::{Move, MoveResult, TaskMove};
pub use policy::{Gate, Policy};
pub use record::{
    BOARD_PREFIX, Control, HANDOFF_PREFIX, Job, JobKind, Pin, Trouble, WHOLE_JOB, is_job_id,
};
pub use rivals::{Repeats, earlier_handoff, repeated_job, require_alone};
pub use survey::{JobState, Survey};
pub use task::Task;

pub(crate) use commands::{decide, prepare_for_run, supply_environment};
pub(crate) use moves::{MoveUnderWay, advance_all, require_current_move};
