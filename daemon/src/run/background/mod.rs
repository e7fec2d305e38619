//! Runs that wait their turn, or go together.

pub mod groups;
pub mod queue;
pub mod vault;
