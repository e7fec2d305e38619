//! A room's record. It has only the digests of its links, since workers can read it.

use super::handshake::sign;
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, Sha256,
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
/// A further one takes the place of the oldest.
const HOSTS_LINKS: usize = 20;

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
    /// For [`Self::seal`]. No guest knows it.
    key: Option<Sha256>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub id: String,
    pub tier: Tier,
    pub digest: Sha256,
    #[serde(default)]
    pub holder: Holder,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Holder {
    #[default]
    Guest,
    Host,
    /// The host's, until a page swaps it for another.
    FirstPage,
}

pub fn random() -> Result<Sha256> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("the system gave no random bytes: {cause}"), "Try again.")
    })?;
    Ok(Sha256::from_bytes(bytes))
}

impl Room {
    pub fn new(subject: String) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            subject,
            opened_at: Timestamp::now(),
            key: random().ok(),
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
        rooms
            .map(|room| {
                (room.subject.clone(), Self { key: room.key.clone().or(random().ok()), ..room })
            })
            .collect()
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

    /// A tree's id as a page gets it. A page can ask only for trees that it was given, and so cannot
    /// read the rest of the repository.
    pub fn seal(&self, tree: &ObjectId) -> String {
        let seal = self.key.as_ref().map(|key| sign(tree.as_str(), key).to_string());
        format!("{tree}.{}", seal.unwrap_or_default())
    }

    pub fn unseal(&self, sealed: &str) -> Result<ObjectId> {
        let tree = sealed.split_once('.').and_then(|(tree, _)| ObjectId::parse(tree));
        tree.filter(|tree| self.key.is_some() && self.seal(tree) == sealed).ok_or_else(|| {
            Error::new(
                ErrorKind::Forbidden,
                "this room has not shown those files",
                "Load the page again.",
            )
        })
    }

    /// Returns its secret.
    pub fn add_link(&mut self, tier: Tier, holder: Holder) -> Result<String> {
        let hosts = Vec::from_iter(
            (0..self.links.len()).filter(|&at| self.links[at].holder != Holder::Guest),
        );
        if holder != Holder::Guest && hosts.len() >= HOSTS_LINKS {
            self.links.remove(hosts[0]);
        }
        if self.links.len() >= LINKS {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the room has {LINKS} links"),
                "Revoke some.",
            ));
        }
        let secret = random()?.to_string();
        self.links.push(Link {
            id: format!("l-{}", random_letters(6)),
            tier,
            digest: digest::of(&secret),
            holder,
        });
        Ok(secret)
    }
}
