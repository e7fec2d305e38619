//! `cwctl machine`: the other machines that runs can go to.

use super::doctor;
use crate::cli::{
    Context, Exit, files,
    output::{NOTABLE, Output, Span},
    table::{self, Fit},
};
use cwctl_protocol::{
    Error, Result, build,
    machine::{
        AddMachine, CheckMachine, ListMachines, MachineSettings, MachineUse, Machines,
        RemoveMachine, SearchPath,
    },
};
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a machine to your settings
    Add {
        name: String,
        /// Its destination, as your own ssh takes it; leave it out on a Slurm cluster itself
        #[arg(long, value_name = "USER@HOST", required_unless_present = "slurm")]
        ssh: Option<String>,
        /// Further arguments for ssh, as in '-p 2222'
        #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
        ssh_options: Option<String>,
        /// Run each run as a Slurm job, with these arguments for sbatch, as in '--partition cpu'; '' for none
        #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
        slurm: Option<String>,
        /// How many runs go there at once [default: 4, or 16 under Slurm]
        #[arg(long, value_name = "N")]
        slots: Option<usize>,
        /// A folder to put before the PATH of a bare shell there; repeat for more
        #[arg(long, value_name = "DIR")]
        path: Vec<String>,
        /// A variable of yours that its runs get; repeat for more
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        pass_env: Vec<String>,
        /// Let the ignored files that .worktreeinclude lists be copied there
        #[arg(long)]
        include_files: bool,
    },
    /// Show the machines, and what runs on each
    List,
    /// Say what a machine lacks, with a fix for each fault
    Check {
        name: String,
        /// First copy this cwctl there, if the platform is the same
        #[arg(long)]
        install: bool,
    },
    /// Clear cwctl's files from a machine, and take it out of your settings
    Remove {
        name: String,
        /// If it does not answer: clear nothing there, and let its runs become unknown
        #[arg(long)]
        abandon: bool,
    },
}

fn words(text: String) -> Result<Vec<String>> {
    shlex::split(&text)
        .ok_or_else(|| Error::invalid(format!("a quote is not closed in: {text}"), "Close it."))
}

/// Your shell has put this machine's home in place of a `~`, where that machine's was meant.
fn from_that_home(folder: String) -> String {
    let below = std::env::home_dir()
        .and_then(|home| Some(Path::new(&folder).strip_prefix(home).ok()?.to_owned()));
    below.map_or(folder, |below| format!("~/{}", below.display()))
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    let (out, env) = (cx.out, files::environment());
    match command {
        Command::Add { name, ssh, ssh_options, slurm, slots, path, pass_env, include_files } => {
            let settings = build!(MachineSettings {
                ssh,
                ssh_options: words(ssh_options.unwrap_or_default())?,
                slurm: slurm.map(words).transpose()?,
                slots,
                path: SearchPath::Listed(path.into_iter().map(from_that_home).collect()),
                pass_env,
                include_files,
            });
            let reply =
                cx.daemon.call(&build!(AddMachine { name: name.clone(), settings, env })).await?;
            out.reply(&reply.raw, || {
                out.line(format!("{name} is in {}.", reply.value.file.display()));
                out.line(format!("`cwctl machine check {name}` says what it lacks."));
            });
        }
        Command::List => {
            let reply = cx.daemon.call(&build!(ListMachines { env })).await?;
            out.reply(&reply.raw, || print(out, &reply.value));
        }
        Command::Check { name, install } => {
            let reply = cx.daemon.call(&build!(CheckMachine { name, install, env })).await?;
            return Ok(doctor::print(out, &reply.value));
        }
        Command::Remove { name, abandon } => {
            let reply =
                cx.daemon.call(&build!(RemoveMachine { name: name.clone(), abandon, env })).await?;
            out.reply(&reply.raw, || out.line(format!("{name} is removed.")));
        }
    }
    Ok(Exit::Done)
}

fn print(out: Output, Machines { machines, .. }: &Machines) {
    if machines.is_empty() {
        return out
            .line("There is no other machine. `cwctl machine add NAME --ssh USER@HOST` adds one.");
    }
    let row = |machine: &MachineUse| {
        let MachineUse { name, settings, slots, runs, unreachable, boards, .. } = machine;
        let ssh = settings.ssh.iter().map(|destination| format!("ssh {destination}"));
        let slurm = settings.slurm.iter().map(|words| format!("slurm {}", words.join(" ")));
        let busy = match unreachable {
            0 => Span::plain(format!("{runs} of {slots}")),
            _ => Span::styled(format!("{runs} of {slots}, {unreachable} unreachable"), NOTABLE),
        };
        let route = Vec::from_iter(ssh.chain(slurm)).join(", ");
        [Span::plain(name), busy, Span::plain(boards.join(" ")), Span::plain(route.trim_end())]
    };
    let columns = [
        ("NAME", Fit::Whole),
        ("RUNS", Fit::Whole),
        ("DETACHED", Fit::Whole),
        ("REACHED BY", Fit::Drop),
    ];
    table::print(out, columns, machines.iter().map(row));
}
