//! The keeper's side of the link. The run never waits for a daemon: one that is slow or absent
//! just hears the latest state later.

use super::link::{self, FromKeeper, Link, Orders, ToKeeper};
use cwctl_core::{
    environment::Submitter,
    run::{Notice, NoticeKind, Observed, Receipt},
};
use cwctl_protocol::status::{Kind, Warning, WarningKind};
use cwctl_system::process;
use std::{collections::VecDeque, io, os::fd::OwnedFd, sync::Arc, time::Duration};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

/// A chatty run costs the daemon one message of each kind in these times, at most.
const BRIEF: Duration = Duration::from_millis(2);
const OUTPUT_PAUSE: Duration = Duration::from_millis(40);
const WORKER_PAUSE: Duration = Duration::from_millis(250);
const COMMAND_PAUSE: Duration = Duration::from_secs(1);
/// Notices, and receipts, for a daemon that is away.
const KEPT_FOR_DAEMON: usize = 200;

#[derive(Clone)]
pub struct Control {
    pub stop: CancellationToken,
    observed: watch::Sender<Observed>,
    output: watch::Sender<()>,
    progressed: watch::Sender<()>,
    progress_pause: Duration,
    orders: watch::Sender<Orders>,
    /// Each conversation holds a receiver until it has closed its link.
    hung_up: watch::Sender<bool>,
    /// How many daemons are connected.
    daemons: watch::Sender<usize>,
}

pub struct Launch {
    pub submitter: Arc<Submitter>,
    pub link: Link,
    pub listener: UnixListener,
}

