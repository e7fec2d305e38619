//! A run as a Slurm job, as the login node sees it. The cluster's nodes share its files.
//!
//! Slurm pushes nothing, so it is asked while a job waits. Once the job runs, `srun` leads to its keeper.

use super::Host;
use crate::{
    effects::executor::{Channel, listen},
    machines::{ssh::quoted, wire::Finale},
};
use cwctl_agents::cli;
use cwctl_core::{
    environment::{Submitter, storable},
    run::{Ending, MachineWait, Outcome},
};
use cwctl_keeper::{folder::StateDir, link::Link, spec::RunSpec};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    status::{Failure, FailureKind, WarningKind},
    text::excerpt,
};
use cwctl_system::{
    faults::crash_point,
    files::{self, Durability},
    process::{self, capture},
};
use serde::{Deserialize, Serialize};
use std::{
    fs, io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tokio::{process::Command, time::sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// These come after the user's arguments, and so win. Slurm would store the submitter's environment
/// on its controller's disk, and would run a preempted job a second time.
const FIXED: [&str; 4] = ["--parsable", "--export=NONE", "--no-requeue", "--chdir=/"];

/// `job.json`. It is synced before `sbatch` runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job {
    name: String,
    id: Option<String>,
    /// The part of the login node's that may be stored.
    pub submitter: Submitter,
    /// It waits to be given the variables of `passEnv`.
    pub needs_variables: bool,
    /// cwctl itself has cancelled it.
    is_stopped: bool,
    /// It is over, and Slurm may have forgotten it.
    last_state: Option<String>,
}

impl Job {
    fn file(folder: &StateDir) -> PathBuf {
        folder.0.join("job.json")
    }

    pub fn load(folder: &StateDir) -> Result<Self> {
        files::read_json(&Self::file(folder))
    }

    fn save(&self, folder: &StateDir) -> Result<()> {
        files::replace_json(&Self::file(folder), self, Durability::Synced)
    }
}

/// The job that makes this file is the one that runs. It holds that job's id.
pub(super) fn claim_file(folder: &StateDir) -> PathBuf {
    folder.0.join("job.claimed")
}

fn log_file(folder: &StateDir) -> PathBuf {
    folder.0.join("slurm.log")
}

pub(super) fn has_job(folder: &StateDir) -> bool {
    Job::file(folder).exists()
}

pub(super) fn may_be_queued(folder: &StateDir) -> bool {
    !folder.outcome().exists() && Job::load(folder).is_ok_and(|job| job.last_state.is_none())
}

fn command(host: &Host, program: &str) -> Result<Command> {
    let path = process::on_path(&host.env, program).ok_or_else(|| {
        let hint = format!("Name its folder in `machines.{}.path`.", host.machine.name);
        Error::new(
            ErrorKind::NotFound,
            format!("`{program}` is not on the PATH of a bare shell"),
            hint,
        )
    })?;
    // Slurm passes on its own variables whatever `--export` says, and is given no others of the user's.
    let is_passed = |name: &str| host.machine.settings.pass_env.iter().any(|listed| listed == name);
    Ok(cli::command(
        &path,
        &crate::machines::pool::only(&host.env, |name| !is_passed(name)),
        "/".as_ref(),
    ))
}

async fn ask(host: &Host, program: &str, arguments: &[&str], input: &str) -> Result<String> {
    let answer =
        capture::ask(command(host, program)?.args(arguments), input.as_bytes(), |_| true).await;
    match answer.map_err(|cause| Error::io("run", program.as_ref(), &cause))? {
        answer if answer.succeeded => Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned()),
        answer => Err(Error::invalid(
            format!("`{program}` failed: {}", excerpt(&answer.stderr, 400)),
            format!("Fix what it names, or `machines.{}.slurm`.", host.machine.name),
        )),
    }
}

async fn sbatch(host: &Host, more: &[&str], script: &str) -> Result<String> {
    let users = host.machine.settings.slurm.iter().flatten().map(String::as_str);
    let arguments = Vec::from_iter(users.chain(FIXED).chain(more.iter().copied()));
    ask(host, "sbatch", &arguments, &format!("#!/bin/sh\n{script}\n")).await
}

