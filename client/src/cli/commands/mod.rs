//! One file for each verb.

mod answer;
mod catalog;
mod check;
mod checkpoint;
mod compare;
mod daemon;
mod diff;
mod digest;
mod doctor;
mod events;
mod exec;
mod feedback;
mod go;
mod group;
mod handoff;
mod handoff_start;
mod hold;
mod inbox;
mod inspect;
mod integrate;
mod integrations;
mod lease;
mod list;
mod logs;
mod machine;
mod mcp;
mod open;
mod plan;
mod prune;
mod queue;
mod recover;
mod reference;
mod restore;
mod retry;
mod roles;
mod run;
mod schedule;
mod send;
mod service;
mod sessions;
mod share;
mod start;
mod submit;
mod verdict;
mod wait;
mod wake;
mod worktree;

use super::{Context, Exit, completions, demo, watch};
use clap::Subcommand;
use cwctl_protocol::Result;

// Only the verb that is used gets its flags built, which is most of a start.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start the plan that you made with your agent in this folder
    #[command(after_long_help = details!("go"))]
    Go(Box<go::Arguments>),
    /// List this folder's recent conversations, of all agents
    Sessions(sessions::Arguments),
    /// List a conversation's turns, to choose one to pin
    Inspect(inspect::Arguments),
    /// List the installed agents' models and thinking levels
    Catalog(catalog::Arguments),
    /// Pin one turn of a conversation, with its plan and task list
    #[command(after_long_help = details!("checkpoint"))]
    Checkpoint(checkpoint::Arguments),
    /// Follow, amend and finish a board, which carries out a plan
    #[command(subcommand, after_long_help = details!("plan"))]
    Plan(Box<plan::Command>),
    /// Another name for `cwctl handoff start`
    #[command(hide = true, after_long_help = details!("handoff-start"))]
    Implement(Box<handoff_start::Arguments>),
    /// Give a whole plan to one worker, and follow it
    #[command(subcommand, alias = "goal", after_long_help = details!("handoff"))]
    Handoff(handoff::Command),
    #[command(flatten)]
    Frequent(Frequent),
    /// Read what has ended or needs you since you last looked
    #[command(after_long_help = details!("inbox"))]
    Inbox(inbox::Arguments),
    /// Tell what has happened, what it cost, and what needs you
    #[command(after_long_help = details!("digest"))]
    Digest(digest::Arguments),
    /// Follow and review all work in a live view
    #[command(after_long_help = details!("watch"))]
    Watch,
    /// Review a board or one of its tasks in your browser
    #[command(after_long_help = details!("open"))]
    Open(open::Arguments),
    /// Show others a plan, a run or a board in their browsers
    #[command(after_long_help = details!("share"))]
    Share(share::Arguments),
    /// End a run and every process of it
    #[command(after_long_help = details!("stop"))]
    Stop(run::StopArguments),
    /// Send a message to a worker, or input to a command
    #[command(after_long_help = details!("send"))]
    Send(send::Arguments),
    /// Answer a worker's question, or allow or deny its request
    #[command(after_long_help = details!("answer"))]
    Answer(answer::Arguments),
    /// Let runs go on after a reboot or a provider's refusal
    #[command(after_long_help = details!("resume"))]
    Resume(queue::ResumeArguments),
    /// Show or change how many runs go at once
    #[command(visible_alias = "limits", after_long_help = details!("queue"))]
    Queue(queue::Arguments),
    /// Add, list, check or remove other machines for --on
    #[command(subcommand, after_long_help = details!("machine"))]
    Machine(machine::Command),
    /// List groups of runs, show one, or give it a budget
    #[command(subcommand, after_long_help = details!("group"))]
    Group(group::Command),
    /// Start a command or a worker by the clock
    #[command(subcommand, after_long_help = details!("schedule"))]
    Schedule(Box<schedule::Command>),
    /// List the roles that a worker can have
    #[command(after_long_help = details!("roles"))]
    Roles,
    /// Show what a worker said and did
    #[command(after_long_help = details!("logs"))]
    Logs(logs::Arguments),
    /// Show a worker's last reply
    Report(run::Run),
    /// Show all that a task or a run has changed
    #[command(after_long_help = details!("diff"))]
    Diff(diff::Arguments),
    /// Run the check again on a run's files as they are now
    #[command(after_long_help = details!("check"))]
    Check(run::Run),
    /// Compare the competing attempts at a task
    #[command(after_long_help = details!("compare"))]
    Compare(compare::Arguments),
    /// Accept the work of a task or a run, exactly as it stands
    #[command(after_long_help = details!("accept"))]
    Accept(verdict::Accept),
    /// Reject the work of a task or a run, and say why
    Reject(verdict::Reject),
    /// Have a worker try again, with your note
    #[command(after_long_help = details!("retry"))]
    Retry(Box<retry::Arguments>),
    /// Talk to a worker in its agent's own interface
    #[command(after_long_help = details!("attach"))]
    Attach(run::Run),
    /// Put accepted work on a branch, as one commit
    #[command(after_long_help = details!("integrate"))]
    Integrate(integrate::Arguments),
    /// Bring back uncommitted work that a worker discarded
    #[command(after_long_help = details!("restore"))]
    Restore(run::Run),
    /// List, remove, archive and restore the worktrees of runs
    #[command(subcommand, after_long_help = details!("worktree"))]
    Worktree(worktree::Command),
    /// List or follow the journal's events
    Events(events::Arguments),
    /// Show what is left of an unknown run, and end it
    #[command(after_long_help = details!("recover"))]
    Recover(recover::Arguments),
    /// Remove old runs that need no review and have no worktree
    #[command(after_long_help = details!("prune"))]
    Prune(prune::Arguments),
    /// See which run writes to which checkout, or be the writer
    #[command(subcommand, after_long_help = details!("lease"))]
    Lease(lease::Command),
    /// See, stop or restart the daemon
    #[command(subcommand, after_long_help = details!("daemon"))]
    Daemon(daemon::Command),
    /// Run the daemon as a systemd or launchd user service
    #[command(after_long_help = details!("service"))]
    Service(service::Arguments),
    /// Teach an agent cwctl, and let cwctl wake it
    #[command(subcommand, after_long_help = details!("integrations"))]
    Integrations(integrations::Command),
    /// Serve cwctl's tools to an agent, by MCP on stdio
    #[command(after_long_help = details!("mcp"))]
    Mcp(mcp::Arguments),
    /// Print the JSON Schema of the API or of a file that you write
    Schema(reference::Schema),
    /// Print a shell's completions
    #[command(after_long_help = details!("completions"))]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: std::path::PathBuf },
    /// Check the installation, with a fix for each fault
    #[command(after_long_help = details!("doctor"))]
    Doctor(doctor::Arguments),
    /// Watch a sample plan go to a pull request; needs no agent or key
    Demo,
    // Unknown to clap, whose completions would offer even a hidden verb.
    #[command(skip)]
    StandIn { arguments: Vec<String> },
}

