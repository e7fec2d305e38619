//! The verbs that take one run and nothing else.

use crate::cli::{Context, Exit, files::Base, show};
use cwctl_protocol::{
    Result, RunId, build,
    run::{GetReport, GetStatus, Stop},
    status::State,
};

#[derive(clap::Args)]
pub struct Run {
    /// A task's id, such as T01; or a run's id, number or folder
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    run: String,
}

impl Run {
    pub fn reference(&self) -> String {
        Base::here().run(&self.run)
    }

    /// For a command that makes more than one call, or may repeat one.
    pub async fn settled(&self, cx: &mut Context) -> Result<String> {
        settle(cx, &self.run).await
    }
}

/// A task's id moves on to each new attempt, so it is looked up once.
pub async fn settle(cx: &mut Context, name: &str) -> Result<String> {
    let run = Base::here().run(name);
    if run.starts_with('/') || RunId::parse(&run).is_some() {
        return Ok(run);
    }
    Ok(cx.daemon.call(&build!(GetStatus { run })).await?.value.id.to_string())
}

pub async fn status(cx: &mut Context, run: Run) -> Result<()> {
    let reply = cx.daemon.call(&build!(GetStatus { run: run.reference() })).await?;
    cx.out.reply(&reply.raw, || show::run::whole(cx.out, &reply.value));
    Ok(())
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct StopArguments {
    /// A task's id, such as T01; or a run's id, number or folder
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    run: Option<String>,
    /// Every member of this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

pub async fn stop(cx: &mut Context, StopArguments { run, group }: StopArguments) -> Result<Exit> {
    let Some(run) = run else {
        return super::group::stop(cx, group.unwrap_or_default()).await;
    };
    let run = settle(cx, &run).await?;
    let reply = cx.daemon.persist(None, || build!(Stop { run: run.clone() })).await?;
    cx.out.reply(&reply.raw, || show::run::summary(cx.out, &reply.value));
    // With its keeper or its link lost, nobody can say that its processes are gone.
    Ok(if matches!(reply.value.state, State::Unknown | State::Unreachable) {
        Exit::NeedsAttention
    } else {
        Exit::Done
    })
}

pub async fn report(cx: &mut Context, run: Run) -> Result<()> {
    let reply = cx.daemon.call(&build!(GetReport { run: run.reference() })).await?;
    let report = &reply.value;
    cx.out.reply(&reply.raw, || {
        if report.state.ended_badly() && report.state != State::Rejected {
            cx.out.warn(&format!(
                "run {} is {}; this is only the last that it said",
                report.run, report.state
            ));
        }
        cx.out.text(&report.text);
    });
    Ok(())
}
