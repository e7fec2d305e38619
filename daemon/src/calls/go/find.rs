//! Finds the plan that `plan.go` means, and pins it. All of it blocks.

use super::earlier::Earlier;
use crate::{
    calls::{go::earlier::earlier_in, plan_start::checkpoint_with_todo},
    views::View,
};
use cwctl_agents::{
    self as agent, Planning,
    find::{self, Session},
};
use cwctl_checkpoint::{
    PLAN,
    checklist::has_open_tasks,
    choice::{self, Choice},
    create::{Draft, PlanText},
    this_turn::{Pending, TURN_SECONDS},
};
use cwctl_git::Repo;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build,
    checkpoint::{Checkpoint, Create, THIS_TURN},
    go::Go,
    session::{ChosenBy, Turn},
    status::{Warning, WarningKind},
};
use cwctl_system::input;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// How many conversations without a reply are passed over.
const CONVERSATIONS: usize = 20;

const STUB_BYTES: u64 = 16 << 10;

/// The most of the user's later prompts that workers get, and the most of each.
const LATER_PROMPTS: usize = 20;

const PROMPT_BYTES: usize = 4 << 10;

pub struct Found {
    pub checkpoint: Checkpoint,
    /// For a turn that is under way. Nothing follows it until the board is sure to start.
    pub pending: Option<Pending>,
    pub warnings: Vec<Warning>,
}

pub fn find_plan(view: &View, call: &Go, env: &Environment, caller: Option<i32>) -> Result<Found> {
    check_flags(call, env)?;
    if let Some(shown) = &call.checkpoint {
        let checkpoint = checkpoint_with_todo(view, Some(shown), true)?;
        return Ok(Found { checkpoint, pending: None, warnings: Vec::new() });
    }
    let folder = call.cwd.as_ref().or(call.caller_dir.as_ref());
    let folder =
        folder.ok_or_else(|| Error::invalid("no `callerDir` was given", "Name the checkout."))?;
    let folder = input::folder("the folder", folder)?;
    let earlier = earlier_in(view, &folder);
    let todo = call.file.as_deref().map(|file| input::settle("the task list", file)).transpose()?;
    let spec = build!(Create { cwd: call.cwd.clone(), todo, caller_dir: Some(folder.clone()) });
    let mut found = match conversation(call, &folder, env, &earlier)? {
        Some((session, choice)) => pin_turn(view, call, &spec, session, choice, caller)?,
        None => pin_file_alone(view, call, &spec, env)?,
    };
    earlier.require_none_open(&found.checkpoint)?;
    found.warnings.extend(earlier.remarks(&found.checkpoint));
    Ok(found)
}

fn pin_turn(
    view: &View,
    call: &Go,
    spec: &Create,
    session: Session,
    Choice { entry, said_after, mut warnings }: Choice,
    caller: Option<i32>,
) -> Result<Found> {
    let mut draft = Draft::of_session(&view.root, spec, session)?;
    draft.plan_text =
        if call.file.is_some() { PlanText::Nothing } else { PlanText::ProposalOrReply };
    draft.checkpoint.said_after = within_limit(said_after);
    if entry == THIS_TURN {
        let pending = Pending::open(draft, caller, Duration::from_secs_f64(TURN_SECONDS))?;
        return Ok(Found {
            checkpoint: pending.checkpoint.clone(),
            pending: Some(pending),
            warnings,
        });
    }
    let checkpoint = Draft { is_shared: true, ..draft }.pin(&view.root, &entry)?;
    if call.file.is_none() && call.entry.is_none() {
        warnings.extend(list_elsewhere(&checkpoint));
    }
    Ok(Found { checkpoint, pending: None, warnings })
}

fn pin_file_alone(view: &View, call: &Go, spec: &Create, env: &Environment) -> Result<Found> {
    if call.file.is_none() {
        let folder = spec.caller_dir.clone().unwrap_or_default();
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("no conversation with a reply was found for {}", folder.display()),
            "Plan the change here with Claude Code, Codex or Pi, or name a task list: `cwctl go FILE --model MODEL`.",
        ));
    }
    if call.model.is_none() && call.pool.is_none() {
        return Err(Error::invalid(
            "there is no conversation, and so no planner whose model the workers could use",
            "Add --model with one from `cwctl catalog`. The workers then start fresh on it.",
        ));
    }
    let agent = match &call.agent {
        Some(name) => agent::named(name)?,
        None => agent::for_model(call.provider.as_deref(), call.model.as_deref(), env)?,
    };
    let draft = Draft::without_session(&view.root, spec, agent.names()[0])?;
    let checkpoint = Draft { is_shared: true, ..draft }.pin_files(&view.root)?;
    Ok(Found { checkpoint, pending: None, warnings: Vec::new() })
}

fn within_limit(mut prompts: Vec<String>) -> Vec<String> {
    prompts.truncate(LATER_PROMPTS);
    for prompt in prompts.iter_mut().filter(|prompt| prompt.len() > PROMPT_BYTES) {
        prompt.replace_range(prompt.floor_char_boundary(PROMPT_BYTES).., "…");
    }
    prompts
}

