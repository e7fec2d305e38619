//! The rules that all methods share.

use super::{Peer, Server, discover, dispatch::ABANDONED, names};
use crate::{
    caller::identify_submitter,
    calls::confine::confine,
    daemon::Daemon,
    machines::detached::{Forwarded, forward},
    views::runs::{is_sandboxed, is_worker},
};
use cwctl_core::environment::Submitter;
use cwctl_protocol::{Call, Environment, Error, ErrorKind, Result, input, status::Kind};
use cwctl_system::{
    blocking,
    input::folder,
    process::{self, marker},
};
use futures_util::future::BoxFuture;
use jsonrpsee::{
    Extensions, RpcModule,
    types::{ErrorObjectOwned, Params},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub const UNIQUE: &str = "each method is added once";

/// One call's view of the daemon.
#[derive(Clone)]
pub struct Context {
    pub server: Arc<Server>,
    pub confined_to: Arc<OnceLock<PathBuf>>,
    pub daemon: Arc<Daemon>,
    pub caller: Option<i32>,
    /// The caller has closed its connection.
    pub caller_gone: tokio_util::sync::CancellationToken,
}

impl Context {
    /// For a call that only passes the environment on to a keeper.
    pub async fn identify(&self, sent: Option<Environment>) -> Result<Submitter> {
        let caller = self.caller;
        blocking(move || identify_submitter(sent, caller)).await
    }

    /// For a call that runs a program from the caller's `PATH`, which no sandbox would confine.
    pub async fn submitter(&self, sent: Option<Environment>) -> Result<Submitter> {
        let (daemon, caller) = (self.daemon.clone(), self.caller);
        blocking(move || {
            let counts = |run: &_| is_sandboxed(&daemon.view(), run);
            match caller.and_then(|pid| marker::enclosing_run(pid, daemon.root.path(), counts)) {
                Some(run) => Err(Error::new(
                    ErrorKind::NestedLaunch,
                    format!("the daemon runs no program for the sandboxed worker of run {run}"),
                    "Run Git or the agent's CLI yourself.",
                )),
                None => identify_submitter(sent, caller),
            }
        })
        .await
    }
}

/// Parses a call's parameters, and gives what carries it out. The types end here, so that there is
/// one copy of the code around it.
type Handler =
    dyn Fn(Context, &str) -> Result<BoxFuture<'static, Result<Box<RawValue>>>> + Send + Sync;

pub struct Api {
    pub module: RpcModule<Server>,
    pub descriptions: Vec<discover::Describe>,
}

impl Api {
    pub fn add<C: Call<Reply: JsonSchema> + JsonSchema, F>(
        &mut self,
        handler: impl Fn(Context, C) -> F + Copy + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<C::Reply>> + Send,
    {
        self.descriptions.push(discover::method::<C>);
        self.register(
            C::METHOD,
            C::CHANGES_STATE,
            Arc::new(move |cx, json| {
                let call = input::parse_object(json)?;
                Ok(Box::pin(
                    async move { to_raw_value(&handler(cx, call).await?).map_err(unwritable) },
                ))
            }),
        );
    }

    fn register(&mut self, method: &'static str, changes_state: bool, handler: Arc<Handler>) {
        let serve = move |params: Params<'static>, server: Arc<Server>, extensions: Extensions| {
            let handler = handler.clone();
            async move {
                let abandoned = || ErrorObjectOwned::owned::<()>(ABANDONED, "", None);
                let peer = extensions.get::<Peer>().ok_or_else(abandoned)?;
                let cx = Context {
                    daemon: server.daemon.clone(),
                    server: server.clone(),
                    caller: peer.pid,
                    caller_gone: peer.gone.clone(),
                    confined_to: peer.confined_to.clone(),
                };
                if let Some(forwarded) =
                    forward(&cx.daemon, method, object(&params), cx.caller).await?
                {
                    // Its own method says what is wrong with the parameters.
                    drop(handler(cx.clone(), object(&params))?);
                    return tokio::select! {
                        reply = send_on(&cx, method, changes_state, forwarded) => Ok(reply?),
                        () = peer.gone.cancelled(), if !changes_state => Err(abandoned()),
                        () = server.shutdown.cancelled() => Err(abandoned()),
                    };
                }
                let spelt_out = names::spell_out(&cx, object(&params)).await?;
                let params = spelt_out.as_deref().unwrap_or(object(&params));
                let mut call = handler(cx.clone(), params)?;
                if changes_state {
                    refuse_workers(&cx, method).await?;
                    if let Some(top) = peer.confined_to.get() {
                        let narrowed = confined(&cx, method, params, top).await?;
                        call = handler(cx, &narrowed)?;
                    }
                    return Ok(call.await?);
                }
                tokio::select! {
                    biased;
                    reply = call => Ok(reply?),
                    () = peer.gone.cancelled() => Err(abandoned()),
                    () = server.shutdown.cancelled() => Err(abandoned()),
                }
            }
        };
        self.module.register_async_method(method, serve).expect(UNIQUE);
    }
}

/// For a call about a board that another machine's daemon has.
async fn send_on(
    cx: &Context,
    method: &'static str,
    changes_state: bool,
    mut call: Forwarded,
) -> Result<Box<RawValue>> {
    if changes_state {
        refuse_workers(cx, method).await?;
        if cx.confined_to.get().is_some() {
            let problem = "the board is on another machine, where no sandbox of this one holds";
            return Err(Error::new(
                ErrorKind::Confined,
                problem,
                "Ask the user to do it with `cwctl`.",
            ));
        }
    }
    let submitter = cx.submitter(call.take_environment()).await?;
    to_raw_value(&call.send(&cx.daemon, submitter).await?).map_err(unwritable)
}

fn unwritable(cause: serde_json::Error) -> Error {
    let problem = format!("the reply cannot be written as JSON: {cause}");
    Error::new(ErrorKind::Io, problem, "Rename any file in it whose name is not UTF-8.")
}

fn object<'a>(params: &'a Params) -> &'a str {
    params.as_str().filter(|json| *json != "[]").unwrap_or("{}")
}

