//! Rooms: a plan, a run, a board or a handoff on a web page. They use runs as any caller does, and
//! nothing uses them. With no room open there is no port and no task.

mod actions;
mod follow;
mod handoff;
mod handshake;
mod http;
mod outline;
mod reading;
mod room;
mod scrub;
mod subject;
mod visit;

use crate::{
    calls::inbox::{announce, deposit, deposited},
    daemon::Daemon,
};
use cwctl_agents as agent;
use cwctl_core::environment::{Submitter, storable};
use cwctl_protocol::{
    Error, ErrorKind, Result, Sha256, build,
    event::{Event, EventKind},
    share::{self, OpenRoom, Revoke, Tier},
};
use cwctl_system::{blocking, files};
use follow::Seat;
use room::{Holder, Link, Room};
use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::DropGuard;

const OPEN_ROOMS: usize = 100;
const READINGS_AT_ONCE: usize = 4;

pub struct Rooms {
    daemon: Arc<Daemon>,
    folder: PathBuf,
    state: Mutex<State>,
    /// Held through each change, so that the files change in the order that the rooms do.
    turn: tokio::sync::Mutex<()>,
    changed: watch::Sender<()>,
    /// Each runs Git, so guests get only so many.
    readings: Semaphore,
}

#[derive(Default)]
struct State {
    /// One that has ended stays, to tell its guests why.
    rooms: BTreeMap<String, Room>,
    seats: Vec<Weak<Seat>>,
    serving: Option<Serving>,
    /// Why there is none, though a room is open.
    problem: Option<String>,
}

struct Serving {
    port: u16,
    /// For the [`handshake`].
    salt: Sha256,
    _closes_port: DropGuard,
}

impl State {
    fn open_rooms(&self) -> impl Iterator<Item = &Room> {
        self.rooms.values().filter(|room| room.ended.is_none())
    }

    /// That of the newest room.
    fn last_port(&self) -> Option<u16> {
        self.open_rooms().max_by_key(|room| room.opened_at).map(|room| room.port)
    }

    fn guests(&self, link: &Link) -> impl Iterator<Item = Arc<Seat>> {
        self.seats.iter().filter_map(Weak::upgrade).filter(|seat| seat.digest == link.digest)
    }

    fn describe(&self, room: &Room) -> share::Room {
        let link = |link: &Link| {
            build!(share::Link {
                id: link.id.clone(),
                tier: link.tier,
                guests: self.guests(link).count()
            })
        };
        build!(share::Room {
            subject: room.subject.clone(),
            port: self.serving.as_ref().map(|serving| serving.port),
            links: room.links.iter().filter(|_| room.ended.is_none()).map(link).collect(),
            feedback: room.feedback.clone(),
            problem: self.problem.clone().or(room.problem.clone()),
            ended: room.ended.clone(),
        })
    }
}

impl Rooms {
    /// Goes on with those that an earlier daemon left open, on the same port.
    pub async fn reopen(daemon: Arc<Daemon>) -> Arc<Self> {
        let folder = daemon.root.path().join("rooms");
        let state = Mutex::new(State { rooms: Room::load_all(&folder), ..State::default() });
        let this = Arc::new(Self {
            daemon,
            folder,
            state,
            turn: Default::default(),
            changed: Default::default(),
            readings: Semaphore::new(READINGS_AT_ONCE),
        });
        this.serve_again();
        this
    }

    fn serve_again(self: &Arc<Self>) {
        let port = {
            let state = self.state();
            state.last_port().filter(|_| state.serving.is_none())
        };
        if let Some(Err(error)) = port.map(|port| self.serve(port)) {
            self.state().problem = Some(format!(
                "{error}; `cwctl share list` tries again, and `cwctl share` with --port makes links on another"
            ));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(self: &Arc<Self>, port: u16) -> Result<u16> {
        let stop = self.daemon.reader.leaving.child_token();
        let (salt, mut state) = (room::random()?, self.state());
        let port = http::listen(self.clone(), port, stop.clone())?;
        tokio::spawn(stop.clone().run_until_cancelled_owned(self.clone().follow_handoffs()));
        state.serving = Some(Serving { port, salt, _closes_port: stop.drop_guard() });
        state.problem = None;
        Ok(port)
    }

    pub async fn list(self: &Arc<Self>) -> share::Rooms {
        let _turn = self.turn.lock().await;
        self.serve_again();
        let state = self.state();
        build!(share::Rooms {
            rooms: state.open_rooms().map(|room| state.describe(room)).collect()
        })
    }

    pub async fn open(
        self: &Arc<Self>,
        call: OpenRoom,
        submitter: Submitter,
    ) -> Result<share::Room> {
        let subject = subject::settle(&self.daemon, call.subject).await?;
        let tiers = call.tier.map_or(vec![Tier::View, Tier::Full, Tier::Owner], |tier| vec![tier]);
        let (room, secrets) =
            self.open_with(subject, call.port, &tiers, Holder::Guest, submitter).await?;
        let mut described = self.state().describe(&room);
        for (link, secret) in described.links.iter_mut().rev().zip(secrets.iter().rev()) {
            link.url = Some(address(room.port, secret));
        }
        Ok(described)
    }

    /// Also returns the secret of a new link for each of `tiers`.
    async fn open_with(
        self: &Arc<Self>,
        subject: String,
        wanted_port: Option<u16>,
        tiers: &[Tier],
        holder: Holder,
        submitter: Submitter,
    ) -> Result<(Room, Vec<String>)> {
        let _turn = self.turn.lock().await;
        let (serving, last) = {
            let state = self.state();
            (state.serving.as_ref().map(|serving| serving.port), state.last_port())
        };
        let port = match (serving, wanted_port) {
            (Some(port), Some(other)) if port != other => {
                let problem = format!("the rooms that are open are on port {port}");
                return Err(Error::new(
                    ErrorKind::WrongState,
                    problem,
                    "Leave the port out, or close them first.",
                ));
            }
            (Some(port), _) => port,
            (None, wanted) => self.serve(wanted.or(last).unwrap_or(0))?,
        };
        let opened = self.add_links(subject, port, tiers, holder, submitter).await;
        self.rest_if_empty();
        opened
    }

    async fn add_links(
        &self,
        subject: String,
        port: u16,
        tiers: &[Tier],
        holder: Holder,
        submitter: Submitter,
    ) -> Result<(Room, Vec<String>)> {
        let mut room = self.open_room(&subject).or_else(|_| self.new_room(subject))?;
        if room.port != port {
            room.links.clear();
        }
        (room.port, room.env) = (port, storable(&submitter.env));
        room.owner = agent::calling_session_id(&submitter.env).or(room.owner);
        let secrets =
            tiers.iter().map(|&tier| room.add_link(tier, holder)).collect::<Result<_>>()?;
        deposit(&self.daemon, event(EventKind::ShareOpened, &room, None), Some(submitter)).await?;
        self.save(room.clone()).await.map(|()| (room, secrets))
    }

    fn new_room(&self, subject: String) -> Result<Room> {
        if self.state().open_rooms().count() >= OPEN_ROOMS {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{OPEN_ROOMS} rooms are open"),
                "Close some with `cwctl share close`.",
            ));
        }
        Ok(Room::new(subject))
    }

