//! The API: each method, and the rules that all of them share.

use super::{Peer, Server, agents, background, discover, dispatch::ABANDONED, hosts, plans};
use crate::{
    blocking, doctor,
    process::{self, marker},
    run::{EventFeed, Submitter, Supervisor},
    store::input::folder,
};
use cwctl_protocol::{
    Call, Environment, Error, ErrorKind, Result, VERSION, build, checkpoint,
    daemon::{Daemon, GetDaemon, StopDaemon},
    doctor::Doctor,
    endpoint, event,
    evidence::GetDiff,
    input, lease,
    prune::Prune,
    recover::Recover,
    review, run, worktree,
};
use jsonrpsee::{
    Extensions, Methods, PendingSubscriptionSink, RpcModule, SubscriptionSink,
    core::{SubscriptionError, SubscriptionResult},
    types::{ErrorObjectOwned, Params},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

/// One call's view of the daemon.
pub(super) struct Context {
    pub server: Arc<Server>,
    pub confined_to: Arc<OnceLock<PathBuf>>,
    pub runs: Arc<Supervisor>,
    pub caller: Option<i32>,
}

impl Context {
    /// For a call that runs a program from the caller's `PATH`, which no sandbox would confine.
    pub async fn submitter(&self, sent: Option<Environment>) -> Result<Submitter> {
        let (runs, caller) = (self.runs.clone(), self.caller);
        blocking(move || {
            let mut enclosing =
                caller.into_iter().flat_map(|pid| marker::enclosing_runs(pid, runs.root.path()));
            match enclosing.find(|run| runs.is_sandboxed(run)) {
                Some(run) => Err(Error::new(
                    ErrorKind::NestedLaunch,
                    format!("the daemon runs no program for the sandboxed worker of run {run}"),
                    "Run Git or the agent's CLI yourself.",
                )),
                None => Submitter::identify(sent, caller),
            }
        })
        .await
    }
}

pub fn all(server: Arc<Server>) -> Methods {
    let mut api = Api(RpcModule::from_arc(server.clone()), Vec::new());
    agents::add_to(&mut api);
    hosts::add_to(&mut api);

    api.add(async |cx, call: checkpoint::Create| cx.runs.create_checkpoint(call, cx.caller).await);
    api.add(async |cx, call: checkpoint::Show| {
        blocking(move || cx.runs.checkpoint(&call.checkpoint)).await
    });
    api.add(async |cx, call: run::Start| cx.runs.start(call, cx.caller).await);
    api.add(async |cx, call: run::GetStatus| cx.runs.status(call.run).await);
    api.add(async |cx, call: run::List| cx.runs.list(call).await);
    api.add(async |cx, call: run::Wait| {
        cx.runs.wait(call).await.inspect(|it| cx.runs.note_seen(&it.runs, cx.caller))
    });
    api.add(async |cx, call: run::Stop| {
        cx.runs.stop(call.run).await.inspect(|it| cx.runs.note_seen([it], cx.caller))
    });
    api.add(async |cx, call: run::Resume| {
        cx.runs.resume(call.run, Submitter::identify(call.env, cx.caller)?).await
    });
    api.add(async |cx, call: run::Logs| cx.runs.logs(call).await);
    api.add(async |cx, call: run::GetReport| cx.runs.report(call.run).await);
    api.add(async |cx, mut call: GetDiff| {
        let env = cx.submitter(call.env.take()).await?.env;
        cx.runs.diff(call, env).await
    });
    api.add(async |cx, mut call: review::Accept| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.accept(call, submitter).await
    });
    api.add(async |cx, mut call: review::Reject| {
        let env = cx.submitter(call.env.take()).await?.env;
        cx.runs.reject(call, env).await
    });
    api.add(async |cx, call: review::Retry| cx.runs.retry(call, cx.caller).await);
    api.add(async |cx, mut call: review::Integrate| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.integrate(call, submitter).await
    });
    api.add(async |cx, call: worktree::ListWorktrees| cx.runs.list_worktrees(call).await);
    api.add(async |cx, mut call: worktree::Remove| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.remove_worktree(call, submitter).await
    });
    api.add(async |cx, mut call: worktree::Restore| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.restore_worktree(call, submitter).await
    });
    background::add_to(&mut api);
    plans::add_to(&mut api);
    api.add(async |cx, call: event::ListEvents| cx.runs.list_events(call).await);
    api.add(async |cx, _: lease::ListLeases| Ok(cx.runs.leases()));
    api.add(async |cx, call: lease::Release| cx.runs.release_lease(call.path).await);
    api.add(async |cx, call: lease::Hold| cx.runs.hold(call, cx.caller).await);
    api.add(async |cx, call: lease::Attach| {
        cx.runs.attach(call.run, cx.submitter(call.env).await?).await
    });
    api.add(async |cx, call: Recover| cx.runs.recover(call).await);
    api.add(async |cx, call: Prune| cx.runs.prune(call).await);
    api.add(async |cx, call: Doctor| {
        let (env, cwd) = surroundings(&cx, call.env, call.caller_dir).await?;
        doctor::examine(cx.runs, env, &cwd).await
    });
    api.add(async |cx, _: GetDaemon| Ok(describe(&cx.server)));
    api.add(stop_daemon);
    let names = (event::SUBSCRIBE, event::NOTIFICATION, event::UNSUBSCRIBE);
    api.0.register_subscription(names.0, names.1, names.2, subscribe).expect(UNIQUE);
    server.methods.get_or_init(|| api.1);
    api.0.into()
}