pub(super) async fn try_submission(host: &Host) -> Result<()> {
    match host.machine.settings.slurm {
        Some(_) => sbatch(host, &["--test-only"], "true").await.map(drop),
        None => Ok(()),
    }
}

fn own_program() -> Result<PathBuf> {
    std::env::current_exe().map_err(|cause| Error::io("find", "cwctld".as_ref(), &cause))
}

pub(super) async fn submit(host: &Host, spec: &RunSpec, umask: Option<u16>) -> Result<()> {
    let (folder, passed) = (StateDir::of(&host.root, &spec.id), &host.machine.settings.pass_env);
    let own = crate::machines::pool::only(&storable(&host.env), |name| {
        passed.iter().all(|listed| listed != name)
    });
    let mut job = Job {
        name: format!(
            "cwctl-{}-{}",
            spec.id,
            host.root.path().file_name().unwrap_or_default().display()
        ),
        id: None,
        submitter: Submitter { env: own, umask },
        needs_variables: passed.iter().any(|name| host.env.get(name).is_some()),
        is_stopped: false,
        last_state: None,
    };
    job.save(&folder)?;
    let [program, state] =
        [own_program()?, folder.0.clone()].map(|path| quoted(&path.to_string_lossy()));
    let log = log_file(&folder).to_string_lossy().replace('%', "%%");
    let more = ["--job-name", &job.name, "--output", &log, "--error", &log, "--open-mode=append"];
    let submitted = sbatch(host, &more, &format!("exec {program} far job {state}")).await;
    crash_point();
    match submitted {
        // Any name of a cluster follows a semicolon.
        Ok(said) => {
            job.id = said.lines().last().and_then(|line| line.split(';').next()).map(str::to_owned)
        }
        // An `sbatch` that has timed out may have been heard all the same.
        Err(_) if was_submitted(host, &folder).await.unwrap_or(false) => return Ok(()),
        Err(error) => return files::remove_all(&Job::file(&folder)).and(Err(error)),
    }
    // Without the id, the job is found by its name.
    let _ = job.save(&folder);
    Ok(())
}

/// Also for a session that died while `sbatch` ran.
pub(super) async fn was_submitted(host: &Host, folder: &StateDir) -> Result<bool> {
    let Ok(mut job) = Job::load(folder) else { return Ok(false) };
    if job.id.is_none() {
        let listed = ask(
            host,
            "squeue",
            &["--noheader", "--states=all", "--format=%i", "--name", &job.name],
            "",
        )
        .await?;
        let claimed = fs::read_to_string(claim_file(folder)).ok();
        job.id = claimed.or(listed.lines().next().map(str::to_owned));
        match job.id {
            Some(_) => job.save(folder)?,
            None => files::remove_all(&Job::file(folder))?,
        }
    }
    Ok(job.id.is_some())
}

enum JobState {
    /// With the reason, in words.
    Waiting(String),
    Running,
    /// With Slurm's own word, which is empty for a job that it has forgotten.
    Over(String),
}

async fn state_of(host: &Host, job: &Job, id: &str) -> JobState {
    if let Some(last) = &job.last_state {
        return JobState::Over(last.clone());
    }
    // Asked by its id, `squeue` fails alike for a forgotten job and for a controller that is down.
    let arguments = ["--noheader", "--states=all", "--format=%i %T %r", "--name", &job.name];
    let listed = match ask(host, "squeue", &arguments, "").await {
        Ok(listed) => listed,
        Err(error) => {
            return JobState::Waiting(format!("Slurm does not say how job {id} stands: {error}"));
        }
    };
    let line =
        listed.lines().find_map(|line| line.strip_prefix(id)?.strip_prefix(' ')?.split_once(' '));
    match line {
        Some(("RUNNING", _)) => JobState::Running,
        Some((
            state @ ("BOOT_FAIL" | "CANCELLED" | "COMPLETED" | "DEADLINE" | "FAILED" | "NODE_FAIL"
            | "OUT_OF_MEMORY" | "PREEMPTED" | "TIMEOUT"),
            _,
        )) => JobState::Over(state.to_owned()),
        Some((state, "None")) => {
            JobState::Waiting(format!("Slurm job {id} is {}", state.to_lowercase()))
        }
        Some((state, reason)) => {
            JobState::Waiting(format!("Slurm job {id} is {} ({reason})", state.to_lowercase()))
        }
        None => {
            let arguments =
                ["--noheader", "--allocations", "--parsable2", "--format=State", "--jobs", id];
            let accounted = ask(host, "sacct", &arguments, "").await.unwrap_or_default();
            JobState::Over(accounted.split_whitespace().next().unwrap_or_default().to_owned())
        }
    }
}