// Scripts call these in loops, so they can be parsed without the others being built.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Frequent {
    /// Fork one worker from a checkpoint
    #[command(after_long_help = details!("start"))]
    Start(Box<start::Arguments>),
    /// Run any program in the background
    #[command(after_long_help = details!("exec"))]
    Exec(Box<exec::Arguments>),
    /// Show where a run stands
    Status(run::Run),
    /// List runs, newest first
    List(list::Arguments),
    /// Wait until any of these runs has ended, or all have
    #[command(after_long_help = details!("wait"))]
    Wait(wait::Arguments),
}

impl Frequent {
    async fn run(self, cx: &mut Context) -> Result<Exit> {
        match self {
            Self::Start(arguments) => start::run(cx, *arguments).await,
            Self::Exec(arguments) => exec::run(cx, *arguments).await,
            Self::Status(run) => run::status(cx, run).await.map(|()| Exit::Done),
            Self::List(arguments) => list::run(cx, arguments).await.map(|()| Exit::Done),
            Self::Wait(arguments) => wait::run(cx, arguments).await,
        }
    }
}

impl Command {
    pub(super) async fn run(self, cx: &mut Context) -> Result<Exit> {
        match self {
            Self::Go(arguments) => return go::run(cx, *arguments).await,
            Self::Sessions(arguments) => sessions::run(cx, arguments).await,
            Self::Inspect(arguments) => inspect::run(cx, arguments).await,
            Self::Catalog(arguments) => catalog::run(cx, arguments).await,
            Self::Checkpoint(arguments) => checkpoint::run(cx, arguments).await,
            Self::Frequent(verb) => return verb.run(cx).await,
            Self::Plan(command) => return plan::run(cx, *command).await,
            Self::Implement(arguments) => return handoff_start::run(cx, *arguments).await,
            Self::Handoff(command) => return handoff::run(cx, command).await,
            Self::Attach(run) => return hold::attach(cx, run).await,
            Self::Stop(arguments) => return run::stop(cx, arguments).await,
            Self::Resume(arguments) => return queue::resume(cx, arguments).await,
            Self::Answer(arguments) => return answer::run(cx, arguments).await,
            Self::Send(arguments) => return send::run(cx, arguments).await,
            Self::Queue(arguments) => queue::run(cx, arguments).await,
            Self::Machine(command) => return machine::run(cx, command).await,
            Self::Group(command) => group::run(cx, command).await,
            Self::Schedule(command) => schedule::run(cx, *command).await,
            Self::Roles => roles::run(cx).await,
            Self::Logs(arguments) => logs::run(cx, arguments).await,
            Self::Report(run) => run::report(cx, run).await,
            Self::Diff(arguments) => diff::run(cx, arguments).await,
            Self::Check(run) => return check::run(cx, run).await,
            Self::Compare(arguments) => compare::run(cx, arguments).await,
            Self::Digest(arguments) => digest::run(cx, arguments).await,
            Self::Accept(arguments) => verdict::accept(cx, arguments).await,
            Self::Reject(arguments) => verdict::reject(cx, arguments).await,
            Self::Retry(arguments) => return retry::run(cx, *arguments).await,
            Self::Integrate(arguments) => integrate::run(cx, arguments).await,
            Self::Restore(run) => restore::run(cx, run).await,
            Self::Worktree(command) => worktree::run(cx, command).await,
            Self::Events(arguments) => events::run(cx, arguments).await,
            Self::Recover(arguments) => recover::run(cx, arguments).await,
            Self::Prune(arguments) => prune::run(cx, arguments).await,
            Self::Lease(command) => return lease::run(cx, command).await,
            Self::Service(arguments) => service::run(cx, arguments).await,
            Self::Inbox(arguments) => return inbox::run(cx, arguments).await,
            Self::Open(arguments) => open::run(cx, arguments).await,
            Self::Share(arguments) => share::run(cx, arguments).await,
            Self::Watch => watch::run(cx).await,
            Self::Integrations(command) => return integrations::run(cx, command).await,
            Self::Mcp(arguments) => mcp::run(arguments),
            Self::Schema(arguments) => reference::schema(cx, arguments).await,
            Self::Completions { shell } => completions::print_script(cx.out, shell),
            Self::Man { folder } => reference::man(cx.out, &folder),
            Self::Doctor(flags) => return doctor::run(cx, flags).await,
            Self::Daemon(command) => return daemon::run(cx, command).await,
            Self::Demo => demo::run(cx.out).await,
            Self::StandIn { arguments } => demo::stand_in::run(cx.out, &arguments),
        }
        .map(|()| Exit::Done)
    }
}
