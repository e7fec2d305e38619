use super::seconds;
use crate::cli::{Context, Exit, connection::Reply, files::Base, output::Output, show};
use crate::client::parse_reply;
use cwctl_protocol::{
    Error, Result, RunId, build, limits,
    run::{Wait, Waited},
};
use std::time::Duration;
use tokio::time::Instant;

#[derive(clap::Args)]
#[command(override_usage = "cwctl wait [OPTIONS] [SECONDS] <RUN>...")]
pub struct Arguments {
    /// The runs, by id or folder, after the seconds to wait at most [default: 600; up to 3600]
    #[arg(required = true, value_name = "RUN", allow_negative_numbers = true)]
    words: Vec<String>,
    /// Wait for all of them, not for the first
    #[arg(long)]
    all: bool,
    /// Skip the runs that had ended by this cursor, from an earlier wait on the same runs
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
}

pub async fn run(cx: &mut Context, Arguments { words, all, after }: Arguments) -> Result<Exit> {
    let (patience, runs) = match seconds(&words[0]) {
        Ok(patience) => (patience, &words[1..]),
        Err(_) => (Wait::DEFAULT_SECONDS, &words[..]),
    };
    if runs.is_empty() {
        return Err(Error::invalid("no run was named", "Name one or more after the seconds."));
    }
    let runs: Vec<_> = runs.iter().map(|run| Base::here().run(run)).collect();
    if let Some(number) = runs.iter().find(|run| seconds(run).is_ok()) {
        let hint = format!("The seconds come first, as in `cwctl wait {number} RUN`.");
        return Err(Error::invalid(format!("`{number}` is not a run"), hint));
    }
    let call = build!(Wait { runs, timeout_seconds: Some(patience), all, after });
    let deadline =
        Instant::now() + Duration::from_secs_f64(patience.clamp(0.0, limits::WAIT_SECONDS));
    let mut first = Some(call.clone());
    let remainder = || {
        let mut call = call.clone();
        call.timeout_seconds =
            Some(deadline.saturating_duration_since(Instant::now()).as_secs_f64());
        first.take().unwrap_or(call)
    };
    let reply = cx.daemon.persist(Some(deadline), remainder).await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value, patience, all));
    Ok(exit(&reply.value))
}

/// Waits without limit, and prints the run's last status.
pub async fn to_the_end(cx: &mut Context, run: &RunId) -> Result<Exit> {
    let call =
        build!(Wait { runs: vec![run.to_string()], timeout_seconds: Some(limits::WAIT_SECONDS) });
    loop {
        let Reply { value: waited, raw } = cx.daemon.persist(None, || call.clone()).await?;
        if let Some(status) =
            waited.runs.iter().chain(&waited.pending).next().filter(|_| !waited.waiting)
        {
            // From the reply as it came, which may have fields that this version does not know.
            let fields: serde_json::Value = parse_reply(&raw)?;
            let list = if waited.runs.is_empty() { "pending" } else { "runs" };
            cx.out.own_reply(&fields[list][0], || show::run::summary(cx.out, status));
            return Ok(exit(&waited));
        }
    }
}

fn exit(waited: &Waited) -> Exit {
    match waited {
        Waited { waiting: true, .. } => Exit::Expired,
        Waited { runs, .. } if runs.iter().any(|run| run.state.ended_badly()) => Exit::EndedBadly,
        Waited { attention, .. } if !attention.is_empty() => Exit::NeedsAttention,
        _ => Exit::Done,
    }
}

fn print(out: Output, waited: &Waited, patience: f64, all: bool) {
    for status in &waited.runs {
        show::run::summary(out, status);
        if waited.runs.len() + waited.pending.len() > 1 {
            out.line("");
        }
    }
    if waited.pending.is_empty() {
        if waited.runs.is_empty() {
            out.line("Every one of these runs had ended by that cursor.");
        }
        return;
    }
    out.line(if waited.waiting {
        format!("Still going after {patience}s:")
    } else {
        "Still going:".into()
    });
    for status in &waited.pending {
        show::run::heading(out, status);
        status.held.iter().for_each(|held| show::field(out, "held", held));
    }
    for needy in &waited.attention {
        show::field(out, "first", format!("cwctl resume {}", needy.run));
    }
    // Waiting for all again takes the ended ones along, so that its exit status covers them.
    let again = waited.runs.iter().filter(|_| all).chain(&waited.pending);
    let runs: Vec<_> = again.map(|status| status.id.as_str()).collect();
    let options = if all { "--all".to_owned() } else { format!("--after {}", waited.cursor) };
    let patience = if patience > 0.0 { patience } else { Wait::DEFAULT_SECONDS };
    show::field(out, "next", format!("cwctl wait {patience} {} {options}", runs.join(" ")));
}