    fn open_room(&self, subject: &str) -> Result<Room> {
        let found = self.state().open_rooms().find(|room| room.subject == subject).cloned();
        found.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("no room is open for `{subject}`"),
                "`cwctl share list` shows them.",
            )
        })
    }

    pub async fn revoke(&self, Revoke { subject, tier, link, .. }: Revoke) -> Result<share::Room> {
        let settled = subject::settle(&self.daemon, subject.clone()).await.unwrap_or_default();
        let _turn = self.turn.lock().await;
        let mut room = self.open_room(&settled).or_else(|_| self.open_room(&subject))?;
        if tier.is_none() && link.is_none() {
            return self.end(room, "The host has closed this room.".to_owned()).await;
        }
        let is_meant = |candidate: &mut Link| {
            tier.is_none_or(|tier| tier == candidate.tier)
                && link.as_ref().is_none_or(|id| *id == candidate.id)
        };
        if room.links.extract_if(.., is_meant).count() == 0 {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the room of {subject} has no such link"),
                "`cwctl share list` shows them.",
            ));
        }
        self.save(room.clone()).await?;
        announce(&self.daemon, event(EventKind::ShareRevoked, &room, None)).await?;
        Ok(self.state().describe(&room))
    }

    async fn end(&self, mut room: Room, reason: String) -> Result<share::Room> {
        // The environment goes first, so that a crash cannot leave it kept for ever.
        deposit(&self.daemon, event(EventKind::ShareClosed, &room, Some(reason.clone())), None)
            .await?;
        room.ended = Some(reason);
        self.save(room.clone()).await?;
        self.rest_if_empty();
        Ok(self.state().describe(&room))
    }

    fn rest_if_empty(&self) {
        let mut state = self.state();
        if state.open_rooms().next().is_none() {
            (state.serving, state.problem) = (None, None);
            let _ = files::remove_all(&self.folder);
        }
    }

    /// Durable first, and visible after.
    async fn save(&self, room: Room) -> Result<()> {
        let folder = self.folder.clone();
        let room = blocking(move || room.save(&folder).map(|()| room)).await?;
        self.state().rooms.insert(room.subject.clone(), room);
        self.changed.send_replace(());
        Ok(())
    }

    /// The room and the link of a secret's digest, as they are now.
    fn admit(&self, digest: &Sha256) -> Result<(Room, Link)> {
        let state = self.state();
        let found = state
            .rooms
            .values()
            .find_map(|room| Some((room, room.links.iter().find(|link| link.digest == *digest)?)));
        found.map(|(room, link)| (room.clone(), link.clone())).ok_or_else(handshake::wrong_link)
    }

    fn admit_to_open_room(&self, digest: &Sha256) -> Result<(Room, Link)> {
        match self.admit(digest)? {
            (room, _) if room.ended.is_some() => {
                Err(Error::new(ErrorKind::Forbidden, "this room has ended", "Ask the host."))
            }
            admitted => Ok(admitted),
        }
    }

    /// Enough to run Git, even after a reboot.
    fn submitter(&self, room: &Room) -> Submitter {
        deposited(&self.daemon.view(), &room.subject)
            .unwrap_or_else(|| Submitter { env: room.env.clone(), umask: None })
    }
}

fn address(port: u16, secret: &str) -> String {
    format!("http://127.0.0.1:{port}/#{secret}")
}

fn event(kind: EventKind, room: &Room, text: Option<String>) -> Event {
    build!(Event { kind, subject: room.subject.clone(), owner: room.owner.clone(), text })
}
