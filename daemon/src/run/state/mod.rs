//! What is known of runs, how it changes, and how it is stored.

pub mod admission;
pub mod advice;
pub mod archive;
pub mod folder;
pub mod group;
pub mod hooks;
pub mod ledger;
pub mod live;
pub mod machine;
pub mod outcome;
pub mod record;
pub mod request;
pub mod slots;
pub mod trespass;
