//! The real Pi, Claude Code and Codex. This is the conformance suite. A test that `conformance!`
//! lists runs on each of the three.

/// Makes three tests of each function, which gets a world in which that agent plans.
macro_rules! conformance {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::support::agents::{Agent, AgentWorld};

            #[test]
            fn pi() { super::$name(AgentWorld::new(Agent::Pi)) }
            #[test]
            fn claude() { super::$name(AgentWorld::new(Agent::Claude)) }
            #[test]
            fn codex() { super::$name(AgentWorld::new(Agent::Codex)) }
        }
    )*};
}

mod audit;
mod claude;
mod codex;
mod comparison;
mod doctor;
mod extension;
mod go;
mod guard;
mod history;
mod inheritance;
mod limits;
mod logins;
mod machines;
mod mcp;
mod overnight;
mod plans;
mod providers;
mod questions;
mod restrictions;
mod rooms;
mod takeover;
mod together;
mod trust;
mod wake;
mod worker;
