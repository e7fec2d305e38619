use crate::{
    cli::{
        Context, Exit, connection::Reply, flags::seconds, output::Output, progress::Progress, show,
    },
    client::parse_reply,
    silence,
};
use cwctl_protocol::{
    Call, Error, ErrorKind, Result, RunId, build, limits,
    run::{Attention, Wait, Waited},
    text::some_of,
};
use serde_json::json;
use std::time::Duration;
use tokio::time::Instant;

#[derive(clap::Args)]
#[command(
    override_usage = "cwctl wait [OPTIONS] [SECONDS] <RUN>...\n       cwctl wait [OPTIONS] [SECONDS] --group <NAME>"
)]
pub struct Arguments {
    /// The tasks or the runs, after the seconds to wait at most [default: 600; up to 3600]
    #[arg(required_unless_present = "group", value_name = "RUN", allow_negative_numbers = true)]
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    words: Vec<String>,
    /// The members of this group, also those that join meanwhile
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Wait for all of them, not for the first
    #[arg(long)]
    all: bool,
    /// Also return, with status 3, when a line matches a command's --notify-on
    #[arg(long)]
    matches: bool,
    /// Skip the runs that had ended by this cursor, from an earlier wait on the same runs
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { words, group, all, matches, after }: Arguments,
) -> Result<Exit> {
    // A number that stands alone may be a task's id.
    let is_alone = words.len() == 1 && group.is_none();
    let (patience, names) = match words.first().map(|word| seconds(word)) {
        Some(Ok(patience)) if !is_alone => (patience, &words[1..]),
        _ => (Wait::DEFAULT_SECONDS, &words[..]),
    };
    let mut runs = Vec::new();
    for name in names {
        let run = super::run::settle(cx, name).await;
        runs.push(run.map_err(|error| explain(error, name, is_alone))?);
    }
    let call = build!(Wait { runs, group, matches, timeout_seconds: Some(patience), all, after });
    let reply = within(cx, patience, |seconds| {
        let mut call = call.clone();
        call.timeout_seconds = seconds;
        call
    })
    .await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value, &call));
    Ok(exit(&reply.value, all))
}

/// For a word that was meant as the time to wait.
fn explain(error: Error, word: &str, is_alone: bool) -> Error {
    let has_unit = word.strip_suffix(['s', 'm', 'h']).is_some_and(|it| seconds(it).is_ok());
    let hint = match seconds(word) {
        _ if error.kind != ErrorKind::NotFound => return error,
        Ok(_) if is_alone => {
            return Error::invalid("no run was named", "Name one or more after the seconds.");
        }
        Ok(_) => format!("The seconds come first, as in `cwctl wait {word} RUN`."),
        Err(_) if has_unit => {
            "Give the seconds with no unit, as in `cwctl wait 60 RUN`.".to_owned()
        }
        Err(_) => return error,
    };
    Error::invalid(format!("`{word}` is not a run"), hint)
}

/// A wait that each new daemon is asked for what is left of.
pub async fn within<C: Call>(
    cx: &mut Context,
    patience: f64,
    call: impl Fn(Option<f64>) -> C,
) -> Result<Reply<C::Reply>> {
    let deadline =
        Instant::now() + Duration::from_secs_f64(patience.clamp(0.0, limits::WAIT_SECONDS));
    let mut first = Some(patience);
    let _progress = Progress::of(cx, json!(call(None)));
    let left = || deadline.saturating_duration_since(Instant::now()).as_secs_f64();
    let root = cx.daemon.root()?.to_owned();
    let overdue = async {
        tokio::time::sleep_until(deadline).await;
        silence::given_up(&root).await
    };
    tokio::select! {
        biased;
        reply = cx.daemon.persist(Some(deadline), || call(Some(first.take().unwrap_or_else(left)))) => reply,
        error = overdue => Err(error),
    }
}

/// Waits without limit, for a reply that is not `is_expired`.
pub async fn without_limit<C: Call>(
    cx: &mut Context,
    call: impl Fn(Option<f64>) -> C,
    is_expired: impl Fn(&C::Reply) -> bool,
) -> Result<Reply<C::Reply>> {
    let _progress = Progress::of(cx, json!(call(None)));
    loop {
        let reply = cx.daemon.persist(None, || call(Some(limits::WAIT_SECONDS))).await?;
        if !is_expired(&reply.value) {
            return Ok(reply);
        }
    }
}

/// Until the run has ended or needs attention.
pub async fn to_the_end(cx: &mut Context, run: &RunId) -> Result<Reply<Waited>> {
    without_limit(
        cx,
        |timeout_seconds| build!(Wait { runs: vec![run.to_string()], timeout_seconds }),
        |it| it.waiting,
    )
    .await
}

