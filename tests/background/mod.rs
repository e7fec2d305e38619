mod commands;
#[cfg(debug_assertions)]
mod crashes;
mod groups;
mod limits;
mod messages;
mod queue;
mod roles;
mod scale;
mod schedules;
mod shared_keepers;
