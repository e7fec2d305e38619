use crate::cli::{
    Context,
    output::{BAD, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{Result, lease::ListLeases};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the checkouts that have a writer
    List,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<()> {
    match command {
        Command::List => list(cx).await,
    }
}

async fn list(cx: &mut Context) -> Result<()> {
    let (reply, out) = (cx.daemon.call(&ListLeases::default()).await?, cx.out);
    let leases = &reply.value.leases;
    out.reply(&reply.raw, || {
        if leases.is_empty() {
            return out.line("No checkout has a writer.");
        }
        let columns = [
            ("CHECKOUT", Fit::Cut),
            ("STATE", Fit::Whole),
            ("SINCE", Fit::Drop),
            ("HOLDER", Fit::Cut),
        ];
        let rows = leases.iter().map(|lease| {
            [
                Span::plain(lease.path.display()),
                if lease.stale { Span::styled("stale", BAD) } else { Span::plain("held") },
                Span::plain(show::time(lease.since)),
                Span::plain(&lease.holder),
            ]
        });
        table::print(out, columns, rows);
    });
    Ok(())
}
