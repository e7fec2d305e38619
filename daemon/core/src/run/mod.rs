//! Runs: one worker, command or chore under one keeper.

mod admission;
mod advice;
mod commands;
mod following;
mod input;
pub mod machine;
mod messages;
mod pause;
mod questions;
mod record;
mod report;
mod review;
mod trespass;

pub use admission::{Admission, NewRun, Sponsor, rebuild, rehearse, repeated_run};
pub use advice::advise;
pub use commands::RunCommand;
pub use record::{Examination, Idempotency, Part, Run, STATUS_FORMAT};
pub use report::{
    Ending, KeeperPause, MachineWait, Notice, NoticeKind, Observed, Outcome, ParentChange, Receipt,
    Report, WorktreeChange,
};
pub use review::{
    chore_in_the_way, require_at_rest, require_current_chore, require_judgeable, require_retriable,
};

pub(crate) use admission::admit;
pub(crate) use commands::{apply, decide, request_stops, resume, supply_environment};
pub use messages::LISTED_MESSAGES;
pub(crate) use pause::follow_holds;
pub use pause::{Stall, Takeover};
pub use questions::answerable;
