//! The limits on what callers send.

/// One line on the socket.
pub const REQUEST_BYTES: usize = 16 << 20;
/// Calls in one batch.
pub const BATCH_CALLS: usize = 256;
/// Arrays and objects within each other, in a request or a JSON file.
pub const NESTING: usize = 32;
/// A prompt, plan, todo, pool, config or request file.
pub const INPUT_FILE_BYTES: usize = 2 << 20;
/// A task id, role, model, owner or idempotency key.
pub const NAME_BYTES: usize = 256;
/// One line of a session file.
pub const SESSION_LINE_BYTES: usize = 128 << 20;
/// Entries in a session file.
pub const SESSION_ENTRIES: usize = 10_000_000;
/// Turns, runs or events in one reply, and runs in one wait.
pub const PAGE_ITEMS: usize = 1000;
/// One wait.
pub const WAIT_SECONDS: f64 = 3600.0;
/// A run's timeout: thirty days.
pub const TIMEOUT_SECONDS: f64 = 30.0 * 86_400.0;
/// A check or setup command, a verdict's note or a commit message.
pub const TEXT_BYTES: usize = 16 << 10;
/// Patterns in `ownedFiles`, or paths in `writable`.
pub const LIST_ITEMS: usize = 1000;
/// The text of one `run.send`.
pub const MESSAGE_BYTES: usize = 256 << 10;
/// The highest limit on runs that go at once.
pub const RUNS_AT_ONCE: usize = 10_000;
/// Runs that are queued or running.
pub const LIVE_RUNS: usize = 100_000;
/// Tasks on a board.
pub const TASKS: usize = 500;
/// Of the text of a worker's question that a status holds.
pub const QUESTION_BYTES: usize = 16 << 10;
