//! What a run inherits from whoever submitted it. But for a few variables, this never reaches a
//! disk or a log.

use cwctl_agents as agent;
use cwctl_protocol::{Environment, Error, Result, text::excerpt};
use cwctl_system::process;
use serde::{Deserialize, Serialize};

/// All that may be kept on disk of an environment.
const STORABLE: [&str; 14] = [
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "TZ",
    "CWCTL_ROOT",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "SELESAI_CLI",
    "PI_CODING_AGENT_DIR",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Submitter {
    pub env: Environment,
    pub umask: Option<u16>,
}

pub fn storable(env: &Environment) -> Environment {
    env.iter()
        .filter(|(name, _)| STORABLE.contains(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

impl Submitter {
    pub fn minimal(&self) -> Self {
        Self { env: storable(&self.env), umask: self.umask }
    }

    /// With the environment that was sent, else the one that the calling process started with.
    pub fn identify(sent: Option<Environment>, caller: Option<i32>) -> Result<Self> {
        let env = sent.or_else(|| process::environment(caller?)).ok_or_else(|| {
            Error::invalid("the caller's environment cannot be read", "Send it as `env`.")
        })?;
        let is_impossible = |(name, value): &(&str, &std::ffi::OsStr)| {
            name.is_empty() || name.contains(['=', '\0']) || value.as_encoded_bytes().contains(&0)
        };
        if let Some((name, _)) = env.iter().find(is_impossible) {
            let name = excerpt(name.split('=').next().unwrap_or_default(), 80);
            return Err(Error::invalid(
                format!("the variable `{name}` in `env` cannot be passed to a process"),
                "A name is not empty and holds no `=`, and nothing holds a NUL.",
            ));
        }
        let env = caller.into_iter().fold(env, agent::with_current_identity);
        Ok(Self { env, umask: caller.and_then(process::umask) })
    }
}
