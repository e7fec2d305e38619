//! The way to a process's stdin. Writing never blocks the keeper.

use super::control::Control;
use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::mpsc};

/// Bytes, and the message that counts as delivered once they are written.
type Parcel = (Vec<u8>, Option<u64>);

/// Stdin closes once this is closed or dropped, and all before that is written.
pub struct Inlet(Option<mpsc::UnboundedSender<Parcel>>);

pub struct Outlet(mpsc::UnboundedReceiver<Parcel>);

pub fn channel() -> (Inlet, Outlet) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Inlet(Some(sender)), Outlet(receiver))
}

impl Inlet {
    /// False if it is closed.
    pub fn write(&self, bytes: impl Into<Vec<u8>>, message: Option<u64>) -> bool {
        self.0.as_ref().is_some_and(|sender| sender.send((bytes.into(), message)).is_ok())
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl Outlet {
    pub async fn pump(mut self, mut stdin: pipe::Sender, control: Control) {
        while let Some((bytes, message)) = self.0.recv().await {
            let refusal = stdin
                .write_all(&bytes)
                .await
                .err()
                .map(|_| "the command has closed its stdin".to_owned());
            message.into_iter().for_each(|id| control.receipt(id, refusal.clone()));
        }
    }
}
