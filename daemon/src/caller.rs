//! Learns the environment of the process that calls.

use cwctl_agents as agent;
use cwctl_core::environment::Submitter;
use cwctl_protocol::{Environment, Error, Result, text::excerpt};
use cwctl_system::process;

/// With the environment that was sent, or else the one that the calling process started with.
pub fn identify_submitter(sent: Option<Environment>, caller: Option<i32>) -> Result<Submitter> {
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
    Ok(Submitter { env, umask: caller.and_then(process::umask) })
}
