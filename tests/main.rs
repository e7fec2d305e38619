//! End-to-end tests: the real binaries, real Git, and the real Pi on a scripted model. A fake
//! worker shows the faults that the real one cannot be made to.
#![allow(clippy::unwrap_used)]

mod support;

mod api;
mod audit;
mod checkpoint;
mod cli;
mod daemon;
mod inputs;
mod leases;
mod processes;
mod real_pi;
mod sessions;
mod start;
mod this_turn;
mod wait;
