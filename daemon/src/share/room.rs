//! A room's record. It has only the digests of its links, since workers can read it.

use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, Sha256,
    share::{Feedback, Tier},
};
use cwctl_system::{
    digest,
    files::{self, Durability, FORMAT_VERSION},
    names::random_letters,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::Path};

const LINKS: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Room {
    format_version: u32,
    /// The id of its checkpoint, run, board or handoff.
    pub subject: String,
    pub opened_at: Timestamp,
    pub port: u16,
    /// The conversation whose inbox gets its feedback.
    pub owner: Option<String>,
    /// The minimal part of the host's.
    pub env: Environment,
    pub links: Vec<Link>,
    pub feedback: Vec<Feedback>,
    pub problem: Option<String>,
    pub ended: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub id: String,
    pub tier: Tier,
    pub digest: Sha256,
}

impl Room {
    pub fn new(subject: String) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            subject,
            opened_at: Timestamp::now(),
            ..Self::default()
        }
    }

    /// One that cannot be read admits nobody.
    pub fn load_all(folder: &Path) -> BTreeMap<String, Self> {
        let paths =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
        let read = |path: &Path| {
            files::read_json::<Self>(path)
                .inspect_err(|error| tracing::warn!(%error, "a room is lost"))
                .ok()
        };
        let rooms = paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
            .filter_map(|path| read(&path));
        rooms.map(|room| (room.subject.clone(), room)).collect()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        files::create_dirs(folder)?;
        files::replace_json(
            &folder.join(format!("{}.json", self.subject)),
            self,
            Durability::Synced,
        )?;
        files::sync_parent(folder).map_err(|cause| Error::io("write", folder, &cause))
    }

    /// Returns its secret.
    pub fn add_link(&mut self, tier: Tier) -> Result<String> {
        if self.links.len() >= LINKS {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the room has {LINKS} links"),
                "Revoke some.",
            ));
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|cause| {
            Error::new(
                ErrorKind::Io,
                format!("the system gave no random bytes: {cause}"),
                "Try again.",
            )
        })?;
        let secret = Sha256::from_bytes(random).to_string();
        self.links.push(Link {
            id: format!("l-{}", random_letters(6)),
            tier,
            digest: digest::of(&secret),
        });
        Ok(secret)
    }
}
