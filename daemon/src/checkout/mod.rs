//! The folder that a worker works in.

pub mod git;
mod scope;

pub use scope::Scope;
