use super::wait;
use crate::cli::{
    Context, Exit, files,
    flags::seconds,
    output::{FAINT, Span},
    show,
};
use cwctl_protocol::{
    Result, build,
    inbox::{Acknowledge, Inbox, ReadInbox},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Any name, each with its own place [default: the calling agent's conversation, with only its own work]
    consumer: Option<String>,
    /// Only what this conversation submitted
    #[arg(long, value_name = "ID")]
    owner: Option<String>,
    /// While it is empty, wait this long; up to 3600
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    wait: Option<f64>,
    /// Acknowledge what is printed, so that it does not come again
    #[arg(long)]
    ack: bool,
    /// First acknowledge all up to this cursor, from an earlier reading
    #[arg(long, value_name = "CURSOR")]
    ack_through: Option<u64>,
    /// How many to list [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { consumer, owner, wait, ack, ack_through, limit }: Arguments,
) -> Result<Exit> {
    let call = build!(ReadInbox { consumer, owner, limit, env: files::environment() });
    if let Some(cursor) = ack_through {
        let inbox = cx.daemon.call(&call).await?.value;
        acknowledge(cx, &inbox, cursor).await?;
    }
    let reply = wait::within(cx, wait.unwrap_or(0.0), |seconds| {
        let mut call = call.clone();
        call.timeout_seconds = seconds;
        call
    })
    .await?;
    let (inbox, out) = (&reply.value, cx.out);
    out.reply(&reply.raw, || {
        out.warnings(&inbox.warnings);
        for item in &inbox.items {
            out.spans(&[
                Span::plain(&item.text),
                Span::styled(if item.handled { " (handled since)" } else { "" }, FAINT),
            ]);
            item.next.iter().for_each(|next| show::field(out, "  next", next));
        }
        match (inbox.items.is_empty(), ack) {
            (true, _) => out.line("Nothing new."),
            (_, false) => {
                out.note(&format!("Add `--ack-through {}` to see these no more.", inbox.cursor))
            }
            _ => {}
        }
        if inbox.more && !inbox.items.is_empty() {
            out.note("There is more after these.");
        }
    });
    // What nobody could read has not been delivered.
    if ack && !out.is_closed() && !(inbox.items.is_empty() && inbox.warnings.is_empty()) {
        acknowledge(cx, inbox, inbox.cursor).await?;
    }
    Ok(if wait.is_some() && inbox.items.is_empty() { Exit::Expired } else { Exit::Done })
}

async fn acknowledge(cx: &mut Context, inbox: &Inbox, cursor: u64) -> Result<()> {
    cx.daemon
        .persist(None, || {
            build!(Acknowledge {
                consumer: inbox.consumer.clone(),
                owner: inbox.owner.clone(),
                cursor
            })
        })
        .await
        .map(drop)
}
