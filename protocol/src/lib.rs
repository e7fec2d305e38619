//! The vocabulary of the `cwctld` API: requests, replies, events and errors.
//!
//! Every request type is a [`Call`], which names its method and its reply. Messages gain fields
//! and words over time, so they are `#[non_exhaustive]`: make them with [`build!`].

#[macro_use]
mod macros;
#[macro_use]
pub mod workflow;
#[macro_use]
pub mod plan;

pub mod budget;
pub mod checkpoint;
pub mod daemon;
pub mod digest;
pub mod doctor;
pub mod endpoint;
pub mod event;
pub mod evidence;
pub mod exec;
pub mod go;
pub mod group;
pub mod handoff;
pub mod host;
pub mod inbox;
pub mod input;
pub mod lease;
pub mod limits;
pub mod machine;
pub mod message;
pub mod pause;
pub mod prune;
pub mod pull_request;
pub mod question;
pub mod queue;
pub mod recover;
pub mod review;
pub mod reviewer;
pub mod role;
pub mod run;
pub mod schedule;
pub mod session;
pub mod share;
pub mod status;
pub mod text;
pub mod worktree;

mod environment;
mod error;
mod event_kind;
mod failure;
mod id;
mod warning_kind;

pub use environment::{Environment, RUN_ID_VARIABLE, RUN_ROOT_VARIABLE};
pub use error::{Error, ErrorKind, Result};
pub use id::{CheckpointId, ObjectId, RunId, Sha256};

/// The version of `cwctl` and `cwctld`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Stands for a `Timestamp` in schemas.
#[derive(schemars::JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
struct Time(#[expect(dead_code)] String);

/// The parameters of one JSON-RPC method.
pub trait Call: serde::Serialize + serde::de::DeserializeOwned + Send + 'static {
    const METHOD: &'static str;
    /// Such a call is refused from inside a worker, and finishes even if the caller hangs up.
    const CHANGES_STATE: bool;
    type Reply: serde::Serialize + serde::de::DeserializeOwned + Clone + Send + 'static;
}

/// The schema of a string that is one of these words, each with its meaning, or a later version's word.
fn open_words_schema(known: &[(&str, &str)]) -> schemars::Schema {
    let known = known
        .iter()
        .map(|(word, meaning)| serde_json::json!({"const": word, "description": meaning.trim()}));
    let any_other = serde_json::json!({"type": "string"});
    schemars::json_schema!({"type": "string", "anyOf": Vec::from_iter(known.chain([any_other]))})
}
