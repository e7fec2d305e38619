//! Lets a page in without its link's secret ever being sent, since while no daemon runs anyone could
//! take the port.
//!
//! The page and the daemon both know the secret's digest. Each first proves that to the other, over a
//! nonce of the page's. The page then sends a token: the secret, masked with the digest and with a salt
//! that the daemon draws each time that it opens the port. Only that daemon can take the mask off, and
//! no later one takes the token. The digest, which is on disk, is not enough to make one.

use super::{Rooms, room::Link};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256};
use cwctl_system::digest;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hello {
    nonce: Sha256,
    proof: Sha256,
}

/// The key comes last, so that nobody can extend what was signed.
pub fn sign(words: &str, key: &Sha256) -> Sha256 {
    digest::of(format!("{words} {key}"))
}

pub fn wrong_link() -> Error {
    Error::new(
        ErrorKind::Forbidden,
        "this link is wrong, or has been revoked",
        "Ask the host for a new one.",
    )
}

impl Rooms {
    /// The digest of the link that `fits`, given the salt, and that salt.
    fn find_link(&self, fits: impl Fn(&Sha256, &Sha256) -> bool) -> Result<(Sha256, Sha256)> {
        let state = self.state();
        let serving = state.serving.as_ref().ok_or_else(wrong_link)?;
        // Whoever has taken another port could pass the handshake of its pages on to this one.
        let rooms = state.rooms.values().filter(|room| room.port == serving.port);
        let mut links = rooms.flat_map(|room| &room.links);
        let Link { digest, .. } =
            links.find(|link| fits(&link.digest, &serving.salt)).ok_or_else(wrong_link)?;
        Ok((digest.clone(), serving.salt.clone()))
    }

    pub(super) fn greet(&self, Hello { nonce, proof }: Hello) -> Result<Value> {
        let words = format!("page {nonce}");
        let (key, salt) = self.find_link(|key, _| sign(&words, key) == proof)?;
        Ok(json!({"salt": salt, "proof": sign(&format!("daemon {nonce} {salt}"), &key)}))
    }

    /// The digest of the link that a token stands for.
    pub(super) fn unmask(&self, token: &str) -> Result<Sha256> {
        let fits = |key: &Sha256, salt: &Sha256| {
            let mask = sign(&format!("mask {salt}"), key);
            let digits = token.chars().zip(mask.as_str().chars());
            let secret =
                digits.filter_map(|(a, b)| char::from_digit(a.to_digit(16)? ^ b.to_digit(16)?, 16));
            digest::of(String::from_iter(secret)) == *key
        };
        self.find_link(fits).map(|(key, _)| key)
    }
}
