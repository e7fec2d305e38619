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
mod hold;
mod implement;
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

use super::{Context, Exit, demo, watch};
use clap::Subcommand;
use cwctl_protocol::Result;

// Only the verb that is used gets its flags built, which is most of a start.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start this folder's latest plan, or a task list: show its tasks, ask, and follow them
    Go(Box<go::Arguments>),
    /// List this folder's recent conversations, of all agents
    Sessions(sessions::Arguments),
    /// List a conversation's turns, to choose one to pin
    Inspect(inspect::Arguments),
    /// List the installed agents' models, with their thinking levels
    Catalog(catalog::Arguments),
    /// Pin one turn of a conversation, with its plan and todo
    Checkpoint(checkpoint::Arguments),
    /// Run a pinned todo as a board: each task in a worktree, all of them to one branch
    #[command(subcommand)]
    Plan(Box<plan::Command>),
    /// Give a whole plan to one fork of its conversation
    Implement(Box<implement::Arguments>),
    /// Follow, pause, resume or stop what `implement` started
    #[command(subcommand, visible_alias = "handoff")]
    Goal(handoff::Command),
    #[command(flatten)]
    Frequent(Frequent),
    /// Read what has ended or needs you, since you last acknowledged it
    Inbox(inbox::Arguments),
    /// Tell what has happened lately, what it cost, and what needs you
    Digest(digest::Arguments),
    /// Follow and review runs, groups and boards in a live view
    Watch,
    /// Review a board or one of its tasks in your browser
    Open(open::Arguments),
    /// Show others a plan, a run, a board or a handoff on a web page
    Share(share::Arguments),
    /// End a run and every process of it
    Stop(run::StopArguments),
    /// Steer a worker, or write to a command's stdin
    Send(send::Arguments),
    /// Answer a worker's question, or allow or deny what it asks to do
    Answer(answer::Arguments),
    /// Give a held run your environment, or have a paused one try its provider now
    Resume(queue::ResumeArguments),
    /// Show or change how many runs go at once
    #[command(visible_alias = "limits")]
    Queue(queue::Arguments),
    /// Add, list, check or remove the other machines that --on can name
    #[command(subcommand)]
    Machine(machine::Command),
    /// List groups, show one, or give it a budget
    #[command(subcommand)]
    Group(group::Command),
    /// Start a command or a worker, or raise an event, by the clock
    #[command(subcommand)]
    Schedule(Box<schedule::Command>),
    /// List the roles that a worker can have
    Roles,
    /// Show what a worker said and did
    Logs(logs::Arguments),
    /// Show a worker's last reply
    Report(run::Run),
    /// Show all that a run changed, untracked files included
    Diff(diff::Arguments),
    /// Run a run's check again on its files as they are now, with no model turn
    Check(run::Run),
    /// Show a task's competing attempts: each one's check, verdict, size and cost
    Compare(compare::Arguments),
    /// Record that a run's work is good, exactly as it stands
    Accept(verdict::Accept),
    /// Record that it is not, and why
    Reject(verdict::Reject),
    /// Start another attempt on the same files, told how the last one went
    Retry(Box<retry::Arguments>),
    /// Open a run's conversation in its agent's own interface; a live worker goes on when you leave
    Attach(run::Run),
    /// Put accepted work on a branch, as one commit
    Integrate(integrate::Arguments),
    /// Bring back the uncommitted work that a run in place discarded
    Restore(run::Run),
    /// List, remove, archive and restore the worktrees of runs
    #[command(subcommand)]
    Worktree(worktree::Command),
    /// List or follow the journal's events
    Events(events::Arguments),
    /// Show what is left of an unknown run, and end it
    Recover(recover::Arguments),
    /// Remove old runs that need no review and have no worktree
    Prune(prune::Arguments),
    /// See who may write to which checkout, be the writer, or free a stale lease
    #[command(subcommand)]
    Lease(lease::Command),
    /// See, stop or restart the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
    /// Run the daemon as a systemd or launchd user service
    Service(service::Arguments),
    /// Teach an agent cwctl, and let cwctl wake it
    #[command(subcommand)]
    Integrations(integrations::Command),
    /// Serve cwctl's tools to an agent, by MCP on stdio
    Mcp(mcp::Arguments),
    /// Print the JSON Schema of a file that you write, or the API's description
    Schema(reference::Schema),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: std::path::PathBuf },
    /// Check the installation, with a fix for each fault
    Doctor(doctor::Arguments),
    /// Watch a sample plan go to a pull request through the real daemon; needs no agent, key or network
    Demo,
    // Unknown to clap, whose completions would offer even a hidden verb.
    #[command(skip)]
    StandIn { arguments: Vec<String> },
}

// Scripts call these in loops, so they can be parsed without the others being built.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Frequent {
    /// Fork a worker from a checkpoint
    Start(Box<start::Arguments>),
    /// Run any program in the background
    Exec(Box<exec::Arguments>),
    /// Show where a run stands
    Status(run::Run),
    /// List runs, newest first
    List(list::Arguments),
    /// Wait until any of these runs has ended, or all have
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
            Self::Implement(arguments) => return implement::run(cx, *arguments).await,
            Self::Goal(command) => return handoff::run(cx, command).await,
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
            Self::Completions { shell } => {
                reference::completions(cx.out, shell);
                Ok(())
            }
            Self::Man { folder } => reference::man(cx.out, &folder),
            Self::Doctor(flags) => return doctor::run(cx, flags).await,
            Self::Daemon(command) => return daemon::run(cx, command).await,
            Self::Demo => demo::run(cx.out).await,
            Self::StandIn { arguments } => demo::stand_in::run(cx.out, &arguments),
        }
        .map(|()| Exit::Done)
    }
}