/// Time for those who follow a run that was just stopped to read its end.
const LAST_CALL: Duration = Duration::from_millis(300);
const UNIQUE: &str = "each method is added once";

pub(super) struct Api(RpcModule<Server>, Vec<discover::Describe>);

impl Api {
    pub fn add<C: Call<Reply: JsonSchema> + JsonSchema, F>(
        &mut self,
        handler: impl Fn(Context, C) -> F + Copy + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<C::Reply>> + Send,
    {
        let method = move |params: Params<'static>, server: Arc<Server>, extensions: Extensions| async move {
            let abandoned = || ErrorObjectOwned::owned::<()>(ABANDONED, "", None);
            let peer = extensions.get::<Peer>().ok_or_else(abandoned)?;
            let mut call = parse(&params)?;
            let cx = Context {
                runs: server.supervisor.clone(),
                server: server.clone(),
                caller: peer.pid,
                confined_to: peer.confined_to.clone(),
            };
            if C::CHANGES_STATE {
                refuse_workers(&cx, C::METHOD).await?;
                if let Some(top) = cx.confined_to.get() {
                    call = input::parse_object(&confined(&cx, C::METHOD, &params, top).await?)?;
                }
                return Ok(handler(cx, call).await?);
            }
            tokio::select! {
                biased;
                reply = handler(cx, call) => Ok(reply?),
                () = peer.gone.cancelled() => Err(abandoned()),
                () = server.shutdown.cancelled() => Err(abandoned()),
            }
        };
        self.0.register_async_method(C::METHOD, method).expect(UNIQUE);
        self.1.push(discover::method::<C>);
    }
}

/// The whole object is parsed into one strict struct, so a misspelt parameter cannot vanish.
pub fn parse<T: DeserializeOwned>(params: &Params) -> Result<T> {
    input::parse_object(params.as_str().filter(|json| *json != "[]").unwrap_or("{}"))
}

/// The parameters as they are to be carried out.
async fn confined(cx: &Context, method: &str, params: &Params<'_>, top: &Path) -> Result<String> {
    let mut fields = parse(params)?;
    cx.runs.confine(method, &mut fields, top, &cx.submitter(None).await?.env).await?;
    Ok(serde_json::Value::Object(fields).to_string())
}

async fn refuse_workers(cx: &Context, method: &'static str) -> Result<()> {
    let (runs, Some(pid)) = (cx.runs.clone(), cx.caller) else { return Ok(()) };
    blocking(move || {
        let refusal = |problem, hint| Err(Error::new(ErrorKind::NestedLaunch, problem, hint));
        if let Some(run) = marker::enclosing_runs(pid, runs.root.path()).find(|run| runs.is_agent(run)) {
            return refusal(
                format!("`{method}` was called from inside the worker of run {run}"),
                "Workers may only read. Finish the assignment, and say in the report what else is needed.",
            );
        }
        // What has exited has no ancestry left to show.
        if process::identify(pid as u32).is_none() && runs.going() > 0 {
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
pub(super) async fn surroundings(
    cx: &Context,
    env: Option<Environment>,
    dir: Option<PathBuf>,
) -> Result<(Environment, PathBuf)> {
    let cwd =
        blocking(move || folder("the caller's folder", dir.as_deref().unwrap_or(Path::new("/"))))
            .await?;
    Ok((cx.submitter(env).await?.env, cwd))
}

async fn stop_daemon(cx: Context, call: StopDaemon) -> Result<Daemon> {
    let mut surviving = Vec::new();
    if call.runs {
        let had_runs = cx.runs.going() > 0;
        surviving = cx.runs.close().await?;
        if had_runs {
            tokio::time::sleep(LAST_CALL).await;
        }
    }
    cx.server.shutdown.cancel();
    let mut daemon = describe(&cx.server);
    daemon.surviving = surviving;
    Ok(daemon)
}

fn describe(server: &Server) -> Daemon {
    let root = server.supervisor.root.path();
    build!(Daemon {
        pid: std::process::id(),
        socket: endpoint::socket(root),
        root: root.to_owned(),
        version: VERSION.to_owned(),
        started_at: server.started_at,
        live_runs: server.supervisor.going(),
        seq: server.supervisor.seq(),
    })
}

async fn subscribe(
    params: Params<'static>,
    pending: PendingSubscriptionSink,
    server: Arc<Server>,
    _: Extensions,
) -> SubscriptionResult {
    let feed = async { server.supervisor.subscribe(parse::<event::Subscribe>(&params)?).await };
    match feed.await {
        Ok(feed) => forward(feed, pending.accept().await?).await,
        Err(error) => {
            pending.reject(error).await;
            Ok(())
        }
    }
}

/// An error becomes the subscription's last notification.
async fn forward(mut feed: EventFeed, sink: SubscriptionSink) -> SubscriptionResult {
    loop {
        let events = tokio::select! {
            biased;
            () = sink.closed() => return Ok(()),
            events = feed.next() => events,
        };
        let events = match events {
            Ok(events) => events,
            Err(error) => return Err(SubscriptionError::from_json(to_raw_value(&error)?)),
        };
        for event in events {
            if sink.send(to_raw_value(&event)?).await.is_err() {
                return Ok(());
            }
        }
    }
}
