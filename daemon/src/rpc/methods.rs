//! The methods about runs and the daemon, and the list of all.

use super::{
    Server, agents,
    api::{Api, Context, UNIQUE, parse, surroundings},
    background, hosts, plans,
};
use crate::{
    calls::{
        check::check_run,
        checkpoint::create_checkpoint,
        diff::diff_run,
        doctor,
        integrate::integrate,
        lease::{attach, hold_checkout, release_lease},
        machines,
        prune::prune,
        queue::resume_run,
        recover::recover,
        start::{retry_run, start_worker},
        stop::{close_daemon, stop_run},
        trial::run_trial,
        verdict::{accept, reject},
        worktree::{remove_worktree, restore_discarded, restore_worktree},
    },
    views::{
        checkpoints::find_checkpoint,
        digest::digest,
        events::{EventFeed, list_events},
        logs::{read_logs, run_report},
        runs::{list_leases, list_runs, run_status},
        wait::wait,
        worktrees::list_worktrees,
    },
};
use cwctl_protocol::{
    Result, VERSION, build, checkpoint,
    daemon::{Daemon, GetDaemon, StopDaemon},
    digest::GetDigest,
    doctor::{Doctor, Trial},
    endpoint, event,
    evidence::{CheckAgain, GetDiff},
    lease, machine,
    prune::Prune,
    recover::Recover,
    review, run, worktree,
};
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

    api.add(async |cx, call: checkpoint::Create| {
        create_checkpoint(&cx.daemon, call, cx.caller).await
    });
    api.add(async |cx, call: checkpoint::Show| {
        cx.daemon.reader.blocking(move |view| find_checkpoint(view, &call.checkpoint)).await
    });
    api.add(async |cx, mut call: run::Start| {
        let submitter = cx.identify(call.env.take()).await?;
        start_worker(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, call: run::GetStatus| run_status(&cx.daemon.reader, call.run).await);
    api.add(async |cx, call: run::List| list_runs(&cx.daemon.reader, call).await);
    api.add(async |cx, call: run::Wait| {
        wait(&cx.daemon.reader, call)
            .await
            .inspect(|waited| cx.daemon.reader.seen.note(&waited.runs, cx.caller))
    });
    api.add(async |cx, call: run::Stop| {
        stop_run(&cx.daemon, call.run)
            .await
            .inspect(|status| cx.daemon.reader.seen.note([status], cx.caller))
    });
    api.add(async |cx, call: run::Resume| {
        resume_run(&cx.daemon, call.run, cx.identify(call.env).await?).await
    });
    api.add(async |cx, call: run::Logs| {
        read_logs(&cx.daemon.reader, &cx.daemon.keepers, call).await
    });
    api.add(async |cx, call: run::GetReport| run_report(&cx.daemon.reader, call.run).await);
    api.add(async |cx, mut call: GetDiff| {
        let env = cx.submitter(call.env.take()).await?.env;
        diff_run(&cx.daemon, call, env).await
    });
    api.add(async |cx, mut call: review::Accept| {
        let submitter = cx.submitter(call.env.take()).await?;
        accept(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: CheckAgain| {
        let submitter = cx.submitter(call.env.take()).await?;
        check_run(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, call: GetDigest| cx.daemon.reader.blocking(|view| digest(view, call)).await);
    api.add(async |cx, mut call: review::Reject| {
        let env = cx.submitter(call.env.take()).await?.env;
        reject(&cx.daemon, call, env).await
    });
    api.add(async |cx, mut call: review::Retry| {
        let submitter = cx.identify(call.env.take()).await?;
        retry_run(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: review::Integrate| {
        let submitter = cx.submitter(call.env.take()).await?;
        integrate(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: review::RestoreDiscarded| {
        let submitter = cx.submitter(call.env.take()).await?;
        restore_discarded(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, call: worktree::ListWorktrees| {
        cx.daemon.reader.blocking(|view| list_worktrees(view, call)).await
    });
    api.add(async |cx, mut call: worktree::Remove| {
        let submitter = cx.submitter(call.env.take()).await?;
        remove_worktree(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: worktree::Restore| {
        let submitter = cx.submitter(call.env.take()).await?;
        restore_worktree(&cx.daemon, call, submitter).await
    });
    background::add_to(&mut api);
    plans::add_to(&mut api);
    api.add(async |cx, call: event::ListEvents| list_events(cx.daemon.view(), call).await);
    api.add(async |cx, _: lease::ListLeases| Ok(list_leases(&cx.daemon.view())));
    api.add(async |cx, call: lease::Release| release_lease(&cx.daemon, call.path).await);
    api.add(async |cx, mut call: lease::Hold| {
        let submitter = cx.identify(call.env.take()).await?;
        hold_checkout(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, call: lease::Attach| {
        attach(&cx.daemon, call.run, cx.submitter(call.env).await?, &cx.caller_gone).await
    });
    api.add(async |cx, mut call: Recover| {
        let submitter = cx.submitter(call.env.take()).await.ok();
        recover(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: Prune| {
        let submitter = cx.submitter(call.env.take()).await.unwrap_or_default();
        prune(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: machine::AddMachine| {
        let env = cx.submitter(call.env.take()).await?.env;
        machines::add(&cx.daemon, call, env).await
    });
    api.add(async |cx, call: machine::ListMachines| {
        machines::list(&cx.daemon, cx.identify(call.env).await?.env).await
    });
    api.add(async |cx, mut call: machine::CheckMachine| {
        let env = cx.submitter(call.env.take()).await?.env;
        machines::check(&cx.daemon, call, env).await
    });
    api.add(async |cx, mut call: machine::RemoveMachine| {
        let env = cx.submitter(call.env.take()).await?.env;
        machines::remove(&cx.daemon, call, env).await
    });
    api.add(async |cx, call: Doctor| {
        let (env, cwd) = surroundings(&cx, call.env, call.caller_dir).await?;
        doctor::examine(cx.daemon, env, &cwd).await
    });
    api.add(async |cx, mut call: Trial| {
        let submitter = cx.submitter(call.env.take()).await?;
        run_trial(&cx.daemon, call, submitter).await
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
        let had_runs = cx.daemon.view().going > 0;
        surviving = close_daemon(&cx.daemon).await?;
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
    let root = server.daemon.root.path();
    build!(Daemon {
        pid: std::process::id(),
        socket: endpoint::socket(root),
        root: root.to_owned(),
        version: VERSION.to_owned(),
        started_at: server.started_at,
        live_runs: server.daemon.view().going,
        seq: server.daemon.view().seq,
    })
}

async fn subscribe(
    params: Params<'static>,
    pending: PendingSubscriptionSink,
    server: Arc<Server>,
    _: Extensions,
) -> SubscriptionResult {
    let feed = async {
        EventFeed::subscribe(&server.daemon.reader, parse::<event::Subscribe>(&params)?).await
    };
    match feed.await {
        Ok(feed) => forward(feed, pending.accept().await?).await,
        Err(error) => {
            pending.reject(error).await;
            Ok(())
        }
    }
}

/// A commit wakes every subscriber at once. They go on one at a time, and the sockets are looked at
/// in between, so that a call does not wait behind all of them.
async fn give_way_to_calls() {
    static LINE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _first_in_line = LINE.lock().await;
    tokio::task::yield_now().await;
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
        give_way_to_calls().await;
        for event in events {
            if sink.send(to_raw_value(&event)?).await.is_err() {
                return Ok(());
            }
        }
    }
}
