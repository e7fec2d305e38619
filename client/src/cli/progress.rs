//! One line on stderr that says what a long wait is waiting for, if a person is there to see it.

use super::{Context, show, table};
use crate::Client;
use cwctl_protocol::{
    build,
    event::{Event, Subscribe},
    text::printable_line,
};
use jiff::Timestamp;
use serde_json::Value;
use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};
use tokio::time::sleep;

const TICK: Duration = Duration::from_secs(1);
const ERASE: &str = "\r\x1b[K";

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Shown until it is dropped.
pub struct Progress(Option<tokio::task::JoinHandle<()>>);

impl Progress {
    /// `call` is the wait, whose fields say what it is for.
    pub fn of(cx: &Context, call: Value) -> Self {
        let is_seen =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|it| it != "dumb");
        // A job in the background would write over the prompt.
        let is_in_front =
            nix::unistd::tcgetpgrp(io::stderr()).ok().is_none_or(|it| it == nix::unistd::getpgrp());
        let root = cx.daemon.root().ok().filter(|_| is_seen && is_in_front);
        Self(root.map(|root| tokio::spawn(follow(root.to_owned(), call))))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.iter().for_each(|task| task.abort());
        clear();
    }
}

pub fn clear() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "{ERASE}");
    }
}

async fn follow(root: PathBuf, call: Value) {
    let (began, latest) = (Timestamp::now(), std::sync::Mutex::new(String::new()));
    let listen = async {
        sleep(TICK / 2).await;
        let client = Client::connect(&root).await.ok()?;
        let mut events = client.subscribe_to(build!(Subscribe { progress: true })).await.ok()?;
        while let Ok(event) = events.next().await {
            if let Some(news) = news(&event).filter(|_| is_awaited(&event, &call)) {
                *latest.lock().ok()? = news;
            }
        }
        // What it last heard may no longer be so.
        latest.lock().ok().map(|mut it| it.clear())
    };
    let draw = async {
        loop {
            sleep(TICK).await;
            let line = format!(
                "waiting {}{}",
                show::duration(began, Timestamp::now()),
                latest.lock().as_deref().map_or("", |it| it)
            );
            let width = terminal_size::terminal_size_of(io::stderr())
                .map_or(80, |(width, _)| usize::from(width.0));
            IS_SHOWN.store(true, Ordering::Relaxed);
            let _ = write!(
                io::stderr(),
                "{ERASE}{}",
                table::cut(&printable_line(&line), width.max(2) - 1)
            );
        }
    };
    let (_, ()) = tokio::join!(listen, draw);
}

/// A wait that names nothing is for the one board or handoff that is open.
fn is_awaited(event: &Event, call: &Value) -> bool {
    let runs = call["runs"].as_array().into_iter().flatten();
    let named = Vec::from_iter(
        runs.chain(["group", "plan", "handoff"].map(|it| &call[it])).filter_map(Value::as_str),
    );
    named.iter().any(|it| *it == event.subject || event.group.as_deref() == Some(it))
        || (named.is_empty() && event.group.is_some())
}

fn news(event: &Event) -> Option<String> {
    let doing = match &event.progress {
        Some(progress) => progress.tool.clone().or(progress.text.clone()),
        None => Some(event.state?.to_string()),
    };
    let parts =
        [Some(event.subject.clone()), event.usage.as_ref().and_then(show::run::spent), doing];
    Some(parts.into_iter().flatten().map(|part| format!("  {part}")).collect())
}
