mod amend;
mod attach;
mod board;
#[cfg(debug_assertions)]
mod crashes;
mod finish;
mod goal;
mod handoff;
mod meddling;
mod unattended;
