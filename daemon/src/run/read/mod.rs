//! The calls that look at runs, or wait for them.

pub mod events;
pub mod inbox;
pub mod logs;
pub mod query;
pub mod wait;
