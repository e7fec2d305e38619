use crate::{
    cli::{Context, output::Output, show},
    client::parse_reply,
};
use cwctl_protocol::{
    ErrorKind, Result, build,
    event::{Event, ListEvents, Subscribe},
    status::Claim,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only events after this one [default: all that are kept]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Go on as events happen; with --json, one event a line
    #[arg(short, long)]
    follow: bool,
    /// Also each run's current tool, latest text and usage, as they change
    #[arg(long, requires = "follow")]
    progress: bool,
}

pub async fn run(cx: &mut Context, Arguments { after, follow, progress }: Arguments) -> Result<()> {
    if !follow {
        return list(cx, after).await;
    }
    let first =
        cx.daemon.persist(None, || build!(ListEvents { after, limit: Some(1) })).await?.value;
    let mut cursor = first.cursor - first.events.len() as u64;
    loop {
        match stream(cx, &mut cursor, progress).await {
            Err(error) if error.kind == ErrorKind::NoDaemon => cx.daemon.reconnect(None).await?,
            ended => return ended,
        }
    }
}

async fn list(cx: &mut Context, mut after: Option<u64>) -> Result<()> {
    loop {
        let reply = cx.daemon.call(&build!(ListEvents { after })).await?;
        cx.out
            .reply(&reply.raw, || reply.value.events.iter().for_each(|event| print(cx.out, event)));
        if cx.out.is_json || cx.out.is_closed() || !reply.value.more {
            return Ok(());
        }
        after = Some(reply.value.cursor);
    }
}

async fn stream(cx: &mut Context, cursor: &mut u64, progress: bool) -> Result<()> {
    let call = build!(Subscribe { after: Some(*cursor), progress });
    let mut events = cx.daemon.client().await?.subscribe_to(call).await?;
    while !cx.out.is_closed() {
        let raw = events.next_raw().await?;
        let event = parse_reply(&raw)?;
        cx.out.reply(&raw, || print(cx.out, &event));
        *cursor = events.cursor();
    }
    Ok(())
}

fn print(out: Output, event: &Event) {
    let Event { seq, kind, subject, .. } = event;
    let details = [
        event.state.map(|state| state.to_string()),
        event.failure.as_ref().map(|failure| failure.kind.to_string()),
        event.claim.filter(|&claim| claim != Claim::None).map(|claim| format!("claims {claim}")),
        event.run.as_ref().filter(|run| run.as_str() != subject).map(ToString::to_string),
        event.text.clone(),
        event.usage.as_ref().and_then(show::run::spent),
        event.progress.as_ref().and_then(|it| it.tool.clone().or(it.text.clone())),
    ];
    let details = details.into_iter().flatten().collect::<Vec<_>>().join(", ");
    out.line(format!("{seq:<5} {}  {kind:<18} {subject:<10}  {details}", show::time(event.time)));
}
