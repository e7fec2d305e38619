//! The daemon's side of keepers: starting, following and taking them over.

pub mod attend;
pub mod hooks;
pub mod launch;

pub mod lost;
pub mod messages;
pub mod startup;
