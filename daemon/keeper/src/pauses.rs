//! The time between two starts of a worker.

use super::control::Control;
use cwctl_core::run::KeeperPause;
use cwctl_protocol::{
    build,
    pause::{Pause, PauseKind},
    status::Failure,
    status::Phase,
};
use cwctl_system::process::sleep_until;
use jiff::Timestamp;

pub struct Pauses<'a> {
    control: &'a Control,
    count: u64,
}

/// Why a wait for the provider is over.
#[derive(PartialEq)]
pub enum Woken {
    Due,
    Stopped,
    /// The user wants the conversation.
    ToYield,
}

impl<'a> Pauses<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { control, count: 0 }
    }

    fn begin(&mut self, mut pause: Pause, takeover: Option<u64>) {
        self.count += 1;
        pause.since = Timestamp::now();
        self.control.observe(|seen| {
            (seen.phase, seen.worker) = (Some(Phase::Worker), None);
            seen.pause = Some(KeeperPause { number: self.count, pause, is_due: false, takeover });
        });
    }

    pub fn end(&self) {
        self.control.observe(|seen| seen.pause = None);
    }

    /// Even a stop waits for this, since the user works under the run's lease.
    pub async fn for_user(&mut self) {
        while let takeover @ Some(_) = self.control.orders().takeover {
            let message = "its conversation is open in `cwctl attach`".to_owned();
            self.begin(build!(Pause { kind: PauseKind::Attached, message }), takeover);
            self.control.when_ordered(|orders| orders.takeover != takeover).await;
        }
    }

    /// The times are the wall clock's, so a sleeping machine wakes to
    /// a pause that is over.
    pub async fn for_provider(
        &mut self,
        kind: PauseKind,
        refusal: &Failure,
        until: Timestamp,
        end_of_patience: Option<Timestamp>,
    ) -> Woken {
        let (said, resets_at) = (&refusal.message, refusal.resets_at);
        self.begin(
            build!(Pause { kind, message: said.clone(), until: Some(until), resets_at }),
            None,
        );
        let (control, number) = (self.control, self.count);
        let due = async {
            if let Some(time) = end_of_patience.filter(|&time| time < until) {
                sleep_until(time).await;
                let message = format!(
                    "its provider keeps turning it away ({kind}), and it is still trying: {said}"
                );
                control.observe(|seen| seen.stall = seen.stall.take().or(Some(message)));
            }
            sleep_until(until).await;
            control.observe(|seen| seen.pause.iter_mut().for_each(|pause| pause.is_due = true));
            // It waits for a slot now, though never for a daemon that is away.
            control.without_daemon().await;
        };
        tokio::select! {
            biased;
            () = control.stop.cancelled() => Woken::Stopped,
            () = control.when_ordered(|orders| orders.takeover.is_some()) => Woken::ToYield,
            () = control.when_ordered(|orders| orders.released_pause >= number) => Woken::Due,
            () = due => Woken::Due,
        }
    }
}
