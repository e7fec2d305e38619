//! The web server. A link's secret is in its fragment, which a browser never sends by itself. Each
//! request has the token of a [handshake](super::handshake) in its place.

use super::{Rooms, scrub};
use cwctl_protocol::{Error, ErrorKind, Result, input};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::BoxBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body as _, Bytes, Frame, Incoming},
    header::{self, HeaderName, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{convert::Infallible, net::Ipv4Addr, pin::pin, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

const CONNECTIONS: usize = 512;
const HEAD_BYTES: usize = 16 << 10;
const BODY_BYTES: usize = 64 << 10;
/// For a request to arrive, and for a last line to leave.
const PATIENCE: Duration = Duration::from_secs(5);

macro_rules! module {
    ($name:literal) => {
        (
            concat!("/", $name, ".js"),
            "text/javascript",
            include_str!(concat!("page/", $name, ".js")),
        )
    };
}
const ASSETS: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css", include_str!("page/page.css")),
    ("/diff.css", "text/css", include_str!("page/diff.css")),
    ("/libraries.js", "text/javascript", include_str!("page/bundled/libraries.js")),
    ("/LICENSES.txt", "text/plain; charset=utf-8", include_str!("page/bundled/LICENSES.txt")),
    module!("address"),
    module!("board"),
    module!("changes"),
    module!("check"),
    module!("comments"),
    module!("connection"),
    module!("file"),
    module!("lazy"),
    module!("main"),
    module!("markdown"),
    module!("panel"),
    module!("patch"),
    module!("storage"),
    module!("text"),
    module!("verdict"),
    module!("lines"),
    module!("transcript"),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; \
    form-action 'none'; img-src data:; frame-ancestors 'none'; require-trusted-types-for 'script'";

type Answer = Response<BoxBody<Bytes, Infallible>>;

/// Returns the port, which for 0 the system chooses.
pub fn listen(rooms: Arc<Rooms>, port: u16, stop: CancellationToken) -> Result<u16> {
    let bind = || {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        Ok((socket.local_addr()?.port(), socket.listen(128)?))
    };
    let (port, listener) = bind().map_err(|cause| {
        Error::io("listen on port", port.to_string().as_ref(), &cause)
            .with_hint("Free it, or name another with --port.")
    })?;
    tokio::spawn(stop.clone().run_until_cancelled_owned(accept(rooms, listener, stop)));
    Ok(port)
}

async fn accept(rooms: Arc<Rooms>, listener: TcpListener, stop: CancellationToken) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        match (listener.accept().await, places.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                let served = serve(rooms.clone(), stream, stop.clone());
                tokio::spawn(async move { (served.await, place) });
            }
            (Ok(_), Err(_)) => {}
            // Most likely out of descriptors.
            (Err(_), _) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(rooms: Arc<Rooms>, stream: TcpStream, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(guarded(answer(&rooms, request).await)) });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(HEAD_BYTES)
        .keep_alive(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        let _ = timeout(PATIENCE, connection).await;
    }
}

async fn answer(rooms: &Arc<Rooms>, request: Request<Incoming>) -> Result<Answer> {
    let field = |name: &str| {
        request
            .headers()
            .get(name)
            .map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned())
    };
    let host = field("host").unwrap_or_default();
    if !is_loopback(&host)
        || field("origin").is_some_and(|origin| origin != format!("http://{host}"))
    {
        return Err(Error::new(
            ErrorKind::Forbidden,
            "that is not this page's host or origin",
            "Open it as 127.0.0.1 or localhost.",
        ));
    }
    let token = field("authorization").unwrap_or_default();
    let link = || rooms.unmask(token.strip_prefix("Bearer ").unwrap_or_default());
    let reply = |value: Value| Ok(whole(value.to_string(), "application/json"));
    match (request.method(), request.uri().path()) {
        (&Method::POST, "/hello") => reply(rooms.greet(read_body(request).await?)?),
        (&Method::POST, "/claim") => reply(json!({"secret": rooms.claim(&link()?).await?})),
        (&Method::POST, "/follow") => {
            let mut lines = rooms.follow(link()?, read_body(request).await?)?;
            let frames = futures_util::stream::poll_fn(move |cx| {
                lines.poll_recv(cx).map(|line| Some(Ok(Frame::data(line?.into()))))
            });
            Ok(typed(StreamBody::new(frames).boxed(), "application/x-ndjson"))
        }
        (&Method::POST, "/read") => reply(rooms.read(&link()?, read_body(request).await?).await?),
        (&Method::POST, "/act") => {
            let (digest, action, rooms) = (link()?, read_body(request).await?, rooms.clone());
            // It is finished even if the guest leaves.
            let done = tokio::spawn(async move { rooms.act(&digest, action).await }).await;
            reply(done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
        }
        (method, path) => {
            match ASSETS.iter().find(|asset| asset.0 == path && method == Method::GET) {
                Some(&(_, kind, text)) => Ok(whole(text, kind)),
                None => Err(Error::new(
                    ErrorKind::NotFound,
                    "there is no such page",
                    "Open the link that you were given.",
                )),
            }
        }
    }
}

/// With any port, since a tunnel may have another. Any other name could be someone's who points it here.
fn is_loopback(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |parts| parts.0);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
}

async fn read_body<T: DeserializeOwned>(request: Request<Incoming>) -> Result<T> {
    let body = request.into_body();
    let too_large = || {
        Error::new(
            ErrorKind::Limit,
            format!("the request is over {} KiB, or breaks off", BODY_BYTES >> 10),
            "Send less.",
        )
    };
    if body.size_hint().lower() > BODY_BYTES as u64 {
        return Err(too_large());
    }
    let read = timeout(PATIENCE, Limited::new(body, BODY_BYTES).collect()).await;
    input::parse_object(&input::decode(
        &read.ok().and_then(Result::ok).ok_or_else(too_large)?.to_bytes(),
    )?)
}

fn whole(text: impl Into<Bytes>, kind: &'static str) -> Answer {
    typed(Full::new(text.into()).boxed(), kind)
}

fn typed(body: BoxBody<Bytes, Infallible>, kind: &'static str) -> Answer {
    let mut answer = Response::new(body);
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    answer
}

fn guarded(answer: Result<Answer>) -> Answer {
    let mut answer = answer.unwrap_or_else(|error| {
        let mut refusal = whole(scrub::refusal(&error).to_string(), "application/json");
        *refusal.status_mut() = match error.kind {
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Limit => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            _ => StatusCode::CONFLICT,
        };
        refusal
    });
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        answer.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    answer
}
