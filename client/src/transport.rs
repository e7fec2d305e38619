//! Carries jsonrpsee's messages over a Unix socket, one a line.

use jsonrpsee::{
    core::{
        ClientError,
        client::{
            Client, ClientBuilder, ReceivedMessage, TransportReceiverT, TransportSenderT,
            async_client::RpcService,
        },
        middleware::{RpcServiceBuilder, RpcServiceT},
    },
    types::{Id, Request, ResponseSuccess},
};
use serde_json::value::RawValue;
use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

/// The daemon bounds each call itself, and a stop takes as long as its processes do.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

pub struct Rpc {
    /// For subscriptions, and to learn of the connection's end.
    pub client: Client<RpcService>,
    service: RpcService,
    calls: AtomicU64,
}

impl Rpc {
    pub fn over(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        let found = Arc::new(OnceLock::new());
        let kept = found.clone();
        let keep = move |service: RpcService| kept.get_or_init(|| service).clone();
        let client = ClientBuilder::new()
            .request_timeout(NO_TIMEOUT)
            .set_rpc_middleware(RpcServiceBuilder::new().layer_fn(keep))
            .build_with_tokio(Sender(writer), Receiver(BufReader::new(reader).lines()));
        let service = found.get().cloned().expect("building a client applies its layers");
        Self { client, service, calls: AtomicU64::new(0) }
    }

    /// Goes straight to the service under `client`, whose own calls start a timer thread. That
    /// would be an eighth of a short command's time.
    pub async fn call(
        &self,
        method: &str,
        params: &RawValue,
    ) -> Result<Box<RawValue>, ClientError> {
        // A string is never one of the client's own ids.
        let id = Id::Str(self.calls.fetch_add(1, Ordering::Relaxed).to_string().into());
        let response = self.service.call(Request::borrowed(method, Some(params), id)).await?;
        Ok(ResponseSuccess::try_from(response.into_response().into_inner())?.result)
    }
}

struct Sender(OwnedWriteHalf);
struct Receiver(Lines<BufReader<OwnedReadHalf>>);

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
