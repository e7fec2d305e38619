//! `share.visit`: the user's own link to a room, at one of its tasks.

use super::{Rooms, address, room::Holder, subject};
use crate::views::{
    View,
    jobs::JobQuery,
    task_names::{board_with_task, run_called},
};
use cwctl_core::environment::Submitter;
use cwctl_protocol::{
    ErrorKind, Result, RunId, Sha256, build,
    share::{Tier, Visit, VisitRoom},
};
use std::{path::PathBuf, sync::Arc};

impl Rooms {
    pub async fn visit(self: &Arc<Self>, call: VisitRoom, submitter: Submitter) -> Result<Visit> {
        let (reader, folder) = (&self.daemon.reader, call.caller_dir);
        let (reference, place) = match call.name {
            Some(name) => reader.blocking(move |view| place_of(view, name, folder)).await?,
            None => {
                let job = match JobQuery::plan(None, folder.clone()).find(reader).await {
                    Err(none) if none.kind == ErrorKind::NotFound => {
                        JobQuery::handoff(None, folder).find(reader).await.map_err(|_| none)?
                    }
                    found => found?,
                };
                (job.id.clone(), String::new())
            }
        };
        let subject = subject::settle(&self.daemon, reference).await?;
        let holder = if call.once { Holder::FirstPage } else { Holder::Host };
        let (room, secrets) =
            self.open_with(subject, None, &[Tier::Owner], holder, submitter).await?;
        Ok(build!(Visit { url: address(room.port, &secrets[0]) + &place }))
    }

    /// Swaps a link that is for one use, and returns the new secret.
    pub(super) async fn claim(&self, digest: &Sha256) -> Result<String> {
        let _turn = self.turn.lock().await;
        let (mut room, link) = self.admit_to_open_room(digest)?;
        if link.holder != Holder::FirstPage {
            return Err(super::handshake::wrong_link());
        }
        room.links.retain(|other| other.id != link.id);
        let secret = room.add_link(link.tier, Holder::Host)?;
        self.save(room).await.map(|()| secret)
    }
}

/// The room's subject, and the part of the address that names the task. A board's run is shown on its board.
fn place_of(view: &View, name: String, folder: Option<PathBuf>) -> Result<(String, String)> {
    let at = |task: &str| {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        format!("&task={}", String::from_iter(task.bytes().map(escape)))
    };
    if let Some((board, task)) =
        folder.as_deref().and_then(|folder| board_with_task(view, &name, folder))
    {
        return Ok((board, at(&task)));
    }
    let run = RunId::parse(&name)
        .map(Ok)
        .or_else(|| run_called(view, &name, folder.as_deref(), true).transpose());
    let Some(run) = run.transpose()?.and_then(|run| view.run(&run).ok()) else {
        return Ok((name, String::new()));
    };
    let on_board = || {
        let part = run.part.as_ref()?;
        let job = view.job(&part.job).ok().filter(|job| job.board().is_some())?;
        Some((
            job.id.clone(),
            format!("{}&run={}", at(&job.task_with_part(&part.name)?.id), run.id()),
        ))
    };
    Ok(on_board().unwrap_or((run.id().to_string(), String::new())))
}
