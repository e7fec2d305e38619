//! The methods that ask about the agents themselves.

use super::api::{Api, Context, surroundings};
use crate::{caller::identify_submitter, validate};
use cwctl_agents::{self as agent, Driver, cli, find};
use cwctl_protocol::{
    Environment, Result, build,
    session::{Catalog, Inspect, Inspection, ListModels, ListSessions, Sessions},
    status::{Warning, WarningKind},
};
use cwctl_system::blocking;
use std::path::Path;

pub(super) fn add_to(api: &mut Api) {
    api.add(inspect);
    api.add(sessions);
    api.add(catalog);
}

async fn inspect(cx: Context, call: Inspect) -> Result<Inspection> {
    blocking(move || {
        let limit = validate::limit(call.limit, 50)?;
        let env = match call.session {
            Some(_) => Default::default(),
            None => identify_submitter(call.env, cx.caller)?.env,
        };
        let session = find::choose(
            call.session,
            call.session_id.as_deref(),
            &env,
            call.caller_dir.as_deref().as_slice(),
        )?;
        let grep = call.grep.map(|text| text.to_lowercase());
        let wanted =
            |text: &str| grep.as_ref().is_none_or(|grep| text.to_lowercase().contains(grep));
        let turns = session.agent.turns(&session.path, limit, &wanted)?;
        Ok(build!(Inspection {
            session: session.path,
            chosen_by: session.chosen_by,
            agent: session.agent.names()[0].to_owned(),
            turns: turns.last.into(),
            total: turns.total,
            warnings: turns.warnings,
        }))
    })
    .await
}

async fn sessions(cx: Context, call: ListSessions) -> Result<Sessions> {
    let limit = validate::limit(call.limit, 20)?;
    let (env, folder) = surroundings(&cx, call.env, Some(call.caller_dir)).await?;
    Ok(build!(Sessions { sessions: blocking(move || find::list(&env, &folder, limit)).await }))
}

/// An agent that cannot answer is only a warning, if another can.
async fn catalog(cx: Context, call: ListModels) -> Result<Catalog> {
    let named = call.agent.as_deref().map(agent::named).transpose()?;
    let (env, cwd) = surroundings(&cx, call.env, call.caller_dir).await?;
    let sent = env.clone();
    let agents =
        blocking(move || named.map_or_else(|| agent::installed(&sent), |agent| Ok(vec![agent])))
            .await?;
    let asked =
        agents.into_iter().map(|agent| catalog_of(&cx, agent, call.agent.clone(), &env, &cwd));
    let answers = futures_util::future::join_all(asked).await;
    let Some(first) = answers.iter().flatten().next() else { return answers[0].clone() };
    let mut all = build!(Catalog { cli: first.cli.clone() });
    for answer in answers {
        match answer {
            Ok(catalog) => {
                all.models.extend(catalog.models);
                all.warnings.extend(catalog.warnings);
            }
            Err(error) => {
                all.warnings.push(Warning::new(WarningKind::AgentUnusable, error.message))
            }
        }
    }
    Ok(all)
}

async fn catalog_of(
    cx: &Context,
    agent: &'static dyn Driver,
    name: Option<String>,
    env: &Environment,
    cwd: &Path,
) -> Result<Catalog> {
    let sent = env.clone();
    let program = blocking(move || agent.find_cli(&sent, name.as_deref())).await?;
    cli::catalog(agent, cx.daemon.probes.check(agent, program, env, cwd).await?, env, cwd).await
}
