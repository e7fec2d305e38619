use crate::cli::{
    Context,
    files::{self, Base},
    flags::one_of,
    output::{FAINT, NOTABLE, Output, STRONG, Span},
    show,
};
use clap::ArgGroup;
use cwctl_protocol::{
    Error, Result, build,
    share::{ListRooms, OpenRoom, Revoke, Room, Tier},
};

const TIERS: &[&str] = &["view", "full", "owner"];

#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Arguments {
    /// A checkpoint, a run, a board or a handoff. Each call makes new links, which are shown only once.
    #[arg(required = true)]
    subject: Option<String>,
    /// Make only a link of this tier [default: one of each]
    #[arg(long, value_parser = one_of::<Tier>(TIERS))]
    tier: Option<Tier>,
    /// The port on 127.0.0.1 [default: the one in use, else any]
    #[arg(long)]
    port: Option<u16>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the open rooms, with their links' ids, guests and feedback
    List,
    /// Revoke one link, or all of a tier
    #[command(group = ArgGroup::new("which").required(true))]
    Revoke {
        subject: String,
        /// Its id
        #[arg(group = "which")]
        link: Option<String>,
        /// All links of this tier
        #[arg(long, group = "which", value_parser = one_of::<Tier>(TIERS))]
        tier: Option<Tier>,
    },
    /// Close a room. The port closes with the last.
    Close { subject: String },
}

pub async fn run(
    cx: &mut Context,
    Arguments { subject, tier, port, command }: Arguments,
) -> Result<()> {
    let out = cx.out;
    if command.is_some() && (subject.is_some() || tier.is_some() || port.is_some()) {
        return Err(Error::invalid(
            "`list`, `revoke` and `close` come first",
            "As in `cwctl share close SUBJECT`.",
        ));
    }
    let reply = match command {
        None => {
            cx.daemon
                .call(&build!(OpenRoom {
                    subject: Base::here().run(&subject.unwrap_or_default()),
                    tier,
                    port,
                    env: files::environment()
                }))
                .await?
        }
        Some(Command::Revoke { subject, link, tier }) => {
            cx.daemon.call(&build!(Revoke { subject, link, tier })).await?
        }
        Some(Command::Close { subject }) => cx.daemon.call(&build!(Revoke { subject })).await?,
        Some(Command::List) => {
            let reply = cx.daemon.call(&ListRooms::default()).await?;
            out.reply(&reply.raw, || match &reply.value.rooms[..] {
                [] => out.line("No room is open."),
                rooms => rooms.iter().for_each(|room| print(out, room)),
            });
            return Ok(());
        }
    };
    out.reply(&reply.raw, || print(out, &reply.value));
    Ok(())
}

fn print(out: Output, room: &Room) {
    let state = match (&room.ended, room.port) {
        (Some(_), _) => "closed".to_owned(),
        (_, Some(port)) => format!("open on port {port}"),
        _ => "not being served".to_owned(),
    };
    out.spans(&[Span::styled(format!("room {}  ", room.subject), STRONG), Span::plain(state)]);
    room.problem
        .iter()
        .for_each(|it| show::styled_field(out, "problem", Span::styled(it, NOTABLE)));
    for link in &room.links {
        let rest = link.url.clone().unwrap_or(show::count(link.guests, "guest", "guests"));
        out.spans(&[
            Span::styled(format!("{:<11} ", link.tier), FAINT),
            Span::plain(format!("{}  {rest}", link.id)),
        ]);
    }
    room.feedback
        .iter()
        .for_each(|it| show::field(out, "feedback", format!("{}: {}", it.link, it.text)));
    if let Some(port) = room.port.filter(|_| room.links.iter().any(|it| it.url.is_some())) {
        out.note(&format!("These links are shown only now. From another machine: ssh -L {port}:127.0.0.1:{port} THIS_HOST"));
    }
}