/// `passed` is None if those variables were lost with the near side's last daemon.
pub(super) async fn follow(
    host: &Host,
    spec: &RunSpec,
    passed: Option<&Environment>,
    channel: &Channel,
) -> Finale {
    let folder = StateDir::of(&host.root, &spec.id);
    let mut job = match Job::load(&folder) {
        Ok(job) => job,
        Err(error) => return Finale::Lost(error.message),
    };
    let (id, mut pause) = (job.id.clone().unwrap_or_default(), FIRST_PAUSE);
    let (mut has_had_link, mut has_cancelled) = (false, false);
    let is_starved =
        |job: &Job| job.needs_variables && passed.is_none() && !folder.launcher().exists();
    let last_state = loop {
        // A keeper that has ended by itself needs no word from Slurm.
        let recorded = files::read_json::<Outcome>(&folder.outcome()).ok();
        if recorded.is_some_and(|outcome| !was_signalled(&outcome) && notice(&folder).is_none()) {
            break String::new();
        }
        let sign_of_life = await_sign_of_life(&folder);
        let state = state_of(host, &job, &id).await;
        match &state {
            JobState::Over(state) => break state.clone(),
            JobState::Waiting(reason) if !folder.launcher().exists() => {
                channel.awaits.send_if_modified(|wait| {
                    let now = Some(MachineWait::Pending(reason.clone()));
                    std::mem::replace(wait, now.clone()) != now
                });
            }
            JobState::Waiting(_) => {}
            JobState::Running if folder.launcher().exists() => {
                if !folder.outcome().exists() {
                    let _ = relay(host, spec, &id, channel).await;
                    has_had_link = true;
                    if folder.outcome().exists() {
                        pause = FIRST_PAUSE;
                        continue;
                    }
                }
            }
            JobState::Running => {
                if let Some(passed) =
                    passed.filter(|_| job.needs_variables && folder.handover().exists())
                {
                    let _ = hand_over(host, &id, &folder, passed).await;
                }
            }
        }
        // Where the keeper could not be told, only Slurm can stop it.
        let is_stopped = channel.stop.is_cancelled();
        let is_beyond_reach = is_stopped
            && (has_had_link || !matches!(state, JobState::Running) || !folder.launcher().exists());
        if (is_beyond_reach || is_starved(&job)) && !has_cancelled && !folder.outcome().exists() {
            job.is_stopped = true;
            let _ = job.save(&folder);
            has_cancelled = ask(host, "scancel", &[&id], "").await.is_ok();
            pause = FIRST_PAUSE;
        }
        tokio::select! {
            () = sleep(pause) => pause = (pause * 3 / 2).min(LONGEST_PAUSE),
            () = sign_of_life => pause = FIRST_PAUSE,
            () = channel.stop.cancelled(), if !is_stopped => {}
        }
    };
    let _ = Job { last_state: Some(last_state.clone()), ..job.clone() }.save(&folder);
    if is_starved(&job) && !channel.stop.is_cancelled() {
        let cause =
            "the variables of `passEnv` were lost with the daemon before its Slurm job began";
        return Finale::Unrecorded(Some(Failure::new(FailureKind::Spawn, cause)));
    }
    finale(&folder, &job, &id, notice(&folder).unwrap_or(&last_state))
}

/// Returns when the job makes a further file. Unlike a question to Slurm, a look costs the cluster nothing.
fn await_sign_of_life(folder: &StateDir) -> impl Future<Output = ()> {
    let signs =
        || [folder.handover(), folder.launcher(), folder.outcome()].map(|file| file.exists());
    let before = signs();
    async move {
        while signs() == before {
            sleep(FIRST_PAUSE * 2).await;
        }
    }
}

fn was_signalled(outcome: &Outcome) -> bool {
    outcome.observed.warnings.iter().any(|warning| warning.kind == WarningKind::KeeperSignalled)
}

