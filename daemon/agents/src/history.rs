//! What an agent has if its conversations can be listed, read and cut at a turn.

use crate::{Cut, Driver, OpenTurn, Planning, TurnCursor, TurnProgress, Turns, json};
use cwctl_protocol::{Environment, Result};
use cwctl_system::{eager::Eager, process::Entry};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// An agent whose conversations workers can be forked from.
pub trait History: Driver + Sessions + ReadTurns + FollowTurn {}

/// Finds an agent's conversations.
pub trait Sessions {
    /// Whether only this agent writes such a line at the start of a session.
    fn recognises(&self, line: &json::Object) -> bool;
    /// The conversation from whose tool `env` comes.
    fn calling_session_id(&self, env: &Environment) -> Option<String>;
    /// The variables that name the calling conversation, where the process `caller` has outdated ones.
    fn current_identity(&self, _: &Environment, _caller: i32) -> Vec<(OsString, OsString)> {
        Vec::new()
    }
    fn calling_session(&self, env: &Environment) -> Option<PathBuf> {
        self.session_by_id(env, Path::new("/"), &self.calling_session_id(env)?)
    }
    /// `folder` is the caller's, whose settings may name a store.
    fn session_by_id(&self, env: &Environment, folder: &Path, id: &str) -> Option<PathBuf>;
    /// The newest that took place in `folder`, but for workers'.
    fn sessions_in(&self, env: &Environment, folder: &Path, limit: usize) -> Vec<PathBuf>;
    /// Whether this ancestor of a caller is the agent whose tool made the call.
    fn is_calling_process(&self, ancestor: &Entry, caller: &Environment) -> bool;
}

/// Reads the turns of a conversation.
pub trait ReadTurns {
    /// The last `limit` turns whose text is `wanted`.
    fn turns(&self, session: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns>;
    /// Of the branch that the conversation is on.
    fn planning(&self, session: &Path) -> Result<Planning>;
    /// Writes the history through the completed turn `entry`, and nothing else, to `out`.
    fn cut(&self, session: &Path, entry: &str, out: &mut Eager) -> Result<Cut>;
}

/// Follows the turn that is under way.
pub trait FollowTurn {
    fn open_turn(&self, session: &Path) -> Result<OpenTurn>;
    /// Reads on from where `turn` stands.
    fn follow_turn(&self, session: &Path, turn: &mut TurnCursor) -> Result<TurnProgress>;
}
