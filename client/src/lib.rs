//! A client for `cwctld`, and the `cwctl` command.
//!
//! ```no_run
//! use cwctl_client::{Client, protocol::{build, endpoint, run::Wait}};
//!
//! # async fn example() -> cwctl_client::protocol::Result<()> {
//! let client = Client::connect_or_start(&endpoint::control_root()?).await?;
//! let waited = client.call(&build!(Wait { runs: vec!["r1-kfx".into()] })).await?;
//! assert!(waited.waiting || waited.runs[0].state.has_ended());
//! # Ok(())
//! # }
//! ```

pub mod cli;

mod autostart;
mod client;
mod events;
mod service;
mod silence;
mod transport;

pub use client::Client;
pub use cwctl_protocol as protocol;
pub use events::Events;
