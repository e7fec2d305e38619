//! What parent hosts and people use to follow work. Those that need a real agent are in `agents`.

mod confined;
mod discover;
mod inbox;
mod watch;
