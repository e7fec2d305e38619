//! The real Pi, Claude Code and Codex. `audit`, `history`, `plans` and `worker` are the conformance
//! suite, whose every test runs on each of the three.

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
mod extension;
mod go;
mod guard;
mod history;
mod mcp;
mod plans;
mod together;
mod worker;