/// The whole object is parsed into one strict struct, so a misspelt parameter cannot vanish.
pub fn parse<T: DeserializeOwned>(params: &Params) -> Result<T> {
    input::parse_object(object(params))
}

/// The parameters as they are to be carried out.
async fn confined(cx: &Context, method: &str, params: &str, top: &Path) -> Result<String> {
    let mut fields = input::parse_object(params)?;
    confine(&cx.daemon.reader, method, &mut fields, top, &cx.submitter(None).await?.env).await?;
    Ok(serde_json::Value::Object(fields).to_string())
}

async fn refuse_workers(cx: &Context, method: &'static str) -> Result<()> {
    let (daemon, Some(pid)) = (cx.daemon.clone(), cx.caller) else { return Ok(()) };
    blocking(move || {
        let refusal = |problem, hint| Err(Error::new(ErrorKind::NestedLaunch, problem, hint));
        let counts = |run: &_| is_worker(&daemon.view(), run);
        if let Some(run) = marker::enclosing_run(pid, daemon.root.path(), counts) {
            let hint = match daemon.view().run(&run).map(|run| run.status.kind) {
                Ok(Kind::Command | Kind::Hold) => "A command under a guard may only read. Start that work from outside it.",
                _ => "Workers may only read. Finish the assignment, and say in the report what else is needed.",
            };
            return refusal(format!("`{method}` was called from inside the worker of run {run}"), hint);
        }
        // What has exited has no ancestry left to show.
        if daemon.view().going > 0 && process::identify(pid as u32).is_none() {
            return refusal(
                format!("the process that called `{method}` has exited, and may have been a worker"),
                "Connect from a process that stays until it has the reply.",
            );
        }
        Ok(())
    })
    .await
}

/// The environment and the folder in which to run a program for the caller.
pub async fn surroundings(
    cx: &Context,
    env: Option<Environment>,
    dir: Option<PathBuf>,
) -> Result<(Environment, PathBuf)> {
    let cwd =
        blocking(move || folder("the caller's folder", dir.as_deref().unwrap_or(Path::new("/"))))
            .await?;
    Ok((cx.submitter(env).await?.env, cwd))
}
