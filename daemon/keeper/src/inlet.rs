//! The way to a process's stdin. Writing never blocks the keeper.

use futures_util::FutureExt;
use std::io;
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
    /// Writes at once what is waiting, as far as the pipe has room, and the rest in the background.
    /// A worker that is started afterwards therefore has its prompt even if its keeper is killed.
    /// `receipt` hears of each message, with the reason if it was not delivered.
    pub async fn connect(
        self,
        stdin: pipe::Sender,
        receipt: impl Fn(u64, Option<String>) + Send + 'static,
    ) -> io::Result<()> {
        if !self.0.is_empty() {
            stdin.writable().await?;
        }
        let mut pump = Box::pin(self.pump(stdin, receipt));
        if pump.as_mut().now_or_never().is_none() {
            tokio::spawn(pump);
        }
        Ok(())
    }

    async fn pump(mut self, mut stdin: pipe::Sender, receipt: impl Fn(u64, Option<String>)) {
        while let Some((bytes, message)) = self.0.recv().await {
            let refusal = stdin
                .write_all(&bytes)
                .await
                .err()
                .map(|_| "the command has closed its stdin".to_owned());
            message.into_iter().for_each(|id| receipt(id, refusal.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs::File, io::Read};
    use tokio::io::AsyncReadExt;

    async fn stdin_with(prompt: &str) -> pipe::Receiver {
        let ((inlet, outlet), (sender, stdin)) = (channel(), pipe::pipe().unwrap());
        inlet.write(prompt, None);
        drop(inlet);
        outlet.connect(sender, |_, _| ()).await.unwrap();
        stdin
    }

    #[tokio::test]
    async fn a_prompt_is_in_the_pipe_before_the_keeper_does_anything_else() {
        let mut stdin = File::from(stdin_with("the prompt").await.into_nonblocking_fd().unwrap());
        let mut read = String::new();
        stdin.read_to_string(&mut read).unwrap();
        assert_eq!(read, "the prompt");
    }

    #[tokio::test]
    async fn a_prompt_that_is_larger_than_the_pipe_arrives_whole() {
        let (prompt, mut read) = ("0123456789".repeat(100_000), String::new());
        stdin_with(&prompt).await.read_to_string(&mut read).await.unwrap();
        assert!(read == prompt);
    }
}
