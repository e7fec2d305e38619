//! A run's work, and the chores that change it in Git. Calls and moves share these.

pub mod chores;
pub mod integration;
pub mod work;
