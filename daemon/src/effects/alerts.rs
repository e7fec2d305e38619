//! Tells the user of each new need and each finished job: on the desktop, and through the `Need` hook.
//!
//! What stands follows from the state. `told.json` has what was told of it, so that a new daemon
//! repeats nothing and leaves nothing out.

use super::hooks::{Script, run_in_turn};
use crate::{admission::load_spec, daemon::Daemon, settings::Settings, views::View};
use cwctl_core::{
    environment::EnvironmentRef,
    job::{Job, JobState},
    need::{Action, Need, NeedKind},
    queue::{held_needs, worker_needs},
    run::Run,
};
use cwctl_protocol::{
    Environment, RunId,
    handoff::HandoffState,
    plan::PlanState,
    status::{Kind, State as RunState},
    text::{excerpt, printable_line},
};
use cwctl_system::{
    files::{self, Durability},
    process,
};
use serde::Serialize;
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

/// A busy daemon looks no more often than this.
const PAUSE: Duration = Duration::from_millis(100);
/// Of the alerts that come at once, only so many reach the desktop.
const SHOWN_AT_ONCE: usize = 3;
const SHOWN_CHARACTERS: usize = 300;
const NOTIFIER_SECONDS: f64 = 10.0;
/// The program, and the command that gives it the title and the text as they are.
const NOTIFIER: (&str, &str) = if cfg!(target_os = "macos") {
    (
        "osascript",
        r#"osascript -e 'on run words' -e 'display notification (item 2 of words) with title (item 1 of words)' -e 'end run' -- "$CWCTL_TITLE" "$CWCTL_TEXT""#,
    )
} else {
    ("notify-send", r#"notify-send --app-name cwctl -- "$CWCTL_TITLE" "$CWCTL_TEXT""#)
};

/// What the `Need` hook reads.
#[derive(Serialize)]
struct Alert {
    hook: &'static str,
    kind: &'static str,
    /// The board, the handoff, or the run that is part of neither.
    subject: String,
    task: Option<String>,
    run: Option<RunId>,
    message: String,
    remedy: Option<String>,
    cwd: PathBuf,
    /// Tells this need from an earlier one that was alike.
    seq: u64,
    #[serde(skip)]
    env: Environment,
}

/// A job, or a worker's run that is part of none.
struct Subject {
    id: String,
    cwd: PathBuf,
    /// Also the one that it had when it was last seen, since it lets go of that at its end.
    environment: Option<EnvironmentRef>,
    /// The run whose spec has the minimal environment, for when the whole one is lost.
    latest_run: Option<RunId>,
    needs: Vec<Need>,
    /// Its state and what to say of it, if its work is done.
    ending: Option<(&'static str, &'static str, Option<String>)>,
}

/// `before` is the state as the journal had it.
pub async fn keep_telling(daemon: Arc<Daemon>, mut before: View) {
    let mut commits = daemon.reader.commits();
    let mut told: BTreeSet<String> = files::read_json(&daemon.root.told()).unwrap_or_default();
    loop {
        let (own, view) = (daemon.clone(), daemon.view());
        (told, before) =
            cwctl_system::blocking(move || (tell_news(&own, &before, &view, told), view)).await;
        tokio::time::sleep(PAUSE).await;
        if commits.changed().await.is_err() {
            return;
        }
    }
}

/// Blocks. Returns all that stands now.
fn tell_news(
    daemon: &Arc<Daemon>,
    before: &View,
    view: &View,
    told: BTreeSet<String>,
) -> BTreeSet<String> {
    let (mut standing, mut shown) = (BTreeSet::new(), 0);
    for alert in subjects(before, view).into_iter().flat_map(|subject| subject.alerts(view)) {
        let key = json!([alert.subject, alert.kind, alert.task, alert.seq]).to_string();
        if !told.contains(&key) {
            raise(daemon, alert, &mut shown);
        }
        standing.insert(key);
    }
    if standing != told
        && let Err(error) = files::replace_json(&view.root.told(), &standing, Durability::Atomic)
    {
        tracing::warn!(%error, "the next daemon may repeat some notifications");
    }
    standing
}

/// Those that are open, or were when they were last seen.
fn subjects(before: &View, view: &View) -> Vec<Subject> {
    // The later view's records give way, since the earlier ones still have their environments.
    let jobs =
        BTreeMap::from_iter(view.open_jobs().chain(before.open_jobs()).map(|job| (&job.id, job)));
    let jobs = jobs
        .into_values()
        .filter_map(|seen| Some(Subject::of_job(&*view.job(&seen.id).ok()?, seen, view)));
    let new_runs = view.runs.range(before.last_run + 1..).map(|(_, run)| run);
    let runs = before.runs.values().filter(|run| !run.is_settled()).chain(new_runs);
    let workers = runs.filter(|run| run.part.is_none() && run.status.kind == Kind::Agent);
    let mut has_held = false;
    let workers = workers.filter_map(|seen| {
        let run = view.run(seen.id()).ok()?;
        // One resume serves all the runs that wait for one.
        let is_repeat =
            run.is_held() && (!run.lacks_environment || std::mem::replace(&mut has_held, true));
        (!is_repeat).then(|| Subject::of_run(&run, seen, view))
    });
    jobs.chain(workers).collect()
}

impl Subject {
    fn of_job(job: &Job, seen: &Job, view: &View) -> Self {
        let survey = job.survey(view);
        let ending = match survey.state {
            JobState::Board(PlanState::Finished) if job.the_board().can_reopen() => {
                let news = if job.the_board().pull_request.is_some() {
                    "its pull request is open"
                } else {
                    "its branch is ready"
                };
                Some(("finished", news, Some(job.command("report"))))
            }
            JobState::Board(PlanState::Ready) if job.the_board().ends_in.is_none() => {
                Some(("ready", "every task is integrated", Some(job.command("finish"))))
            }
            JobState::Board(PlanState::Finished) => Some(("finished", "its work has landed", None)),
            JobState::Handoff(HandoffState::Complete) => {
                Some(("complete", "it is complete", Some(job.command("status"))))
            }
            _ => None,
        };
        Self {
            id: job.id.clone(),
            cwd: job.cwd.clone(),
            environment: job.environment.clone().or(seen.environment.clone()),
            latest_run: job
                .attempts
                .values()
                .map(|attempt| attempt.run.clone())
                .max_by_key(RunId::number),
            needs: survey.needs,
            ending,
        }
    }

    fn of_run(run: &Run, seen: &Run, view: &View) -> Self {
        let (id, status) = (run.id(), &run.status);
        let needs = match status.state {
            RunState::Queued => held_needs(view, [run].into_iter()),
            RunState::Unknown => {
                let seq = run.ended_seq.unwrap_or_default();
                vec![Need::new(
                    NeedKind::Unknown,
                    "its keeper was lost",
                    Action::Recover(id.clone()),
                    seq,
                )]
            }
            _ => worker_needs(run).collect(),
        };
        Self {
            id: id.to_string(),
            cwd: status.worktree.as_ref().map_or(&status.cwd, |worktree| &worktree.parent).clone(),
            environment: run.environment.clone().or(seen.environment.clone()),
            latest_run: Some(id.clone()),
            needs,
            ending: None,
        }
    }

    fn alerts(mut self, view: &View) -> Vec<Alert> {
        // These are the user's own doing.
        self.needs.retain(|need| !matches!(need.kind, NeedKind::Rejected | NeedKind::Stopped));
        let env = std::cell::LazyCell::new(|| {
            match self.environment.as_ref().and_then(EnvironmentRef::content) {
                Some(submitter) => submitter.env.clone(),
                None => {
                    let spec =
                        self.latest_run.as_ref().and_then(|run| load_spec(&view.root, run).ok());
                    spec.map(|spec| spec.hooks.env).unwrap_or_default()
                }
            }
        });
        let alert = |kind, message, remedy| Alert {
            hook: "Need",
            kind,
            subject: self.id.clone(),
            task: None,
            run: None,
            message,
            remedy,
            cwd: self.cwd.clone(),
            seq: 0,
            env: env.clone(),
        };
        let of_need = |need: Need| Alert {
            task: need.task,
            run: need.run,
            seq: need.seq,
            ..alert(need.kind.as_str(), need.message, Some(need.action.to_string()))
        };
        let ending =
            self.ending.map(|(kind, message, remedy)| alert(kind, message.to_owned(), remedy));
        self.needs.into_iter().map(of_need).chain(ending).collect()
    }
}

/// Blocks. The settings are read now, so a change to them holds for work that is going.
fn raise(daemon: &Arc<Daemon>, alert: Alert, shown: &mut usize) {
    let settings = match Settings::load(&daemon.root, &alert.env, &alert.cwd) {
        Ok(settings) => settings,
        Err(error) => {
            return tracing::warn!(%error, subject = alert.subject, "cannot tell of a need");
        }
    };
    let alert = Arc::new(alert);
    let run = |name, text: String, seconds| {
        let alert = alert.clone();
        run_in_turn(daemon, name, move |root| {
            let script = Script { name, text: &text, seconds, env: &alert.env, folder: &alert.cwd };
            script.runner(root, &json!(*alert), &root.log())?.envs(alert.variables()).spawn()
        });
    };
    let is_wanted = settings.notifications.desktop != Some(false) && *shown < SHOWN_AT_ONCE;
    if is_wanted && process::on_path(&alert.env, NOTIFIER.0).is_some() {
        *shown += 1;
        run("notification", NOTIFIER.1.to_owned(), NOTIFIER_SECONDS);
    }
    if let Some(hook) = settings.hooks.need.clone() {
        run("Need", hook, settings.hooks.timeout_seconds());
    }
}

impl Alert {
    /// The notification's two parts.
    fn variables(&self) -> [(&'static str, String); 2] {
        let task = self.task.as_ref().map(|task| format!(", task {task}")).unwrap_or_default();
        let title = printable_line(&format!("cwctl: {}{task}", self.subject)).into_owned();
        let mut text = printable_line(&excerpt(&self.message, SHOWN_CHARACTERS)).into_owned();
        if !cfg!(target_os = "macos") {
            // `notify-send` reads backslashes in the text, and the desktop reads markup.
            text = text
                .replace('\\', "\\\\")
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;");
        }
        [("CWCTL_TITLE", title), ("CWCTL_TEXT", text)]
    }
}