/// How Slurm has ended the job, by the line that it writes to the job's output. That outlasts its memory.
fn notice(folder: &StateDir) -> Option<&'static str> {
    let log = fs::read_to_string(log_file(folder)).ok()?;
    let line =
        log.lines().find(|line| line.contains("*** JOB ") && line.contains(" CANCELLED AT "))?;
    let causes =
        [("TIME LIMIT", "TIMEOUT"), ("PREEMPTION", "PREEMPTED"), ("NODE FAILURE", "NODE_FAIL")];
    Some(
        causes
            .into_iter()
            .find(|(words, _)| line.contains(words))
            .map_or("CANCELLED", |(_, state)| state),
    )
}

fn finale(folder: &StateDir, job: &Job, id: &str, state: &str) -> Finale {
    let by_slurm = match state {
        _ if job.is_stopped => None,
        "CANCELLED" => Some((FailureKind::SlurmCancelled, "was cancelled")),
        "PREEMPTED" => Some((FailureKind::SlurmPreempted, "was preempted")),
        "TIMEOUT" | "DEADLINE" => Some((FailureKind::SlurmTimeout, "reached its time limit")),
        "NODE_FAIL" | "BOOT_FAIL" => Some((FailureKind::SlurmFailed, "lost its node")),
        "OUT_OF_MEMORY" => Some((FailureKind::SlurmFailed, "ran out of memory")),
        _ => None,
    };
    let failure = by_slurm
        .map(|(kind, what)| Failure::new(kind, format!("its Slurm job {id} {what} ({state})")));
    // A shared file system may remember that the file was not there, until its folder is read.
    let _ = fs::read_dir(&folder.0).map(Iterator::count);
    match (files::read_json::<Box<Outcome>>(&folder.outcome()), failure) {
        (Ok(mut outcome), failure) => {
            if let Some(failure) = failure.filter(|_| outcome.ending != Ending::Finished) {
                outcome.ending = Ending::Failed(failure);
            } else if job.is_stopped && outcome.ending != Ending::Finished {
                outcome.ending = Ending::Stopped;
            }
            Finale::Recorded(outcome)
        }
        (Err(_), Some(failure)) => Finale::Unrecorded(Some(failure)),
        (Err(_), None) if job.is_stopped => Finale::Unrecorded(None),
        (Err(_), None) if folder.launcher().exists() => {
            Finale::Lost(format!("its Slurm job {id} is over, and its keeper recorded no outcome"))
        }
        (Err(_), None) => {
            let said = excerpt(&fs::read_to_string(log_file(folder)).unwrap_or_default(), 400);
            let cause = format!(
                "its Slurm job {id} ended before it had started anything. Its node must have the home folder and cwctld. {said}"
            );
            Finale::Unrecorded(Some(Failure::new(FailureKind::SlurmFailed, cause.trim_end())))
        }
    }
}

/// A step of the job, which joins its standard streams to a socket on the job's node.
fn pipe_to(host: &Host, id: &str, socket: &Path) -> io::Result<Command> {
    let mut srun = command(host, "srun").map_err(io::Error::other)?;
    srun.args([
        "--jobid",
        id,
        "--overlap",
        "--nodes=1",
        "--ntasks=1",
        "--relative=0",
        "--quiet",
        "--export=NONE",
        "--chdir=/",
    ]);
    srun.arg(own_program().map_err(io::Error::other)?).args(["far", "pipe"]).arg(socket);
    Ok(srun)
}

/// Returns when the keeper hangs up, or the step fails.
async fn relay(host: &Host, spec: &RunSpec, id: &str, channel: &Channel) -> io::Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut srun = pipe_to(host, id, &StateDir::of(&host.root, &spec.id).socket())?;
    srun.stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null());
    let mut step = srun.spawn()?;
    drop(srun);
    listen(&spec.id, Link::new(tokio::net::UnixStream::from_std(ours)?), channel).await;
    step.wait().await.map(drop)
}

/// The variables go over the step's stdin, and so by no command line and no disk.
async fn hand_over(
    host: &Host,
    id: &str,
    folder: &StateDir,
    passed: &Environment,
) -> io::Result<()> {
    let line = format!("{}\n", serde_json::json!(passed));
    capture::ask(&mut pipe_to(host, id, &folder.handover())?, line.as_bytes(), |_| true)
        .await
        .map(drop)
}
