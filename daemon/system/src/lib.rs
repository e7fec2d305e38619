//! What the daemon's crates need of the operating system: processes, sockets, files that survive a
//! crash, and files that stay within bounds. Linux and macOS differ only in the leaves of `process`.

pub mod capped_log;
pub mod digest;
pub mod eager;
pub mod faults;
pub mod files;
pub mod input;
pub mod lines;
pub mod logging;
pub mod names;
pub mod paths;
pub mod process;
pub mod reserve_space;
pub mod root;
pub mod socket;
pub mod staging;
pub mod usage;
pub mod utf8;

use std::any::Any;

/// Runs file work on another thread, so that it delays no other request.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Boxed, so that some 150 kinds of work share one copy of the runtime's task code.
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let done = tokio::task::spawn_blocking(work).await;
    let result = done.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    *result.downcast().expect("the work returns a T")
}
