//! One run on another machine, from its departure to its end, over as many sessions as that takes.
//!
//! `departure.json` is synced before the parcel is sent. Without that file, it is certain that nothing
//! was started. With it, only the far side can say so.

use super::{OtherMachines, arrival::Arrival, send_luggage, unexpected};
use crate::{
    admission::load_spec,
    effects::executor::Channel,
    machines::{
        parcel::{self, Packed},
        pool,
        ssh::{Address, Session},
        wire::{
            Cargo, Ended, Finale, FromFar, HEARTBEAT, Offer, Request, RunRequest, Sender, ToFar,
            Wants,
        },
    },
};
use cwctl_core::{
    environment::Submitter,
    run::{MachineWait, Outcome, Report, Run},
};
use cwctl_git::pack;
use cwctl_keeper::{
    LOG_CAPS,
    folder::{RunDir, STREAMS, StateDir},
};
use cwctl_protocol::{Error, ErrorKind, ObjectId, Result, recover::Survivor, status::Kind};
use cwctl_system::{
    blocking,
    capped_log::{self, CappedLog},
    faults::crash_point,
    files::{self, Durability},
};
use cwctl_worktree::transfer::GitState;
use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};
use std::{io, path::Path, sync::Arc, time::Duration};
use tokio::time::{Instant, interval_at, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// After so long without an answer, the user is told, unless `workers.patienceSeconds` says otherwise.
/// The time that this machine sleeps does not count.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Departure {
    /// Of the far side's folder. The same name may come to mean another machine.
    identity: String,
    /// Its keeper has been heard.
    has_begun: bool,
    /// The commits that both sides have.
    pub commits: Vec<ObjectId>,
    /// The work that was sent along.
    pub sent: Option<GitState>,
}

/// Why a session has ended before its run.
enum Break {
    Link(Error),
    /// The next session takes up where this one has left.
    Again,
    /// Nothing was started.
    Refused(Error),
}

pub(super) struct Trip<'a> {
    machines: &'a OtherMachines,
    run: &'a Run,
    submitter: Option<Arc<Submitter>>,
    arrival: Arc<Arrival>,
}

impl<'a> Trip<'a> {
    pub async fn of(
        machines: &'a OtherMachines,
        run: &'a Run,
        submitter: Option<Arc<Submitter>>,
    ) -> Result<Self> {
        let (root, own, env) =
            (machines.root.clone(), run.clone(), submitter.as_ref().map(|it| it.env.clone()));
        let load = move || {
            let spec = load_spec(&root, own.id())?;
            let env = env.or(spec.placement.as_ref().map(|placement| placement.env.clone()));
            Ok::<_, Error>(Arrival::new(root, own, spec, env.unwrap_or_default()))
        };
        Ok(Self { machines, run, submitter, arrival: Arc::new(blocking(load).await?) })
    }

    fn folder(&self) -> StateDir {
        StateDir::of(&self.machines.root, self.run.id())
    }

    fn departure(&self) -> Option<Departure> {
        let file = self.folder().departure();
        // One that cannot be read still shows that the run may have begun.
        file.exists().then(|| files::read_json(&file).unwrap_or_default())
    }

    async fn save(&self, departure: Departure, durability: Durability) -> Result<()> {
        let file = self.folder().departure();
        blocking(move || files::replace_json(&file, &departure, durability)).await
    }

    fn address(&self) -> Option<Address> {
        self.machines.address(&self.arrival.machine)
    }

