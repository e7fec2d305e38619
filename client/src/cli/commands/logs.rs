use super::run::Run;
use crate::cli::{Context, flags::one_of, output::Output};
use cwctl_protocol::{
    Result, build, limits,
    run::{Logs, Stream},
    status::Status,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// Go on until the run has ended
    #[arg(short, long)]
    follow: bool,
    /// Which log [default: transcript]
    #[arg(long, value_parser = one_of::<Stream>(&["transcript", "events", "stdout", "stderr", "supervisor", "setup", "check"]))]
    stream: Option<Stream>,
    /// Begin where the page with this cursor ended
    #[arg(long)]
    cursor: Option<u64>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { run, follow, stream, cursor }: Arguments,
) -> Result<()> {
    let call = build!(Logs { run: run.settled(cx).await?, stream, cursor });
    let (has_ending, out) = (is_transcript_for_people(&call, cx.out), cx.out);
    if let Some(status) = print(cx, call, follow).await?.filter(|_| has_ending) {
        let failure = status.failure.map(|it| format!(": {}: {}", it.kind, it.message));
        out.line(format!("[{}{}]", status.state, failure.unwrap_or_default()));
    }
    Ok(())
}

fn is_transcript_for_people(call: &Logs, out: Output) -> bool {
    !out.is_json && call.stream.unwrap_or_default() == Stream::Transcript
}

/// Returns the run's status if the log was printed to its very end.
pub async fn print(cx: &mut Context, mut call: Logs, follow: bool) -> Result<Option<Status>> {
    let (out, mut is_mid_line) = (cx.out, false);
    call.timeout_seconds = follow.then_some(limits::WAIT_SECONDS);
    loop {
        let reply = cx.daemon.persist(None, || call.clone()).await?;
        let page = &reply.value;
        out.reply(&reply.raw, || {
            let gap = format!("{} bytes were dropped to cap the log's size", page.dropped_bytes);
            // A command's own stream may be on its way into another program.
            if page.dropped_bytes > 0 && matches!(call.stream, Some(Stream::Stdout)) {
                out.warn(&gap);
            } else if page.dropped_bytes > 0 {
                out.text(&format!("\n[{gap}]\n"));
            }
            out.text(&page.text);
        });
        call.cursor = Some(page.cursor);
        is_mid_line = page.text.chars().next_back().map_or(is_mid_line, |last| last != '\n');
        if page.ended || out.is_closed() || !(follow || page.more && !out.is_json) {
            // A transcript is followed by how the run ended.
            if is_mid_line && page.ended && is_transcript_for_people(&call, out) {
                out.line("");
            }
            return Ok(reply.value.status);
        }
    }
}
