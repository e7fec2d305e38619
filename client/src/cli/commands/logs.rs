use super::{one_of, run::Run};
use crate::cli::Context;
use cwctl_protocol::{
    Result, build, limits,
    run::{Logs, Stream},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// Go on until the run has ended
    #[arg(short, long)]
    follow: bool,
    /// Which log [default: transcript]
    #[arg(long, value_parser = one_of::<Stream>(&["transcript", "events", "stderr", "supervisor", "setup", "check"]))]
    stream: Option<Stream>,
    /// Begin where the page with this cursor ended
    #[arg(long)]
    cursor: Option<u64>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { run, follow, stream, cursor }: Arguments,
) -> Result<()> {
    let timeout_seconds = follow.then_some(limits::WAIT_SECONDS);
    let (mut call, out) =
        (build!(Logs { run: run.reference(), stream, cursor, timeout_seconds }), cx.out);
    let status = loop {
        let reply = cx.daemon.persist(None, || call.clone()).await?;
        let page = &reply.value;
        out.reply(&reply.raw, || {
            if page.dropped_bytes > 0 {
                out.text(&format!(
                    "\n[{} bytes were dropped to cap the log's size]\n",
                    page.dropped_bytes
                ));
            }
            out.text(&page.text);
        });
        call.cursor = Some(page.cursor);
        if page.ended || out.is_closed() || !(follow || page.more && !out.is_json) {
            break reply.value.status;
        }
    };
    if let Some(status) =
        status.filter(|_| !out.is_json && stream.unwrap_or_default() == Stream::Transcript)
    {
        let failure = status.failure.map(|it| format!(": {}: {}", it.kind, it.message));
        out.line(format!("[{}{}]", status.state, failure.unwrap_or_default()));
    }
    Ok(())
}