    pub async fn follow(&self, channel: &Channel) -> Report {
        let (mut pause, mut silent_since) = (FIRST_PAUSE, None);
        loop {
            if let Ok(outcome) = files::read_json::<Outcome>(&self.folder().outcome()) {
                return Report::Ended(Box::new(outcome));
            }
            let has_left = self.departure().is_some();
            let address = match self.address() {
                _ if !has_left && channel.stop.is_cancelled() => {
                    return Report::LaunchFailed("it was stopped".to_owned());
                }
                _ if !has_left && self.submitter.is_none() => return Report::NeverLaunched,
                Some(address) => address,
                None => {
                    let cause = format!("the machine {} was abandoned", self.arrival.machine);
                    return match has_left {
                        true => {
                            Report::Lost(format!("{cause}, and the run may still be going there"))
                        }
                        false => Report::LaunchFailed(cause),
                    };
                }
            };
            let (woken, began) = (self.machines.try_again.notified(), Instant::now());
            let stopped_at_home = async {
                channel.stop.cancelled().await;
                if self.departure().is_some() {
                    std::future::pending().await
                }
            };
            let session = tokio::select! {
                session = self.machines.session(&address) => session,
                () = stopped_at_home => continue,
            };
            let error = match session {
                Ok(session) => match self.converse(session, &address, channel).await {
                    Ok(report) => return report,
                    Err(Break::Refused(error)) => return self.arrival.clone().refused(error).await,
                    Err(Break::Again) => continue,
                    // One broken session says little. The next attempt shows whether the machine is gone.
                    Err(Break::Link(_)) if began.elapsed() > LONGEST_PAUSE => {
                        (pause, silent_since) = (FIRST_PAUSE, None);
                        continue;
                    }
                    Err(Break::Link(error)) => error,
                },
                Err(error) => error,
            };
            if !channel.awaits.borrow().as_ref().is_some_and(MachineWait::is_unreachable) {
                (pause, silent_since) = (FIRST_PAUSE, None);
            }
            let since = *silent_since.get_or_insert(began);
            channel.awaits.send_replace(Some(self.describe_outage(&error, since, channel)));
            if self.departure().is_none() && self.may_go_elsewhere().await {
                return Report::Undelivered;
            }
            let is_stopped = channel.stop.is_cancelled();
            tokio::select! {
                () = sleep(pause) => pause = (pause * 2).min(LONGEST_PAUSE),
                () = woken => {}
                () = channel.stop.cancelled(), if !is_stopped => {}
            }
        }
    }

    fn describe_outage(&self, error: &Error, since: Instant, channel: &Channel) -> MachineWait {
        let (cause, has_left) = (error.message.trim_end_matches('.'), self.departure().is_some());
        let patience = self.arrival.spec.fork().and_then(|fork| fork.at_limits.patience_seconds);
        let consequence = if has_left { "The run goes on there" } else { "The run has not begun" };
        if has_left && channel.stop.is_cancelled() {
            MachineWait::StopOwed(format!("{cause}. The run is stopped once the link is back."))
        } else if since.elapsed() > patience.map_or(PATIENCE, Duration::from_secs_f64) {
            MachineWait::Overdue(format!("{cause}. {consequence}."))
        } else {
            MachineWait::Unreachable(format!("{cause}. {consequence}."))
        }
    }

    /// Whether its pool has a machine that it has not tried, or one that answers by now.
    async fn may_go_elsewhere(&self) -> bool {
        let is_other = |name: &String| *name != self.arrival.machine;
        if self.run.open_places().any(|place| is_other(&place.machine)) {
            return true;
        }
        let others = self.run.pool.iter().map(|place| &place.machine).filter(|name| is_other(name));
        let addresses = Vec::from_iter(others.filter_map(|name| self.machines.address(name)));
        let attempts =
            addresses.iter().map(|address| Box::pin(self.machines.connections.connect(address)));
        !addresses.is_empty() && select_ok(attempts).await.is_ok()
    }

    fn request(&self, address: &Address, offer: Offer, departure: &Departure) -> RunRequest {
        let run_dir = RunDir(&self.run.status.run_dir);
        let length = |stream| (stream, capped_log::length(&run_dir.log(stream)).unwrap_or(0));
        let is_passed = |name: &str| {
            address.machine.settings.pass_env.iter().any(|listed| listed == name)
                || (self.run.status.kind == Kind::Hold && ["TERM", "COLORTERM"].contains(&name))
        };
        RunRequest {
            run: self.run.id().clone(),
            offer,
            passed: self.submitter.as_ref().map(|submitter| pool::only(&submitter.env, is_passed)),
            logs: STREAMS.map(length).into(),
            known: departure.commits.clone(),
            kill_after: None,
        }
    }