impl Control {
    /// Fails if the daemon that started this keeper died before it had said all.
    pub async fn await_launch(
        listener: OwnedFd,
        observed: Observed,
        kind: Kind,
    ) -> io::Result<(Launch, Self)> {
        let control = Self {
            stop: CancellationToken::new(),
            observed: watch::Sender::new(observed),
            output: watch::Sender::default(),
            progressed: watch::Sender::default(),
            progress_pause: if kind == Kind::Agent { WORKER_PAUSE } else { COMMAND_PAUSE },
            orders: watch::Sender::default(),
            hung_up: watch::Sender::default(),
            daemons: watch::Sender::default(),
        };
        control.stop_on_signals(kind == Kind::Hold)?;
        let listener = UnixListener::from_std(listener.into())?;
        let mut link = Link::new(listener.accept().await?.0);
        let Some(ToKeeper::Launch { version: link::VERSION, submitter, open_files }) =
            link.receive().await
        else {
            return Err(io::Error::other("the daemon is gone, or is of another version"));
        };
        open_files.map(process::open_files::set_limit);
        if let Some(umask) = submitter.umask {
            nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(umask as _));
        }
        Ok((Launch { submitter, link, listener }, control))
    }

    /// Handling these also gives workers their default handling back, had the daemon ignored them.
    fn stop_on_signals(&self, foreground: bool) -> io::Result<()> {
        for kind in [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            SignalKind::hangup(),
            SignalKind::quit(),
        ] {
            let (mut signals, control) = (signal(kind)?, self.clone());
            // The terminal's keys are meant for the command, which gets them too.
            if foreground && [SignalKind::interrupt(), SignalKind::quit()].contains(&kind) {
                continue;
            }
            tokio::spawn(async move {
                signals.recv().await;
                let message =
                    format!("its keeper was told to stop by signal {}", kind.as_raw_value());
                control.warn(Warning::new(WarningKind::KeeperSignalled, message));
                control.stop.cancel();
            });
        }
        Ok(())
    }

    pub fn was_signalled(&self) -> bool {
        self.has_warned(WarningKind::KeeperSignalled)
    }

    /// A command that `may_be_brief` is not reported for a moment. If it has ended by then, the daemon
    /// commits its start and its end with one sync.
    pub fn serve(&self, first: Link, listener: UnixListener, may_be_brief: bool) {
        tokio::spawn(self.clone().converse(first, may_be_brief.then_some(BRIEF)));
        let control = self.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(tokio::spawn(control.clone().converse(Link::new(stream), None)))
                    }
                    Err(_) => sleep(Duration::from_secs(1)).await,
                }
            }
        });
    }

    /// Closes every link, which has the daemon read the outcome.
    pub async fn hang_up(&self) {
        self.hung_up.send_replace(true);
        self.hung_up.closed().await;
    }

    async fn converse(self, link: Link, silence: Option<Duration>) {
        let mut hung_up = self.hung_up.subscribe();
        self.daemons.send_modify(|count| *count += 1);
        tokio::select! {
            biased;
            _ = hung_up.wait_for(|&is_gone| is_gone) => {}
            () = async {
                if let Some(silence) = silence {
                    sleep(silence).await;
                }
                self.talk(link).await
            } => {}
        }
        self.daemons.send_modify(|count| *count -= 1);
    }

    pub fn has_daemon(&self) -> bool {
        *self.daemons.borrow() > 0
    }

    pub async fn without_daemon(&self) {
        let _ = self.daemons.subscribe().wait_for(|&count| count == 0).await;
    }

    pub async fn when_ordered(&self, is_wanted: impl FnMut(&Orders) -> bool) {
        let _ = self.watch_orders().wait_for(is_wanted).await;
    }

    async fn talk(&self, mut link: Link) {
        let (mut observed, mut output) = (self.observed.subscribe(), self.output.subscribe());
        let mut progressed = self.progressed.subscribe();
        observed.mark_changed();
        let (mut is_followed, mut next_output, mut next_progress) =
            (false, Instant::now(), Instant::now());
        let mut message = FromKeeper::Hello { version: link::VERSION };
        // What a dead daemon said last is still read, so a failed send does not end this.
        loop {
            let _ = link.send(&message).await;
            message = loop {
                tokio::select! {
                    command = link.receive() => {
                        match command {
                            Some(ToKeeper::Stop) => self.stop.cancel(),
                            Some(ToKeeper::Orders(orders)) => drop(self.orders.send_replace(orders)),
                            Some(ToKeeper::Follow) => is_followed = true,
                            Some(ToKeeper::Launch { .. }) => {}
                            None => return,
                        }
                        continue;
                    }
                    () = paced(&mut output, next_output), if is_followed => {
                        (is_followed, next_output) = (false, Instant::now() + OUTPUT_PAUSE);
                        break FromKeeper::Output;
                    }
                    () = paced(&mut progressed, next_progress) => next_progress = Instant::now() + self.progress_pause,
                    _ = observed.changed() => progressed.mark_unchanged(),
                }
                break FromKeeper::Observed(Box::new(observed.borrow_and_update().clone()));
            };
        }
    }

    pub fn orders(&self) -> Orders {
        *self.orders.borrow()
    }

    pub fn watch_orders(&self) -> watch::Receiver<Orders> {
        self.orders.subscribe()
    }

    /// Like [`Self::observe`], for what may change many times a second.
    pub fn progress(&self, change: impl FnOnce(&mut Observed)) {
        self.observed.send_if_modified(|observed| {
            change(observed);
            observed.number += 1;
            false
        });
        self.progressed.send_replace(());
    }

    pub fn notice(&self, kind: NoticeKind, text: String) {
        self.observe(|seen| {
            let index = seen.notices.back().map_or(0, |last| last.index + 1);
            push_bounded(&mut seen.notices, Notice { index, kind, text });
        });
    }

    pub fn receipt(&self, id: u64, refusal: Option<String>) {
        self.observe(|seen| push_bounded(&mut seen.receipts, Receipt { id, refusal }));
    }

    pub fn has_warned(&self, kind: WarningKind) -> bool {
        self.observed.borrow().warnings.iter().any(|warning| warning.kind == kind)
    }

    pub fn observed(&self) -> Observed {
        self.observed.borrow().clone()
    }

    pub fn observe(&self, change: impl FnOnce(&mut Observed)) {
        self.observed.send_modify(|observed| {
            change(observed);
            observed.number += 1;
        });
    }

    /// One warning of each kind is kept.
    pub fn warn(&self, warning: Warning) {
        self.observed.send_if_modified(|observed| {
            let is_new = observed.warnings.iter().all(|known| known.kind != warning.kind);
            if is_new {
                tracing::warn!(
                    kind = warning.kind.as_str(),
                    "{}",
                    cwctl_protocol::text::printable_line(&warning.message)
                );
                observed.warnings.push(warning);
                observed.number += 1;
            }
            is_new
        });
    }

    pub fn logged(&self) {
        self.output.send_replace(());
    }
}

/// Completes on a change, though not before `earliest`. No timer is set while nothing changes.
async fn paced(changes: &mut watch::Receiver<()>, earliest: Instant) {
    let _ = changes.clone().changed().await;
    if earliest > Instant::now() {
        sleep_until(earliest).await;
    }
    changes.mark_unchanged();
}

fn push_bounded<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == KEPT_FOR_DAEMON {
        latest.pop_front();
    }
    latest.push_back(item);
}
