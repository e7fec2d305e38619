//! End-to-end tests: the real binaries, real Git, and the real agents on a scripted model. A fake
//! worker shows the faults that a real one cannot be made to.
#![allow(clippy::unwrap_used)]

mod support;

mod agents;
mod answers;
mod api;
mod audit;
mod background;
mod bootstrap;
mod chaos;
mod checkpoint;
mod cli;
#[cfg(debug_assertions)]
mod crash_points;
mod daemon;
mod damage;
mod doctor;
mod events;
mod evidence;
mod frozen;
mod go;
mod hold;
mod hooks;
mod hosts;
mod inputs;
mod integrate;
mod leases;
mod limits;
mod lost;
mod machines;
mod manual;
mod output;
mod plans;
mod processes;
mod prune;
mod real_pi;
mod reattach;
mod released;
mod removal;
mod retry;
mod rooms;
mod safety;
mod sandbox;
mod service;
mod sessions;
mod start;
mod this_turn;
mod verdicts;
mod wait;
#[cfg(debug_assertions)]
mod worktree_crashes;
mod worktrees;