    async fn converse(
        &self,
        mut session: Session,
        address: &Address,
        channel: &Channel,
    ) -> Result<Report, Break> {
        let broken = |cause: io::Error| Break::Link(address.unreachable(describe(&cause)));
        let (root, earlier) = (&self.machines.root, self.departure());
        let scratch = match files::scratch_dir(&root.staging()) {
            Ok(scratch) => scratch,
            Err(error) if earlier.is_none() => return Err(Break::Refused(error)),
            Err(error) => return Err(Break::Link(error)),
        };
        let packed = match &earlier {
            Some(_) => None,
            None => {
                let (arrival, machine) = (self.arrival.clone(), address.machine.clone());
                let pack =
                    move || parcel::pack(&arrival.root, &arrival.spec, &machine, &arrival.env);
                Some(blocking(pack).await.map_err(Break::Refused)?)
            }
        };
        let is_first = earlier.is_none();
        let mut departure = earlier.unwrap_or_default();
        let mut offer = Offer::default();
        if let Some(Packed { parcel, luggage, .. }) = &packed {
            offer = luggage.offer(parcel.site.as_ref().map(|site| &site.project));
            departure.commits = parcel.site.iter().flat_map(|site| site.commits.clone()).collect();
            let contents = parcel.spec.guest.as_ref().and_then(|guest| guest.contents.as_ref());
            departure.sent = contents.map(|contents| contents.state.clone());
        }
        let request = Request::Run(self.request(address, offer, &departure));
        session.open(root, &address.machine, request).await.map_err(broken)?;

        let mut answer = session.answer(None).await.map_err(broken)?;
        if let FromFar::Unbegun { identity, wants } = answer {
            let Some(packed) = packed else { return self.take_back(&departure, &identity) };
            departure.identity = identity;
            self.depart(&mut session.sender, packed, wants, &departure, scratch.path(), address)
                .await?;
            answer = session.answer(None).await.map_err(broken)?;
        }
        let messages = match answer {
            FromFar::Begun { messages } => messages,
            FromFar::Refused(error) if is_first => return Err(Break::Refused(error)),
            FromFar::Refused(error) => return Err(Break::Link(error)),
            _ => return Err(Break::Link(unexpected(address))),
        };
        let mut observed = channel.observed.subscribe();
        // The far side may yet die before it has started a keeper, so only a keeper's word counts.
        let note_beginning = async {
            if !departure.has_begun && observed.wait_for(Option::is_some).await.is_ok() {
                let begun = Departure { has_begun: true, ..departure.clone() };
                let _ = self.save(begun, Durability::Synced).await;
            }
            std::future::pending().await
        };
        channel
            .awaits
            .send_if_modified(|wait| wait.take_if(|wait| wait.is_unreachable()).is_some());
        let Session { sender, receiver, .. } = &mut session;
        let ended = tokio::select! {
            cause = self.relay_orders(sender, messages, channel) => Err(cause),
            never = note_beginning => never,
            ended = self.relay_news(receiver, scratch.path(), channel) => ended,
        };
        let ended = ended.map_err(broken)?;
        let last_seen = channel.observed.borrow().clone();
        let arrival = self.arrival.clone();
        Ok(blocking(move || arrival.conclude(*ended, last_seen, &departure, scratch.path())).await)
    }

    /// The far side says that a run which has left has not begun.
    fn take_back(&self, departure: &Departure, identity: &str) -> Result<Report, Break> {
        if departure.has_begun || departure.identity != identity {
            let machine = &self.arrival.machine;
            return Ok(Report::Lost(format!(
                "{machine} no longer has this run: its files there were deleted, or the name now leads to another machine"
            )));
        }
        files::remove_all(&self.folder().departure()).map_err(Break::Link)?;
        Err(Break::Again)
    }

    async fn depart(
        &self,
        sender: &mut Sender,
        Packed { mut parcel, luggage, objects }: Packed,
        wants: Wants,
        departure: &Departure,
        scratch: &Path,
        address: &Address,
    ) -> Result<(), Break> {
        let pack = scratch.join("outgoing");
        if let Some((git, objects)) = objects {
            let (file, known) = (pack.clone(), wants.has_commits.clone());
            blocking(move || pack::write_if_lacking(&git, &objects, &known, &file))
                .await
                .map_err(Break::Refused)?;
        }
        let broken = |cause: io::Error| Break::Link(address.unreachable(describe(&cause)));
        send_luggage(sender, &luggage, &wants, &pack)
            .await
            .map_err(broken)?
            .map_err(Break::Refused)?;
        parcel.umask = self.submitter.as_ref().and_then(|submitter| submitter.umask);
        self.save(departure.clone(), Durability::Synced).await.map_err(Break::Refused)?;
        sender.send(&ToFar::Start(Box::new(parcel))).await.map_err(broken)?;
        crash_point();
        Ok(())
    }

