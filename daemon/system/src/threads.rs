//! Work that blocks, on threads of its own.

use std::{
    any::Any,
    panic::resume_unwind,
    thread::{self, ScopedJoinHandle},
};

/// Runs file work on another thread, so that it delays no other request.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Boxed, so that some 150 kinds of work share one copy of the runtime's task code.
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let done = tokio::task::spawn_blocking(work).await;
    let result = done.unwrap_or_else(|failure| resume_unwind(failure.into_panic()));
    *result.downcast().expect("the work returns a T")
}

/// Does `first` on this thread, and `second` on another at the same time.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), result_of(second))
    })
}

pub fn result_of<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
