//! The keeper's side of the link. The run never waits for a daemon: one that is slow or absent
//! just hears the latest state later.

use crate::{
    process,
    run::{
        Submitter,
        link::{self, FromKeeper, Link, ToKeeper},
        outcome::Observed,
    },
};
use cwctl_protocol::status::Warning;
use std::{io, os::fd::OwnedFd, time::Duration};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

/// A chatty worker costs the daemon no more than one message in this time.
const OUTPUT_PAUSE: Duration = Duration::from_millis(40);

#[derive(Clone)]
pub struct Control {
    pub stop: CancellationToken,
    observed: watch::Sender<Observed>,
    output: watch::Sender<()>,
}

pub struct Launch {
    pub submitter: Submitter,
    pub link: Link,
    pub listener: UnixListener,
}

impl Control {
    /// Fails if the daemon that started this keeper died before it had said all.
    pub async fn await_launch(
        listener: OwnedFd,
        observed: Observed,
        foreground: bool,
    ) -> io::Result<(Launch, Self)> {
        let control = Self {
            stop: CancellationToken::new(),
            observed: watch::Sender::new(observed),
            output: watch::Sender::default(),
        };
        control.stop_on_signals(foreground)?;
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
                control.warn(Warning::new("keeper-signalled", message));
                control.stop.cancel();
            });
        }
        Ok(())
    }

    pub fn serve(&self, first: Link, listener: UnixListener) {
        tokio::spawn(self.clone().converse(first));
        let control = self.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(tokio::spawn(control.clone().converse(Link::new(stream))))
                    }
                    Err(_) => sleep(Duration::from_secs(1)).await,
                }
            }
        });
    }

    async fn converse(self, mut link: Link) {
        let (mut observed, mut output) = (self.observed.subscribe(), self.output.subscribe());
        observed.mark_changed();
        let mut message = FromKeeper::Hello { version: link::VERSION };
        // What a dead daemon said last is still read, so a failed send does not end this.
        loop {
            let _ = link.send(&message).await;
            if matches!(message, FromKeeper::Output) {
                sleep(OUTPUT_PAUSE).await;
            }
            message = loop {
                tokio::select! {
                    command = link.receive() => match command {
                        Some(ToKeeper::Stop) => self.stop.cancel(),
                        Some(ToKeeper::Launch { .. }) => {}
                        None => return,
                    },
                    _ = observed.changed() => {
                        break FromKeeper::Observed(Box::new(observed.borrow_and_update().clone()));
                    }
                    _ = output.changed() => break FromKeeper::Output,
                }
            };
        }
    }

    pub fn observed(&self) -> Observed {
        self.observed.borrow().clone()
    }

    pub fn observe(&self, change: impl FnOnce(&mut Observed)) {
        self.observed.send_modify(change);
    }

    /// One warning of each kind is kept.
    pub fn warn(&self, warning: Warning) {
        self.observed.send_if_modified(|observed| {
            let is_new = observed.warnings.iter().all(|it| it.kind != warning.kind);
            if is_new {
                tracing::warn!(
                    kind = warning.kind,
                    "{}",
                    cwctl_protocol::text::printable_line(&warning.message)
                );
                observed.warnings.push(warning);
            }
            is_new
        });
    }

    pub fn logged(&self) {
        self.output.send_replace(());
    }
}
