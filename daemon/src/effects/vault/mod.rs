//! Keeps the environments of work that has not started yet through the death of the daemon.
//!
//! They must stay off the disk, so a small process of its own holds them in memory. That process
//! exists only while there are any. The daemon's records have the environments too, so only a call
//! that stores one ever waits for the vault.

mod link;
pub mod server;

pub use link::Contents;

use crate::{daemon::Daemon, views::Reader};
use cwctl_core::environment::{Dependence, EnvironmentRef, Submitter, in_use};
use cwctl_protocol::{Error, Result};
use cwctl_system::{blocking, digest, root::Root};
use link::VaultLink;
use serde_json::json;
use std::{
    collections::{HashMap, HashSet},
    io, mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};
use tokio::sync::Notify;

pub struct Vault {
    /// With this in its digest, a token says nothing of the content.
    salt: [u8; 16],
    /// Thousands of runs come from one shell, and share one copy of its environment.
    known: Mutex<HashMap<String, Weak<Submitter>>>,
    /// The environments that calls have stored, and are about to name in a record.
    reserved: Mutex<Vec<Weak<EnvironmentRef>>>,
    link: Arc<tokio::sync::Mutex<VaultLink>>,
    outdated: Arc<Notify>,
}

/// An environment that stays in the vault at least as long as this lives.
pub struct StoredEnvironment {
    reference: Arc<EnvironmentRef>,
    /// Set if the vault did not have it before, and so may have no use for it afterwards.
    outdated: Option<Arc<Notify>>,
}

impl StoredEnvironment {
    pub fn reference(&self) -> EnvironmentRef {
        EnvironmentRef::clone(&self.reference)
    }
}

impl Drop for StoredEnvironment {
    fn drop(&mut self) {
        if let Some(outdated) = &self.outdated {
            outdated.notify_one();
        }
    }
}

impl Vault {
    /// Also returns what the vault of an earlier daemon has kept.
    pub fn open(root: Root) -> Result<(Self, Contents)> {
        let mut salt = [0; 16];
        getrandom::fill(&mut salt).map_err(|cause| {
            Error::io("serve", root.path(), &io::Error::other(cause.to_string()))
        })?;
        let link = VaultLink::open(root);
        let contents = link.contents.clone();
        let link = Arc::new(tokio::sync::Mutex::new(link));
        Ok((
            Self {
                salt,
                known: Mutex::default(),
                reserved: Mutex::default(),
                link,
                outdated: Arc::default(),
            },
            contents,
        ))
    }

    /// Names an environment, and does not store it.
    pub fn reference(&self, submitter: Submitter) -> EnvironmentRef {
        let token = digest::of([&self.salt[..], json!(submitter).to_string().as_bytes()].concat())
            .as_str()[..32]
            .to_owned();
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let content = known.get(&token).and_then(Weak::upgrade).unwrap_or_else(|| {
            let content = Arc::new(submitter);
            known.retain(|_, content| content.strong_count() > 0);
            known.insert(token.clone(), Arc::downgrade(&content));
            content
        });
        EnvironmentRef::new(token, content)
    }

    /// Call it before the command that names the environment, so that no crash comes between the two.
    pub async fn store(&self, submitter: Submitter) -> StoredEnvironment {
        self.store_reference(self.reference(submitter)).await
    }

    /// If no vault can be had, the environment lasts as long as this daemon does.
    pub async fn store_reference(&self, reference: EnvironmentRef) -> StoredEnvironment {
        let reference = Arc::new(reference);
        let mut link = self.link.clone().lock_owned().await;
        self.reservations().push(Arc::downgrade(&reference));
        let is_new = !link.contents.contains_key(reference.token());
        let added = Contents::from_iter(entry(&reference).filter(|_| is_new));
        // Even an empty update shows whether the vault still lives.
        blocking(move || link.update(added, Vec::new())).await;
        StoredEnvironment { reference, outdated: is_new.then(|| self.outdated.clone()) }
    }

    fn reservations(&self) -> MutexGuard<'_, Vec<Weak<EnvironmentRef>>> {
        let mut reserved = self.reserved.lock().unwrap_or_else(PoisonError::into_inner);
        reserved.retain(|reference| reference.strong_count() > 0);
        reserved
    }

    pub fn update_soon(&self) {
        self.outdated.notify_one();
    }

    /// Gives the vault what the records need, and takes the rest out of it.
    pub async fn update(&self, reader: &Reader) {
        let mut link = self.link.clone().lock_owned().await;
        // A reservation ends only once its record is in the snapshot, so this order misses neither.
        let reserved = Vec::from_iter(self.reservations().iter().filter_map(Weak::upgrade));
        let view = reader.view();
        let mut wanted =
            HashSet::<&str>::from_iter(reserved.iter().map(|reference| reference.token()));
        let mut added = Contents::new();
        let mut last = "";
        for (reference, dependence) in in_use(&view) {
            if mem::replace(&mut last, reference.token()) != reference.token() {
                wanted.insert(reference.token());
            }
            if dependence == Dependence::Waiting && !link.contents.contains_key(reference.token()) {
                added.extend(entry(reference));
            }
        }
        let removed = Vec::from_iter(
            link.contents.keys().filter(|token| !wanted.contains(token.as_str())).cloned(),
        );
        if !added.is_empty() || !removed.is_empty() {
            blocking(move || link.update(added, removed)).await;
        }
    }
}

fn entry(reference: &EnvironmentRef) -> Option<(String, Arc<Submitter>)> {
    Some((reference.token().to_owned(), reference.content()?.clone()))
}

/// Many changes in a row get one update.
pub async fn keep_up_to_date(daemon: Arc<Daemon>) {
    loop {
        daemon.vault.outdated.notified().await;
        daemon.vault.update(&daemon.reader).await;
    }
}
