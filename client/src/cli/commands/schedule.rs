use crate::{
    cli::{
        Context,
        files::{self, Base},
        flags::{Options, Program, Worker, one_of},
        output::{Output, Span},
        show,
        table::{self, Fit},
    },
    service::Manager,
};
use cwctl_protocol::{
    Error, Result, build,
    schedule::{
        AddSchedule, EnvFrom, GetSchedule, ListSchedules, PauseSchedule, RemoveSchedule,
        ResumeSchedule, Schedule,
    },
};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a schedule: one of --cron, --at and --in, and a command, a worker or --wake
    Add(Terms),
    /// List the schedules
    List,
    /// Show a schedule, with its last fire
    #[command(visible_alias = "status")]
    Show(Named),
    /// Change what is given, and keep the rest
    Edit {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        terms: Terms,
    },
    /// Fire no more until it is resumed
    Pause(Named),
    /// End a pause, or give it your environment in place of the one it lost
    Resume(Named),
    /// Remove a schedule; its runs go on
    Remove(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// A schedule's id or name
    schedule: String,
}

#[derive(clap::Args)]
pub struct Terms {
    /// Minute, hour, day, month and weekday, as in '30 9 * * MON-FRI'
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// Once, as in 18:30, '2030-01-31 09:00' or 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Once, as in 10m or 1h30m
    #[arg(long = "in", value_name = "DURATION", allow_hyphen_values = true)]
    after: Option<String>,
    /// The zone of --cron and --at, such as Europe/Berlin [default: yours]
    #[arg(long, visible_alias = "tz", value_name = "ZONE")]
    time_zone: Option<String>,
    /// A name to use in place of its id
    #[arg(long)]
    name: Option<String>,
    /// Fire even while the last fire's run is going; --overlap=false ends that
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true, value_name = "BOOL")]
    overlap: Option<bool>,
    /// Yours, which needs a resume after a reboot, or only PATH, HOME and the like [default: submitter]
    #[arg(long, value_name = "SOURCE", value_parser = one_of::<EnvFrom>(&["submitter", "minimal"]))]
    env_from: Option<EnvFrom>,
    /// NAME=value lines, added to the minimal environment at each fire
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// Run nothing, and only raise an event with this text
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "It is time.")]
    wake: Option<String>,
    /// A worker's request, as for `cwctl start`; it is read now
    #[arg(long, value_name = "REQUEST.json")]
    request: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    worker: Worker,
    #[command(flatten)]
    options: Options,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<()> {
    let (out, env) = (cx.out, files::environment());
    let is_new = matches!(command, Command::Add(_));
    let reply = match command {
        Command::List => return list(cx).await,
        Command::Add(terms) => cx.daemon.call(&terms.over(Schedule::default(), out)?).await?,
        Command::Edit { named: Named { schedule }, terms } => {
            let before = cx.daemon.call(&build!(GetSchedule { schedule })).await?.value;
            let id = before.id.clone();
            let call = terms.over(before, out)?.applied_to(id);
            let reply = cx.daemon.call(&call).await?;
            if call.exec.is_some() || call.start.is_some() {
                out.note("Its runs now get their environment from this shell.");
            }
            reply
        }
        Command::Show(Named { schedule }) => {
            cx.daemon.call(&build!(GetSchedule { schedule })).await?
        }
        Command::Pause(Named { schedule }) => {
            cx.daemon.call(&build!(PauseSchedule { schedule })).await?
        }
        Command::Resume(Named { schedule }) => {
            cx.daemon.call(&build!(ResumeSchedule { schedule, env })).await?
        }
        Command::Remove(Named { schedule }) => {
            let reply = cx.daemon.call(&build!(RemoveSchedule { schedule })).await?;
            out.reply(&reply.raw, || out.line(format!("Removed {}.", reply.value.id)));
            return Ok(());
        }
    };
    let lacks_service = is_new && !Manager::NATIVE.serves(cx.daemon.root()?);
    out.reply(&reply.raw, || {
        is_new.then(|| out.line(&reply.value.id));
        show::schedule::whole(out, &reply.value);
        if lacks_service {
            out.note("It fires only while the daemon runs. `cwctl service install` brings that back after a reboot.");
        }
    });
    Ok(())
}

impl Terms {
    /// The flags of a command or a worker change the one that the schedule has.
    fn over(self, before: Schedule, out: Output) -> Result<AddSchedule> {
        let mut call = build!(AddSchedule {
            name: self.name,
            cron: self.cron,
            at: self.at,
            after: self.after,
            time_zone: self.time_zone,
            overlap: self.overlap,
            env_from: self.env_from,
            env_file: self.env_file.map(|path| Base::here().resolve(path)),
            wake: self.wake,
            env: files::environment(),
        });
        let is_command = self.program != Program::default();
        let is_worker = self.worker != Worker::default() || self.request.is_some();
        let has_options = self.options != Options::default();
        let wakes = call.wake.is_some() || before.wake.is_some() && !is_command && !is_worker;
        if is_command && is_worker || wakes && (is_command || is_worker || has_options) {
            return Err(Error::invalid(
                "the flags of a command, of a worker and --wake do not go together",
                "A schedule does one thing, as in `-- make test`, --request request.json or --wake 'Look at CI'.",
            ));
        }
        if is_command || !is_worker && has_options && before.exec.is_some() {
            call.exec = Some(self.program.over(before.exec.unwrap_or_default(), self.options));
        } else if is_worker || has_options && before.start.is_some() {
            let (start, base) = match self.request {
                Some(path) => files::read_request("the request", Some(&path), "--prompt-file")?,
                None => (before.start.unwrap_or_default(), Base::here()),
            };
            call.start = Some(self.options.over(self.worker.over(start, &base, out)?, &base));
        }
        Ok(call)
    }
}

async fn list(cx: &mut Context) -> Result<()> {
    let (reply, out) = (cx.daemon.call(&ListSchedules::default()).await?, cx.out);
    out.reply(&reply.raw, || {
        if reply.value.schedules.is_empty() {
            return out.line("No schedules.");
        }
        let columns = [
            ("SCHEDULE", Fit::Whole),
            ("NAME", Fit::Cut),
            ("STATE", Fit::Whole),
            ("WHEN", Fit::Drop),
            ("NEXT", Fit::Drop),
            ("LAST", Fit::Drop),
            ("WHAT", Fit::Cut),
        ];
        let rows = reply.value.schedules.iter().map(|it| {
            [
                Span::plain(&it.id),
                Span::plain(it.name.as_deref().unwrap_or_default()),
                show::schedule::state(it),
                Span::plain(show::schedule::when(it)),
                Span::plain(
                    it.next_fire.map(|time| show::schedule::time(it, time)).unwrap_or_default(),
                ),
                show::schedule::last_outcome(it),
                Span::plain(show::schedule::what(it)),
            ]
        });
        table::print(out, columns, rows);
    });
    Ok(())
}
