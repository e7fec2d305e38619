//! What becomes of a run's work once it has ended.

pub mod attempts;
pub mod chores;
pub mod correction;
pub mod diff;
pub mod integrate;
pub mod leftovers;
pub mod restore;
pub mod retry;
pub mod verdict;
pub mod worktrees;
