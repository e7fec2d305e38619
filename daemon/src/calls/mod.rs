//! The calls that change something, with one file for each verb or small family of verbs. A call reads
//! the user's files off the engine's thread, and then sends a command.

pub mod answer;
pub mod check;
pub mod checkpoint;
pub mod confine;
pub mod diff;
pub mod doctor;
pub mod go;
pub mod group;
pub mod handoff_control;
pub mod handoff_start;
pub mod inbox;
pub mod integrate;
pub mod job;
pub mod lease;
pub mod machines;
mod on_board;
pub mod plan_amend;
pub mod plan_clear;
pub mod plan_feedback;
pub mod plan_finish;
pub mod plan_start;
pub mod prune;
pub mod queue;
pub mod recover;
pub mod schedule;
pub mod send;
pub mod start;
pub mod stop;
pub mod trial;
pub mod verdict;
pub mod worktree;