/// Prints the status that [`to_the_end`] came back with.
pub fn conclude(out: Output, Reply { value: waited, raw }: &Reply<Waited>) -> Result<Exit> {
    // From the reply as it came, which may have fields that this version does not know.
    let fields: serde_json::Value = parse_reply(raw)?;
    let list = if waited.runs.is_empty() { "pending" } else { "runs" };
    out.own_reply(&fields[list][0], || {
        waited.runs.iter().chain(&waited.pending).for_each(|it| show::run::summary(out, it));
        waited
            .attention
            .iter()
            .filter(|it| it.kind == "blocked" || it.kind == "stalled")
            .for_each(|it| attention(out, std::slice::from_ref(it)));
    });
    Ok(exit(waited, false))
}

fn exit(waited: &Waited, all: bool) -> Exit {
    // A large group has more members than one reply lists.
    let is_group_bad = all && waited.group.as_ref().is_some_and(show::group::has_failed);
    match waited {
        Waited { waiting: true, .. } => Exit::Expired,
        Waited { runs, .. } if is_group_bad || runs.iter().any(|run| run.state.ended_badly()) => {
            Exit::EndedBadly
        }
        Waited { attention, .. } if !attention.is_empty() => Exit::NeedsAttention,
        _ => Exit::Done,
    }
}

fn print(out: Output, waited: &Waited, call: &Wait) {
    let patience = call.timeout_seconds.unwrap_or_default();
    let is_over = waited.group.as_ref().map_or(waited.pending.is_empty(), |group| group.complete);
    match &waited.group {
        Some(group) => {
            if waited.runs.len() + waited.pending.len() > 0 {
                show::runs::table(out, waited.runs.iter().chain(&waited.pending));
            }
            show::group::summary(out, group);
            waited.waiting.then(|| out.line(format!("Still going after {patience}s.")));
        }
        None => print_runs(out, waited, patience),
    }
    // The summary of a run that has ended has its match already.
    let is_shown =
        |it: &Attention| waited.group.is_none() && waited.runs.iter().any(|run| run.id == it.run);
    attention(out, &Vec::from_iter(waited.attention.iter().filter(|it| !is_shown(it)).cloned()));
    if !is_over {
        show::field(out, "next", next_wait(waited, call, patience));
    }
}

fn print_runs(out: Output, waited: &Waited, patience: f64) {
    for status in &waited.runs {
        show::run::summary(out, status);
        if waited.runs.len() + waited.pending.len() > 1 {
            out.line("");
        }
    }
    match (&waited.runs[..], &waited.pending[..]) {
        ([], []) => out.line("Every one of these runs had ended by that cursor."),
        (_, []) => {}
        _ if waited.waiting => out.line(format!("Still going after {patience}s:")),
        _ => out.line("Still going:"),
    }
    for status in &waited.pending {
        show::run::heading(out, status);
        status.held.iter().for_each(|held| show::field(out, "held", held));
        show::run::progress(out, status);
    }
}

/// Runs with the same need share their lines.
fn attention(out: Output, needs: &[Attention]) {
    let is_alike = |one: &Attention, other: &Attention| {
        let is_own = ["question", "permission", "stalled"].contains(&&*one.kind);
        !is_own
            && one.kind == other.kind
            && (one.message == other.message || one.kind == "environment-lost")
    };
    for alike in needs.chunk_by(is_alike) {
        let Attention { kind, message, remedy, .. } = &alike[0];
        let runs = some_of(alike.iter().map(|it| &it.run), 3);
        let name = if kind == "matched" { kind } else { "attention" };
        show::paragraph(out, name, &format!("{runs}: {message}"));
        match remedy {
            Some(_) if alike.len() > 1 && kind != "blocked" => {
                show::field(out, "first", "cwctl resume --all")
            }
            remedy => remedy.iter().for_each(|remedy| show::field(out, "first", remedy)),
        }
    }
}

fn next_wait(waited: &Waited, call: &Wait, patience: f64) -> String {
    let patience = if patience > 0.0 { patience } else { Wait::DEFAULT_SECONDS };
    let mut words = vec![format!("cwctl wait {patience}")];
    match &waited.group {
        Some(group) => words.push(format!("--group {}", show::quoted(&group.name))),
        // Waiting for all again takes the ended ones along, so that its exit status covers them.
        None => {
            let again = waited.runs.iter().filter(|_| call.all).chain(&waited.pending);
            words.extend(again.map(|status| status.id.to_string()));
        }
    }
    words.extend(call.all.then(|| "--all".to_owned()));
    words.extend(call.matches.then(|| "--matches".to_owned()));
    words.extend((call.matches || !call.all).then(|| format!("--after {}", waited.cursor)));
    words.join(" ")
}
