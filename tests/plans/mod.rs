mod amend;
mod attach;
mod attempts;
mod board;
mod check_again;
#[cfg(debug_assertions)]
mod crashes;
mod ending;
mod finish;
mod goal;
mod handoff;
mod meddling;
mod merged;
mod pull_request;
mod reviewer;
mod test_first;
mod unattended;
