//! Sends files to the far side.

use crate::machines::{
    parcel::{Content, Luggage},
    wire::{Cargo, Sender, ToFar, Wants},
};
use cwctl_protocol::{Error, Result};
use std::{io, path::Path};

/// Sends the files that the far side lacks, and `pack` if that exists. The outer error is the link's.
pub async fn send_luggage(
    sender: &mut Sender,
    luggage: &Luggage,
    wants: &Wants,
    pack: &Path,
) -> io::Result<Result<()>> {
    let pack = pack.exists().then(|| (Cargo::Pack, Content::File(pack.to_owned())));
    let wanted = wants
        .files
        .iter()
        .filter_map(|digest| Some((Cargo::Offered(digest.clone()), luggage.0.get(digest)?)));
    for (cargo, content) in
        wanted.chain(pack.iter().map(|(cargo, content)| (cargo.clone(), content)))
    {
        match content {
            Content::File(path) => match tokio::fs::File::open(path).await {
                Ok(file) => sender.send_file(&ToFar::File(cargo), file).await?,
                Err(cause) => return Ok(Err(Error::io("read", path, &cause))),
            },
            Content::Bytes(bytes) => sender.send_with(&ToFar::File(cargo), bytes).await?,
        }
    }
    Ok(Ok(()))
}
