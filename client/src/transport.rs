//! Carries jsonrpsee's messages over a Unix socket, one a line.

use jsonrpsee::core::client::{ReceivedMessage, TransportReceiverT, TransportSenderT};
use std::io;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

pub struct Sender(OwnedWriteHalf);
pub struct Receiver(Lines<BufReader<OwnedReadHalf>>);

pub fn split(stream: UnixStream) -> (Sender, Receiver) {
    let (reader, writer) = stream.into_split();
    (Sender(writer), Receiver(BufReader::new(reader).lines()))
}

impl TransportSenderT for Sender {
    type Error = io::Error;

    async fn send(&mut self, message: String) -> io::Result<()> {
        self.0.write_all((message + "\n").as_bytes()).await
    }
}

impl TransportReceiverT for Receiver {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        let line = self.0.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(ReceivedMessage::Text(line))
    }
}
