//! End-to-end tests: the real binaries, real Git, and the real Pi on a scripted model. A fake
//! worker shows the faults that the real one cannot be made to.
#![allow(clippy::unwrap_used)]

mod support;

mod api;
mod audit;
mod chaos;
mod checkpoint;
mod cli;
#[cfg(debug_assertions)]
mod crash_points;
mod daemon;
mod damage;
mod doctor;
mod events;
mod hold;
mod inputs;
mod leases;
mod lost;
mod output;
mod processes;
mod prune;
mod real_pi;
mod reattach;
mod service;
mod sessions;
mod start;
mod this_turn;
mod wait;
