//! Asks the daemon again whenever it tells of a change.

use super::{News, Text, View, complaint, rows::Overview};
use crate::{
    Client,
    cli::{
        connection::Connection,
        files,
        output::{FAINT, NOTABLE, Output, STRONG, Span, patch_style},
        show,
    },
};
use cwctl_protocol::{
    ErrorKind, Result, RunId, build,
    event::{PROGRESS, Subscribe},
    evidence::GetDiff,
    group::ListGroups,
    handoff::ListHandoffs,
    limits,
    plan::ListPlans,
    run::{GetReport, GetStatus, List, Logs},
};
use std::{collections::VecDeque, time::Duration};
use tokio::{
    sync::{mpsc::UnboundedSender, watch},
    time::{Instant, timeout_at},
};

const RECENT_RUNS: usize = 200;
/// Events that come this close together cause one reading.
const GATHERING: Duration = Duration::from_millis(80);
const LINES: usize = 20_000;
const LOG_BYTES: usize = 2 << 20;

type Sender = UnboundedSender<News>;

pub(super) async fn overview(mut daemon: Connection, news: Sender, stirred: watch::Sender<()>) {
    loop {
        let Err(error) = follow(&mut daemon, &news, &stirred).await else { return };
        let _ = news.send(News::Connected(None));
        if error.kind != ErrorKind::NoDaemon {
            let _ = news.send(News::Outcome(complaint(&error)));
        }
        if let Err(error) = daemon.reconnect(None).await {
            return drop(news.send(News::Outcome(complaint(&error))));
        }
    }
}

async fn follow(daemon: &mut Connection, news: &Sender, stirred: &watch::Sender<()>) -> Result<()> {
    let client = daemon.client().await?;
    let mut events = client.subscribe_to(build!(Subscribe { progress: true })).await?;
    let _ = news.send(News::Connected(Some(client.clone())));
    let (mut overview, mut is_progress) = (Overview::default(), false);
    loop {
        if !is_progress {
            overview.plans = client.call(&ListPlans::default()).await?.plans;
            overview.handoffs = client.call(&ListHandoffs::default()).await?.handoffs;
            overview.groups = client.call(&ListGroups::default()).await?.groups;
        }
        let recent = client.call(&build!(List { limit: Some(RECENT_RUNS) })).await?;
        let before = recent.next.map(|it| it.to_string());
        overview.runs = recent.runs;
        if before.is_some() {
            overview.runs.extend(
                client
                    .call(&build!(List { before, active: true, limit: Some(limits::PAGE_ITEMS) }))
                    .await?
                    .runs,
            );
        }
        for run in overview.unlisted_runs() {
            overview.runs.extend(client.call(&build!(GetStatus { run: run.to_string() })).await);
        }
        if news.send(News::Overview(Box::new(overview.clone()))).is_err() {
            return Ok(());
        }
        is_progress = events.next().await?.kind == PROGRESS;
        let until = Instant::now() + GATHERING;
        while let Ok(event) = timeout_at(until, events.next()).await {
            is_progress &= event?.kind == PROGRESS;
        }
        stirred.send_replace(());
    }
}

/// Keeps one run's transcript, diff or report up to date.
pub(super) async fn text(
    client: Client,
    run: RunId,
    view: View,
    news: Sender,
    mut stirred: watch::Receiver<()>,
) {
    let show = |text| drop(news.send(News::Text(Some((run.clone(), view)), text)));
    let mut shown = None;
    loop {
        stirred.mark_unchanged();
        // A diff takes Git's time, so it is made again only when this very run has moved on.
        let status = client.call(&build!(GetStatus { run: run.to_string() })).await.ok();
        let stamp = Some(status.map(|it| (it.seq, it.usage, it.progress)));
        if std::mem::replace(&mut shown, stamp.clone()) != stamp {
            let read = match view {
                View::Transcript => transcript(&client, &run, &show).await,
                View::Diff => diff(&client, &run).await.map(&show),
                _ => (client.call(&build!(GetReport { run: run.to_string() })).await)
                    .map(|it| show(plain(&it.text, |_| Default::default()))),
            };
            if let Some(error) = read.err().filter(|it| it.kind != ErrorKind::NoDaemon) {
                show(Text { lines: vec![vec![complaint(&error)]], tree: None });
            }
        }
        if stirred.changed().await.is_err() {
            return;
        }
    }
}

fn plain(text: &str, style: impl Fn(&str) -> anstyle::Style) -> Text {
    let line = |line: &str| vec![Span::styled(line.replace('\t', "    "), style(line))];
    Text { lines: text.split_terminator('\n').map(line).collect(), tree: None }
}

async fn transcript(client: &Client, run: &RunId, show: &impl Fn(Text)) -> Result<()> {
    let (mut call, mut pages, mut is_cut) =
        (build!(Logs { run: run.to_string() }), VecDeque::new(), false);
    loop {
        let page = client.call(&call).await?;
        (call.cursor, call.timeout_seconds) = (Some(page.cursor), Some(limits::WAIT_SECONDS));
        pages.extend(
            (page.dropped_bytes > 0)
                .then(|| format!("\n[{} bytes were dropped]\n", page.dropped_bytes)),
        );
        pages.push_back(page.text);
        while pages.len() > 1 && pages.iter().map(String::len).sum::<usize>() > LOG_BYTES {
            is_cut |= pages.pop_front().is_some();
        }
        if !page.more {
            let whole = String::from_iter(pages.iter().map(String::as_str)).replace("\r\n", "\n");
            let mut text =
                plain(
                    &whole,
                    |line| if line.starts_with('[') { STRONG } else { Default::default() },
                );
            is_cut |= text.lines.drain(..text.lines.len().saturating_sub(LINES)).count() > 0;
            text.lines.splice(
                ..0,
                is_cut.then(|| {
                    vec![Span::styled(format!("`cwctl logs {run}` has what came before."), FAINT)]
                }),
            );
            show(text);
            tokio::time::sleep(GATHERING).await;
        }
        if page.ended {
            return Ok(());
        }
    }
}

async fn diff(client: &Client, run: &RunId) -> Result<Text> {
    let diff =
        client.call(&build!(GetDiff { run: run.to_string(), env: files::environment() })).await?;
    let mut lines = Output::capture(usize::MAX, |out| {
        show::review::summary(out, &diff);
        show::run::warnings(out, &diff.warnings);
    });
    let patch = plain(&diff.patch, patch_style).lines;
    let is_cut = diff.cursor.is_some() || patch.len() > LINES;
    lines.extend(is_cut.then(|| {
        vec![Span::styled(
            format!("This is only its start; `cwctl diff {run}` has all of it."),
            NOTABLE,
        )]
    }));
    lines.extend([Vec::new()].into_iter().chain(patch).take(LINES + 1));
    Ok(Text { lines, tree: Some(diff.changes.tree) })
}