    /// Returns only once the link is broken. The far side has `sent` messages already.
    async fn relay_orders(
        &self,
        sender: &mut Sender,
        mut sent: u64,
        channel: &Channel,
    ) -> io::Error {
        let mut orders = channel.orders.subscribe();
        orders.mark_changed();
        let mut heartbeats = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut has_told_to_stop = false;
        loop {
            let message = tokio::select! {
                biased;
                () = channel.stop.cancelled(), if !has_told_to_stop => {
                    has_told_to_stop = true;
                    ToFar::Stop
                }
                Ok(()) = orders.changed() => ToFar::Orders(*orders.borrow_and_update()),
                _ = heartbeats.tick() => ToFar::Heartbeat,
            };
            let send = async {
                while matches!(&message, ToFar::Orders(orders) if sent < orders.messages) {
                    sent += 1;
                    // The keeper refuses one that cannot be read.
                    let stored =
                        tokio::fs::read(self.folder().message(sent)).await.unwrap_or_default();
                    sender.send_with(&ToFar::Message(sent), &stored).await?;
                }
                sender.send(&message).await
            };
            if send.await.is_err() {
                // What the far side said before it hung up is still to be read.
                return std::future::pending().await;
            }
        }
    }

    async fn relay_news(
        &self,
        receiver: &mut crate::machines::wire::Receiver,
        scratch: &Path,
        channel: &Channel,
    ) -> io::Result<Box<Ended>> {
        let run_dir = RunDir(&self.run.status.run_dir);
        loop {
            match receiver.receive().await? {
                (FromFar::Pending(cause), _) => {
                    drop(channel.awaits.send_replace(cause.map(MachineWait::Pending)))
                }
                (FromFar::Observed(observed), _) => {
                    channel.awaits.send_if_modified(|wait| wait.take().is_some());
                    channel
                        .observed
                        .send_replace(Some(Box::new(self.arrival.seen_from_here(*observed))));
                }
                (FromFar::Log(stream, start), bytes) => {
                    let log = run_dir.log(stream);
                    // Nothing in the run's folder is needed to know the truth about it.
                    let _ = blocking(move || {
                        CappedLog::resume(log, LOG_CAPS)?.copy_from(start, &bytes)
                    })
                    .await;
                    channel.output.send_replace(());
                }
                (FromFar::File(Cargo::Prompt), bytes) => {
                    let prompt = run_dir.prompt();
                    let _ =
                        blocking(move || files::replace(&prompt, &bytes, Durability::Atomic)).await;
                }
                (FromFar::File(cargo), bytes) => cargo.append(scratch, &bytes).await?,
                (FromFar::Ended(ended), _) => return Ok(ended),
                _ => return Err(io::Error::other("it answered something else than was asked")),
            }
        }
    }

    /// Ends what is left of a lost run, and brings back its work.
    pub async fn recover(&self, grace: Duration) -> Result<Vec<Survivor>> {
        let (Some(address), Some(departure)) = (self.address(), self.departure()) else {
            return Ok(Vec::new());
        };
        let request = self.request(&address, Offer::default(), &departure);
        let request = Request::Run(RunRequest { kill_after: Some(grace.as_secs_f64()), ..request });
        let (FromFar::Begun { .. }, mut session) =
            self.machines.ask(&address, request, None).await?
        else {
            return Ok(Vec::new());
        };
        let (scratch, channel) =
            (files::scratch_dir(&self.machines.root.staging())?, Channel::default());
        let Session { sender, receiver, .. } = &mut session;
        let ended = tokio::select! {
            cause = self.relay_orders(sender, 0, &channel) => Err(cause),
            ended = self.relay_news(receiver, scratch.path(), &channel) => ended,
        };
        let mut ended = ended.map_err(|cause| address.unreachable(describe(&cause)))?;
        if let (Finale::Lost(_), Err(error)) = (&ended.how, &ended.work)
            && error.kind == ErrorKind::WrongState
        {
            return Err(error.clone());
        }
        let (arrival, survivors) = (self.arrival.clone(), std::mem::take(&mut ended.survivors));
        blocking(move || arrival.take_in(&mut ended, &departure, scratch.path())).await;
        Ok(survivors)
    }

    pub async fn peek(&self) -> Result<()> {
        let (Some(address), Some(departure)) = (self.address(), self.departure()) else {
            return Ok(());
        };
        let scratch = files::scratch_dir(&self.machines.root.staging())?;
        let request = Request::Peek { run: self.run.id().clone(), known: departure.commits };
        match self.machines.ask(&address, request, Some(scratch.path())).await?.0 {
            FromFar::Peeked(Some(span)) => {
                let arrival = self.arrival.clone();
                blocking(move || arrival.keep_live_span(&span, scratch.path())).await
            }
            FromFar::Peeked(None) => Ok(()),
            _ => Err(unexpected(&address)),
        }
    }
}

pub(super) fn describe(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => {
            "the connection was closed".to_owned()
        }
        _ => cause.to_string(),
    }
}
