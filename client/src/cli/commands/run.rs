//! The verbs that take one run and nothing else.

use crate::cli::{
    Context, Exit,
    files::{self, Base},
    show,
};
use cwctl_protocol::{
    Result, build,
    run::{GetReport, GetStatus, Resume, Stop},
    status::State,
};

#[derive(clap::Args)]
pub struct Run {
    /// A run's id or folder
    run: String,
}

impl Run {
    pub fn reference(&self) -> String {
        Base::here().run(&self.run)
    }
}

pub async fn status(cx: &mut Context, run: Run) -> Result<()> {
    let reply = cx.daemon.call(&build!(GetStatus { run: run.reference() })).await?;
    cx.out.reply(&reply.raw, || show::run::whole(cx.out, &reply.value));
    Ok(())
}

pub async fn stop(cx: &mut Context, run: Run) -> Result<Exit> {
    let reply = cx.daemon.persist(None, || build!(Stop { run: run.reference() })).await?;
    cx.out.reply(&reply.raw, || show::run::summary(cx.out, &reply.value));
    // With its keeper lost, nobody can say that its processes are gone.
    Ok(if reply.value.state == State::Unknown { Exit::NeedsAttention } else { Exit::Done })
}

pub async fn resume(cx: &mut Context, run: Run) -> Result<Exit> {
    let reply =
        cx.daemon.call(&build!(Resume { run: run.reference(), env: files::environment() })).await?;
    cx.out.reply(&reply.raw, || show::run::summary(cx.out, &reply.value));
    Ok(Exit::after_launch(&reply.value))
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
