//! One client's connection. Its calls run side by side, and whatever it fails to read holds up
//! only itself.

use super::{
    Peer, Server,
    dispatch::{self, Dispatcher},
    framing::{self, Frame, Framing},
};
use cwctl_system::process::readiness;
use futures_util::StreamExt;
use jsonrpsee::{BoundedSubscriptions, MethodSink, Methods};
use memchr::memmem;
use std::{os::fd::AsFd, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::{UnixStream, unix::OwnedWriteHalf},
    sync::{Mutex, Semaphore, mpsc},
    time::timeout,
};
use tokio_util::{codec::FramedRead, sync::CancellationToken};

/// Beyond this, the connection is not read until a call has finished.
const CALLS_AT_ONCE: usize = 256;
/// So many calls are at work at once, so that few replies are made for a client that reads none.
const TURNS: usize = 2;
/// A call that takes longer is waiting for something, and lets the next one begin.
const TURN: Duration = Duration::from_millis(100);
const TURN_OF_A_WAIT: Duration = Duration::from_millis(1);
const SUBSCRIPTIONS: u32 = 64;
const QUEUED_NOTIFICATIONS: usize = 64;

struct Outlet {
    socket: Mutex<OwnedWriteHalf>,
    gone: CancellationToken,
}

impl Outlet {
    async fn send(&self, json: &str) {
        if self.socket.lock().await.write_all(framing::encode(json).as_bytes()).await.is_err() {
            self.gone.cancel();
        }
    }
}

pub async fn serve(server: Arc<Server>, methods: Methods, number: usize, stream: UnixStream) {
    let own_uid = nix::unistd::geteuid().as_raw();
    let Some(credentials) = stream.peer_cred().ok().filter(|peer| peer.uid() == own_uid) else {
        return tracing::warn!(peer = ?stream.peer_cred().ok(), "refused a connection from another user");
    };
    let gone = CancellationToken::new();
    let (reader, writer) = stream.into_split();
    let outlet = Arc::new(Outlet { socket: Mutex::new(writer), gone: gone.clone() });
    let (notifications, mut queued) = mpsc::channel(QUEUED_NOTIFICATIONS);
    let dispatcher = Arc::new(Dispatcher {
        methods,
        connection: number.into(),
        peer: Peer {
            pid: credentials.pid().filter(|&pid| pid > 0),
            gone: gone.clone(),
            confined_to: Default::default(),
        },
        sink: MethodSink::new(notifications),
        subscriptions: BoundedSubscriptions::new(SUBSCRIPTIONS),
    });

    let read = async {
        let mut frames = FramedRead::new(reader, Framing::new());
        let slots = Arc::new(Semaphore::new(CALLS_AT_ONCE));
        let turns = Arc::new(Semaphore::new(TURNS));
        while let Some(Ok(frame)) = frames.next().await {
            let take_turn = async {
                let turn = turns.clone().acquire_owned().await;
                // The lock is fair, so this waits until the client has taken the replies so far.
                drop(outlet.socket.lock().await);
                (turn, slots.clone().acquire_owned().await)
            };
            let (turn, slot) = tokio::select! {
                biased;
                taken = take_turn => taken,
                () = hung_up(frames.get_ref().as_ref()) => {
                    gone.cancel();
                    (turns.clone().acquire_owned().await, slots.clone().acquire_owned().await)
                }
            };
            if server.shutdown.is_cancelled() {
                break;
            }
            let (dispatcher, outlet) = (dispatcher.clone(), outlet.clone());
            server.calls.spawn(async move {
                let reply = match frame {
                    Frame::Line(line) => in_turn(turn, &line, dispatcher.answer(&line)).await,
                    Frame::TooLong => Some(dispatch::too_long()),
                };
                if let Some(reply) = reply {
                    outlet.send(reply.get()).await;
                }
                drop(slot);
            });
        }
        // The end of input may be a half-close, from a client that still wants its replies.
        drop(dispatcher);
        frames.into_inner()
    };
    let notify = async {
        while let Some(notification) = queued.recv().await {
            outlet.send(notification.get()).await;
        }
    };
    let mut notify = std::pin::pin!(notify);
    let reader = tokio::select! {
        biased;
        reader = read => reader,
        () = &mut notify => return,
    };
    tokio::select! {
        biased;
        // The queue closes once the last call and the last subscription are over.
        () = notify, if !server.shutdown.is_cancelled() => {}
        () = hung_up(reader.as_ref()) => {}
    }
    gone.cancel();
}

/// Gives `turn` back once the call has its reply, or has had its time.
async fn in_turn<T>(turn: impl Send, line: &[u8], call: impl Future<Output = T>) -> T {
    let is_wait = [&b".wait\""[..], b"\"timeoutSeconds\""]
        .iter()
        .any(|word| memmem::find(line, word).is_some());
    let mut call = std::pin::pin!(call);
    if let Ok(reply) = timeout(if is_wait { TURN_OF_A_WAIT } else { TURN }, &mut call).await {
        return reply;
    }
    drop(turn);
    call.await
}

/// Completes when the peer can no longer read, which the end of its input does not tell.
async fn hung_up(socket: &UnixStream) {
    let copy = socket.as_fd().try_clone_to_owned();
    if let Ok(copy) = copy.and_then(|copy| readiness::watch(copy, Interest::WRITABLE)) {
        while let Ok(mut readiness) = copy.writable().await {
            if readiness.ready().is_write_closed() {
                return;
            }
            readiness.clear_ready();
        }
    }
    std::future::pending::<()>().await;
}
