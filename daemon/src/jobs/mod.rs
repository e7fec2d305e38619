//! The files and the Git work of boards and handoffs, which their calls and their moves share. The
//! decisions are in the core. All of this blocks.

pub mod branch;
pub mod finish;
pub mod options;
pub mod reading;
pub mod restore;
pub mod staffing;
pub mod staging;
pub mod steps;
pub mod target;
pub mod todo;