fn check_flags(call: &Go, env: &Environment) -> Result<()> {
    let names_turn = call.entry.is_some() || call.source.is_some() || call.session_id.is_some();
    let (problem, hint) = if call.checkpoint.is_some() && (names_turn || call.file.is_some()) {
        ("a `checkpoint` has its own turn and task list", "Name either.")
    } else if call.fresh && (call.file.is_none() || call.entry.is_some() || call.source.is_some()) {
        (
            "`fresh` needs a task list, and no conversation",
            "Use it as in `cwctl go FILE --fresh --model MODEL`.",
        )
    } else if call.split && call.entry.as_deref() == Some(THIS_TURN) {
        (
            "a turn that is under way cannot be split",
            "Put the task list in your reply, and leave `split` out.",
        )
    } else if call.checkpoint.is_none()
        && call.entry.is_none()
        && !call.fresh
        && agent::calling_session_id(env).is_some()
    {
        (
            "an agent must name the turn that has its plan",
            "Add `--entry this-turn`, and end the turn with the plan; or name an entry from `cwctl inspect`. \
             If you typed this yourself, type it in a terminal outside the agent.",
        )
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem, hint))
}

/// The conversation and its turn. None if there is none, or none is wanted.
fn conversation(
    call: &Go,
    folder: &Path,
    env: &Environment,
    earlier: &Earlier,
) -> Result<Option<(Session, Choice)>> {
    if call.fresh {
        return Ok(None);
    }
    // A conversation may have taken place above this folder, in the same checkout.
    let top = Repo::top_of(folder).unwrap_or(folder);
    let folders: Vec<_> = folder.ancestors().take_while(|folder| folder.starts_with(top)).collect();
    let is_named = call.source.is_some() || call.session_id.is_some();
    let named = || find::choose(call.source.clone(), call.session_id.as_deref(), env, &folders);
    if let Some(entry) = &call.entry {
        let choice = Choice { entry: entry.clone(), ..Choice::default() };
        return Ok(Some((named()?, choice)));
    }
    let sessions = if is_named { vec![named()?] } else { recent(env, &folders)? };
    for session in sessions {
        let planning = session.agent.planning(&session.path)?;
        let choice = match call.file {
            Some(_) => latest_turn(&planning),
            None => {
                let (run_by, was_any_run) =
                    (|turn: &Turn| earlier.that_ran(turn), earlier.ran_any_of(&session.path));
                choice::latest_plan(&planning, run_by, was_any_run, call.take_doubtful)?
            }
        };
        match choice {
            Some(choice) => return Ok(Some((session, choice))),
            None if is_named => {
                let problem = format!("{} has no completed turn", session.path.display());
                return Err(Error::new(
                    ErrorKind::NotACompletedTurn,
                    problem,
                    "See `cwctl sessions`.",
                ));
            }
            None => {}
        }
    }
    Ok(None)
}

/// Those of the nearest folder first, and newest first.
fn recent(env: &Environment, folders: &[&Path]) -> Result<Vec<Session>> {
    let paths = folders.iter().flat_map(|folder| find::recent(env, folder, CONVERSATIONS));
    let session = |path: PathBuf| {
        let path = input::settle("the session", &path)?;
        Ok(Session { agent: find::author_of(&path), path, chosen_by: ChosenBy::NewestInFolder })
    };
    // An agent that was opened and closed again leaves a file that may not even say whose it is.
    let is_stub = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.len() < STUB_BYTES)
            && input::read_text("the session", path).is_ok_and(|text| !text.contains("assistant"))
    };
    paths.take(CONVERSATIONS).filter(|path| !is_stub(path)).map(session).collect()
}

fn latest_turn(planning: &Planning) -> Option<Choice> {
    let reply = planning.reply.as_ref().map(|reply| &reply.turn);
    let turn = reply.or(planning.proposals.last().map(|proposal| &proposal.turn))?;
    Some(Choice { entry: turn.id.clone(), ..Choice::default() })
}

/// A reply with no tasks may only say which file has them, or follow the reply that had them.
fn list_elsewhere(checkpoint: &Checkpoint) -> Option<Warning> {
    let text = input::read_text("the plan", &checkpoint.dir.join(PLAN)).ok()?;
    if has_open_tasks(&text) || checkpoint.proposal.is_some() {
        return None;
    }
    let words = text
        .split(|character: char| character.is_whitespace() || "`*()[]\"'<>,".contains(character));
    let mut files =
        words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| word.ends_with(".md"));
    let is_list = |file: &&str| {
        input::read_text("the list", &checkpoint.cwd.join(file))
            .is_ok_and(|text| has_open_tasks(&text))
    };
    if let Some(file) = files.find(is_list) {
        let command = format!("cwctl go {}", shlex::try_quote(file).ok()?);
        let message =
            format!("the reply names {file}, which is a task list; `{command}` takes that");
        return Some(Warning::new(WarningKind::OtherPlan, message));
    }
    let is_list = |text: &str| text.contains("[ ]") && has_open_tasks(text);
    let turns =
        agent::history_of(&checkpoint.agent).ok()?.turns(&checkpoint.source, 1, &is_list).ok()?;
    turns.last.back().filter(|turn| turn.complete).map(choice::other_list)
}
