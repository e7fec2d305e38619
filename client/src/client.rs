use crate::{Events, autostart, silence, transport::Rpc};
use cwctl_protocol::{
    Call, Error, ErrorKind, Result, build,
    daemon::{Daemon, GetDaemon},
    endpoint,
    event::Subscribe,
    input, limits,
};
use jsonrpsee::core::{ClientError, traits::ToRpcParams};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use std::{io, path::Path, sync::Arc};

/// A daemon may be exiting, or be killed, just as it is reached. Then another is started.
const START_TRIES: usize = 5;
const OUT_OF_REACH: &str = "A sandbox keeps this shell from the socket. Run this outside it, or use the tools of `cwctl mcp`.";

/// One connection to the daemon. Calls on it may run side by side.
#[derive(Clone)]
pub struct Client {
    pub(crate) rpc: Arc<Rpc>,
    daemon: Daemon,
}

impl Client {
    /// Fails with `no-daemon` if none runs on this control root, and with `daemon-silent` if it does not answer.
    pub async fn connect(root: &Path) -> Result<Self> {
        Self::open(root)?.greet(root).await
    }

    /// Connects and calls in one exchange. Only for a call that changes nothing: after a failure,
    /// nobody knows whether it was heard.
    pub(crate) async fn connect_and_call<C: Call>(
        root: &Path,
        call: &C,
    ) -> Result<(Self, Result<Box<RawValue>>)> {
        let client = Self::open(root)?;
        tokio::try_join!(client.clone().greet(root), async { Ok(client.call_raw(call).await) })
    }

    fn open(root: &Path) -> Result<Self> {
        // Requests carry credentials, which must not go to another user's socket.
        if root.exists() {
            endpoint::check_private(root, nix::unistd::geteuid().as_raw())?;
        }
        let socket = endpoint::socket(root);
        let stream = endpoint::connect(&socket)
            .and_then(tokio::net::UnixStream::from_std)
            .map_err(|cause| unreachable(root, &socket, &cause))?;
        Ok(Self { rpc: Arc::new(Rpc::over(stream)), daemon: Daemon::default() })
    }

    async fn greet(self, root: &Path) -> Result<Self> {
        let greeting = GetDaemon::default();
        let daemon = tokio::select! {
            biased;
            answer = self.call(&greeting) => answer?,
            error = silence::given_up(root) => return Err(error),
        };
        Ok(Self { daemon, ..self })
    }

    /// Starts the daemon if none runs: through its service if one is installed, else the `cwctld`
    /// beside this program or on the `PATH`.
    pub async fn connect_or_start(root: &Path) -> Result<Self> {
        let mut started = Ok(());
        for _ in 0..START_TRIES {
            match Self::connect(root).await {
                // A second daemon would be no nearer, and would report the first as stuck.
                Err(error) if error.hint == OUT_OF_REACH => return Err(error),
                Err(error) if error.kind == ErrorKind::NoDaemon => {
                    started = autostart::start(root).await?
                }
                connected => return connected,
            }
        }
        Self::connect(root).await.map_err(|error| started.err().unwrap_or(error))
    }

    /// The daemon as it was when this client connected.
    pub fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    /// Fails with `no-daemon` if the daemon goes away first. The call may have taken effect even so.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        parse_reply(&self.call_raw(call).await?)
    }

    /// The reply as it came, with any fields that this version does not know.
    pub async fn call_raw<C: Call>(&self, call: &C) -> Result<Box<RawValue>> {
        self.rpc.call(C::METHOD, &Named::new(call)?.0).await.map_err(explain)
    }

    /// For a host that passes calls on: `params` go as they are, and the daemon judges them.
    pub async fn call_by_name(
        &self,
        method: &str,
        params: &serde_json::Value,
    ) -> Result<serde_json::Value> {
        parse_reply(&self.rpc.call(method, &Named::new(params)?.0).await.map_err(explain)?)
    }

    /// Every event after `after`, in order; by default, those from now on.
    pub async fn subscribe(&self, after: Option<u64>) -> Result<Events> {
        self.subscribe_to(build!(Subscribe { after })).await
    }

    /// Like [`Self::subscribe`], and can ask for progress too.
    pub async fn subscribe_to(&self, call: Subscribe) -> Result<Events> {
        let cursor = match call.after {
            Some(after) => after,
            None => self.call(&GetDaemon::default()).await?.seq,
        };
        Events::open(self.clone(), cursor, call.progress).await
    }

    /// Completes when the daemon has closed the connection.
    pub async fn closed(&self) {
        self.rpc.client.on_disconnect().await;
    }
}

pub(crate) fn parse_reply<T: DeserializeOwned>(reply: &RawValue) -> Result<T> {
    serde_json::from_str(reply.get()).map_err(|cause| explain(cause.into()))
}

pub(crate) struct Named(Box<RawValue>);

impl Named {
    /// The limits are checked here too, as the daemon cannot say which call a huge line was.
    pub(crate) fn new(call: &impl Serialize) -> Result<Self> {
        let unsendable = |cause| Error::invalid(format!("{cause}"), "Rename it, or use another.");
        let mut fields = serde_json::to_value(call).map_err(unsendable)?;
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let json = to_raw_value(&fields).map_err(unsendable)?;
        input::check_nesting(json.get())?;
        if json.get().len() > limits::REQUEST_BYTES - 200 {
            let problem = format!("the request is over {} MiB", limits::REQUEST_BYTES >> 20);
            return Err(Error::new(ErrorKind::Limit, problem, "Send less at a time."));
        }
        Ok(Self(json))
    }
}

impl ToRpcParams for Named {
    fn to_rpc_params(self) -> serde_json::Result<Option<Box<RawValue>>> {
        Ok(Some(self.0))
    }
}

pub(crate) fn no_daemon(root: &Path) -> Error {
    let hint = "Any command that needs it starts it, such as `cwctl list`.";
    Error::new(ErrorKind::NoDaemon, format!("no daemon runs on {}", root.display()), hint)
}

fn unreachable(root: &Path, socket: &Path, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => no_daemon(root),
        _ => Error::new(
            ErrorKind::NoDaemon,
            Error::io("connect to", socket, cause).message,
            if cause.kind() == io::ErrorKind::PermissionDenied {
                OUT_OF_REACH
            } else {
                "Check CWCTL_ROOT."
            },
        ),
    }
}

pub(crate) fn explain(error: ClientError) -> Error {
    match error {
        ClientError::Call(refusal) => refusal.into(),
        ClientError::ParseError(cause) => Error::new(
            ErrorKind::Unrecognized,
            format!("the daemon's reply cannot be read: {cause}"),
            "If cwctl was upgraded, run `cwctl daemon restart`. Runs go on meanwhile.",
        ),
        _ => Error::new(
            ErrorKind::NoDaemon,
            "the daemon went away before it replied",
            "Runs go on without it. `cwctl list` starts it again and shows where they stand.",
        ),
    }
}
