//! The methods about runs and the daemon, and the list of all.

use super::{
    Server, agents,
    api::{Api, Context, UNIQUE, parse, surroundings},
    background, hosts, plans,
};
use crate::{
    doctor,
    run::{EventFeed, Submitter},
};
use cwctl_protocol::{
    Result, VERSION, build, checkpoint,
    daemon::{Daemon, GetDaemon, StopDaemon},
    doctor::{Doctor, Trial},
    endpoint, event,
    evidence::GetDiff,
    lease,
    prune::Prune,
    recover::Recover,
    review, run, worktree,
};
use cwctl_system::blocking;
use jsonrpsee::{
    Extensions, Methods, PendingSubscriptionSink, RpcModule, SubscriptionSink,
    core::{SubscriptionError, SubscriptionResult},
    types::Params,
};
use serde_json::value::to_raw_value;
use std::{sync::Arc, time::Duration};

pub fn all(server: Arc<Server>) -> Methods {
    let mut api = Api { module: RpcModule::from_arc(server.clone()), descriptions: Vec::new() };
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
    api.add(async |cx, mut call: review::RestoreDiscarded| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.restore_discarded(call, submitter).await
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
    api.add(async |cx, mut call: Recover| {
        let submitter = cx.submitter(call.env.take()).await.ok();
        cx.runs.recover_and_clear(call, submitter).await
    });
    api.add(async |cx, mut call: Prune| {
        let submitter = cx.submitter(call.env.take()).await.unwrap_or_default();
        cx.runs.prune(call, submitter).await
    });
    api.add(async |cx, call: Doctor| {
        let (env, cwd) = surroundings(&cx, call.env, call.caller_dir).await?;
        doctor::examine(cx.runs, env, &cwd).await
    });
    api.add(async |cx, mut call: Trial| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.trial(call, submitter).await
    });
    api.add(async |cx, _: GetDaemon| Ok(describe(&cx.server)));
    api.add(stop_daemon);
    let names = (event::SUBSCRIBE, event::NOTIFICATION, event::UNSUBSCRIBE);
    api.module.register_subscription(names.0, names.1, names.2, subscribe).expect(UNIQUE);
    server.methods.get_or_init(|| api.descriptions);
    api.module.into()
}

/// Time for those who follow a run that was just stopped to read its end.
const LAST_CALL: Duration = Duration::from_millis(300);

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
