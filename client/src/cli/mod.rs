//! `cwctl`: parses, calls and prints. Every decision is the daemon's.

/// What `--help` says below a command's flags. It is Markdown, since the reference has it too.
macro_rules! details {
    ($name:literal) => {
        include_str!(concat!("../details/", $name, ".md"))
    };
}

mod ask;
mod commands;
mod completions;
mod connection;
mod demo;
mod files;
mod flags;
mod help;
mod output;
mod pager;
mod progress;
mod show;
mod table;
mod watch;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind as Usage};
use commands::{Command, Frequent};
use connection::Connection;
use cwctl_protocol::{Error, Result, endpoint, status::Status};
use output::Output;
use std::process::ExitCode;

/// Have workers carry out the plan that you made with your coding agent.
#[derive(Parser)]
#[command(name = "cwctl", version, max_term_width = 100)]
struct Arguments<C: Subcommand = Command> {
    /// Print the daemon's reply, or the error, as JSON on stdout
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: C,
}

/// How a command that was carried out ends. A refusal's status comes from its error's kind.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Done,
    EndedBadly,
    NeedsAttention,
    Expired,
    OfCommand(u8),
}

impl Exit {
    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::EndedBadly => 1,
            Self::NeedsAttention => 3,
            Self::Expired => 124,
            Self::OfCommand(code) => code,
        }
    }

    /// A run can fail before any worker runs, as when its CLI cannot be started.
    fn after_launch(status: &Status) -> Self {
        if status.state.ended_badly() && status.started_at.is_none() {
            Self::EndedBadly
        } else {
            Self::Done
        }
    }
}

/// What a command works with.
#[derive(Clone)]
struct Context {
    daemon: Connection,
    out: Output,
}

/// The entry point of `cwctl`.
pub fn main() -> ExitCode {
    completions::answer_shell();
    let (out, result) = match parse() {
        Ok(Arguments { json, command }) => (Output::new(json), run(command, Output::new(json))),
        Err(usage) if matches!(usage.kind(), Usage::DisplayHelp | Usage::DisplayVersion) => {
            usage.exit()
        }
        Err(usage) => {
            let mut options = std::env::args_os().take_while(|word| word != "--");
            let out = Output::new(options.any(|word| word == "--json"));
            if !out.is_json && usage.kind() == Usage::DisplayHelpOnMissingArgumentOrSubcommand {
                usage.exit();
            }
            (out, Err(usage_error(&usage)))
        }
    };
    ExitCode::from(match result {
        Ok(exit) => out.finish().map_or(exit.code(), |error| out.error(&error)),
        Err(error) => out.error(&error),
    })
}

/// Help and errors always come from the whole set of verbs.
fn parse() -> Result<Arguments, clap::Error> {
    let verb = std::env::args_os().skip(1).find(|word| word != "--json");
    if verb.as_ref().is_some_and(|verb| verb == "stand-in") {
        let words = std::env::args_os().skip_while(|word| word != "--").skip(1);
        let arguments = words.map(|word| word.to_string_lossy().into_owned()).collect();
        return Ok(Arguments { json: false, command: Command::StandIn { arguments } });
    }
    if verb.is_some_and(|verb| verb.to_str().is_some_and(Frequent::has_subcommand))
        && let Ok(Arguments { json, command }) = Arguments::try_parse()
    {
        return Ok(Arguments { json, command: Command::Frequent(command) });
    }
    Arguments::from_arg_matches(&help::command().try_get_matches()?)
}

fn run(command: Command, out: Output) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::io("start", "cwctl".as_ref(), &cause))?;
    let mut context = Context { daemon: Connection::new(endpoint::control_root(), out), out };
    let result = runtime.block_on(command.run(&mut context));
    // The process is about to exit, which closes its sockets sooner than the runtime would.
    std::mem::forget(runtime);
    result
}

/// Gives clap's complaint the form of every other error.
fn usage_error(usage: &clap::Error) -> Error {
    let text = usage.render().to_string();
    let flat = |paragraph: &str| paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    let problem = text.strip_prefix("error: ").and_then(|rest| rest.split("\n\n").next());
    let tip = text.lines().filter(|line| line.contains("tip: ") && line.contains("similar"));
    let similar = tip.filter_map(|line| line.rsplit_once(": ")).next().map(|(_, names)| names);
    let mut words = std::env::args_os().skip(1);
    let all = <Arguments>::command();
    let command = words.find_map(|word| all.find_subcommand(word)).map(|verb| {
        match words.find(|word| word != "--json").and_then(|word| verb.find_subcommand(word)) {
            Some(inner) => format!("{} {}", verb.get_name(), inner.get_name()),
            None => verb.get_name().to_owned(),
        }
    });
    let takes_program = command
        .as_ref()
        .is_some_and(|name| ["exec", "schedule", "schedule add"].contains(&&**name));
    let is_stray =
        problem.is_some_and(|it| it.starts_with("unexpected argument") && !it.contains("'--"));
    let aside = if takes_program && is_stray {
        "Put the command last, as in `-- make test`, and quote a value with spaces. "
    } else if command.as_deref() == Some("wait") && problem.is_some_and(|it| it.contains("'--time"))
    {
        "The seconds come first, as in `cwctl wait 60 RUN`. "
    } else if command.as_deref() == Some("status") && usage.kind() == Usage::MissingRequiredArgument
    {
        "For this checkout's board, use `cwctl plan status`. "
    } else {
        ""
    };
    let help =
        format!("{aside}See `cwctl {}--help`.", command.map(|name| name + " ").unwrap_or_default());
    let hint = similar.map_or(help.clone(), |names| {
        format!("Did you mean {}? {help}", names.replace(", ", " or "))
    });
    Error::invalid(problem.map_or("a command is needed".to_owned(), flat), hint)
}
