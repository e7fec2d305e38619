//! From a call that asks for work to an admitted run.

pub mod admit;
pub mod attach;
pub mod checkpoints;
pub mod confine;
pub mod exec;
mod inherit;
pub mod leases;
pub mod pool;
pub mod routing;
pub mod start;
pub mod workplace;
