//! Who does the work: a candidate from an approved pool, or a model that the request names.

use crate::validate;
use cwctl_agents as agent;
use cwctl_checkpoint::proposal::planner;
use cwctl_keeper::spec::{RunSpec, WorkerSpec};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build,
    checkpoint::Checkpoint,
    input::suggest,
    role::Role,
    run::Start,
    status::{Mode, Selection, Warning, WarningKind},
};
use cwctl_system::input;
use serde::Deserialize;
use std::path::Path;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// The models that are approved.
    candidates: Vec<Candidate>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Candidate {
    /// The name by which a request, a task or a role chooses it.
    id: String,
    /// `pi`, `sai`, `claude` or `codex`; by default the checkpoint's.
    agent: Option<String>,
    provider: Option<String>,
    model: String,
    thinking: Option<String>,
    /// The only roles that it may take; by default any.
    roles: Option<Vec<String>>,
    /// The tools beyond the base set that a role may give it.
    #[serde(default)]
    tools: Vec<String>,
}

/// The conversation that a worker is forked from, and the submitter's environment.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub checkpoint: &'a Checkpoint,
    pub env: &'a Environment,
}

impl Parent<'_> {
    /// Whether all of `id` is what the planner's agent sent as its model. Only Claude Code records no
    /// provider beside that, and the history is long to read.
    fn has_bare_model(self, id: &str) -> bool {
        self.checkpoint.agent == "claude"
            && planner(self.checkpoint).ok().flatten().is_some_and(|planner| planner.model == id)
    }
}

pub struct Choice {
    pub candidate: Option<String>,
    /// Its `agent` is empty where the checkpoint decides.
    pub selection: Selection,
    pub grants: Vec<String>,
}

pub fn choose(spec: &Start, role: &str, parent: Parent) -> Result<Choice> {
    let own_fields = [&spec.agent, &spec.provider, &spec.model, &spec.thinking];
    match (&spec.pool, &spec.model) {
        (Some(_), _) if own_fields.iter().any(|field| field.is_some()) => Err(Error::invalid(
            "the request names a pool and also an agent, provider, model or thinking level",
            "A candidate is approved as a whole: give `pool` and `candidate`, or `model`.",
        )),
        (Some(path), _) => {
            let pool: Pool = input::read_json("the pool", path)?;
            let choice = pool.choose(spec.candidate.as_deref(), role, parent);
            choice.map_err(|error| error.at(path.display()))
        }
        (None, _) if spec.candidate.is_some() => Err(Error::invalid(
            "a `candidate` was given without a `pool`",
            "Name the pool file too.",
        )),
        (None, Some(model)) => {
            let named = Candidate {
                id: String::new(),
                agent: spec.agent.clone(),
                provider: spec.provider.clone(),
                model: model.clone(),
                thinking: spec.thinking.clone(),
                roles: None,
                tools: Vec::new(),
            };
            Ok(Choice { candidate: None, selection: named.selection(parent)?, grants: Vec::new() })
        }
        (None, None) => Err(Error::invalid(
            "no model was chosen",
            "Pass --model provider/id (see `cwctl catalog`), or --pool and --candidate.",
        )),
    }
}

/// The model that may take over from `requested`. It runs at its own thinking level.
pub fn fallback(model: &str, requested: &Selection, parent: Parent) -> Result<Selection> {
    let named = |provider: Option<String>| {
        let start = build!(Start {
            agent: Some(requested.agent.clone()),
            provider,
            model: Some(model.to_owned())
        });
        choose(&start, "", parent).map(|choice| choice.selection)
    };
    // A bare id is one of the same provider's.
    let provider = requested.provider.clone().filter(|_| !model.contains('/'));
    named(provider).map_err(|error| error.at("the fallback"))
}

/// A slip in a fallback's name would else show only when it is needed.
pub async fn unknown_fallback(fork: &WorkerSpec, env: &Environment) -> Option<Warning> {
    let model = &fork.at_limits.fallback.as_ref()?.model;
    let listed = listed_without(model, fork, env).await?;
    let advice = suggest(model, listed.iter().map(String::as_str))
        .unwrap_or("See `cwctl catalog`.".to_owned());
    let message = format!("its agent does not list the fallback `{model}`. {advice}");
    Some(Warning::new(WarningKind::FallbackUnknown, message))
}

/// A slip in a model's name would else show only once the board is under way. Agents also take names
/// that they do not list, such as older versions, so only a near miss in the letters gets this warning.
pub async fn misspelt_model(
    spec: &RunSpec,
    kind: WarningKind,
    env: &Environment,
) -> Option<Warning> {
    let fork = spec.fork().filter(|_| spec.may_stay())?;
    let model = &fork.requested.model;
    let listed = listed_without(model, fork, env).await?;
    let family = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    let is_other_version = listed.iter().any(|name| family(name) == family(model));
    let advice = suggest(model, listed.iter().map(String::as_str)).filter(|_| !is_other_version)?;
    let whose = if kind == WarningKind::ReviewerUnknown { "reviewer" } else { "model" };
    Some(Warning::new(kind, format!("its agent does not list the {whose} `{model}`. {advice}")))
}

/// The models that the worker's agent lists, if `model` is not among them.
async fn listed_without(model: &str, fork: &WorkerSpec, env: &Environment) -> Option<Vec<String>> {
    let agent = agent::named(&fork.requested.agent).ok()?;
    let catalog = agent::cli::catalog(agent, fork.cli.clone(), env, Path::new("/")).await.ok()?;
    let names = Vec::from_iter(catalog.models.into_iter().map(|known| known.model));
    names.iter().all(|name| name != model).then_some(names)
}

/// For a board or a handoff that names no candidate: the first that may take the role.
pub fn first_allowing(path: &Path, role: &str) -> Result<Option<String>> {
    let Pool { candidates } = input::read_json("the pool", path)?;
    let first = candidates.iter().find(|candidate| candidate.allows(role)).or(candidates.first());
    Ok(first.map(|first| first.id.clone()))
}

pub fn fill_in_candidate(start: &mut Start) -> Result<()> {
    if let (Some(pool), None) = (&start.pool, &start.candidate) {
        start.candidate = first_allowing(pool, super::fork::role_name(start))?;
    }
    Ok(())
}

/// The role's, or the base set. A grant alone adds none.
pub fn tools(role: &Role, mode: Mode, grants: &[String]) -> Result<Vec<String>> {
    let (allowed, all) = (agent::base_tools(mode), agent::base_tools(Mode::Write));
    let Some(wanted) = &role.tools else {
        return Ok(allowed.iter().map(|&tool| tool.to_owned()).collect());
    };
    let mut tools = Vec::new();
    for tool in wanted {
        let (problem, hint) = match (allowed.contains(&&**tool), all.contains(&&**tool)) {
            // The request has narrowed a role that writes.
            (false, true)
                if role.mode == Some(Mode::Write)
                    && wanted.iter().any(|tool| allowed.contains(&&**tool)) =>
            {
                continue;
            }
            (false, true) => (
                "writes, in a run that is read-only",
                "Take it out of the role's `tools`.".to_owned(),
            ),
            (false, false) if !grants.contains(tool) => {
                let grant =
                    format!(r#"Grant it in the pool, with "tools": ["{tool}"] on the candidate."#);
                (
                    "is not in the base set, and was not granted",
                    suggest(tool, all.iter().copied()).unwrap_or(grant),
                )
            }
            _ => {
                tools.push(tool.clone());
                continue;
            }
        };
        return Err(Error::new(
            ErrorKind::RoleNotAllowed,
            format!("the tool `{tool}` of the role `{}` {problem}", role.name),
            hint,
        ));
    }
    Ok(tools)
}

impl Pool {
    fn choose(&self, wanted: Option<&str>, role: &str, parent: Parent) -> Result<Choice> {
        let candidates = &self.candidates;
        let ids = || candidates.iter().map(|candidate| candidate.id.as_str());
        let mut seen = std::collections::HashSet::new();
        if let Some(id) = ids().find(|&id| !seen.insert(id)) {
            return Err(Error::invalid(
                format!("two candidates have the id `{id}`"),
                "Give each its own.",
            ));
        }
        let choices = || match ids().take(20).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "Add a candidate to the pool.".to_owned(),
            listed => format!("Its candidates are: {listed}."),
        };
        let wanted =
            wanted.ok_or_else(|| Error::invalid("no `candidate` was chosen", choices()))?;
        let candidate =
            candidates.iter().find(|candidate| candidate.id == wanted).ok_or_else(|| {
                let hint = suggest(wanted, ids()).unwrap_or_else(choices);
                Error::new(ErrorKind::NotFound, format!("there is no candidate `{wanted}`"), hint)
            })?;
        if !candidate.allows(role) {
            let roles = candidate.roles.as_deref().unwrap_or_default().join(", ");
            let others: Vec<_> = candidates
                .iter()
                .filter(|candidate| candidate.allows(role))
                .map(|candidate| &*candidate.id)
                .collect();
            let hint = match others[..] {
                [] => "Choose one of its roles, or approve another in the pool.".to_owned(),
                _ => format!(
                    "Choose one of its roles, or a candidate with this one: {}.",
                    others.join(", ")
                ),
            };
            let problem =
                format!("the candidate `{wanted}` may not take the role `{role}`, only [{roles}]");
            return Err(Error::new(ErrorKind::RoleNotAllowed, problem, hint));
        }
        let selection = candidate.selection(parent);
        let selection =
            selection.map_err(|error| error.at(format_args!("candidate `{wanted}`")))?;
        Ok(Choice {
            candidate: Some(wanted.to_owned()),
            selection,
            grants: candidate.tools.clone(),
        })
    }
}

impl Candidate {
    fn allows(&self, role: &str) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.iter().any(|allowed| allowed == role))
    }

    fn selection(&self, parent: Parent) -> Result<Selection> {
        let agent = agent::named(self.agent.as_deref().unwrap_or(&parent.checkpoint.agent))?;
        // Model ids hold slashes too.
        let (provider, model) = match (&self.provider, self.model.split_once('/')) {
            (None, Some((provider, model)))
                if agent.names_provider(parent.env, provider, model)
                    && !parent.has_bare_model(&self.model) =>
            {
                (Some(provider), model)
            }
            (provider, _) => (provider.as_deref(), &*self.model),
        };
        provider.map(|provider| validate::argument("provider", provider)).transpose()?;
        validate::argument("model", model)?;
        let selection = build!(Selection {
            agent: self.agent.clone().unwrap_or_default(),
            provider: provider.map(Into::into),
            model: model.to_owned(),
            thinking: self.thinking.clone(),
        });
        agent.check_selection(&selection)?;
        Ok(selection)
    }
}
