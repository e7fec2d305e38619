use super::run::Run;
use crate::cli::{Context, Exit, files, show};
use cwctl_protocol::{Result, build, evidence::CheckAgain};

pub async fn run(cx: &mut Context, run: Run) -> Result<Exit> {
    let call = build!(CheckAgain { run: run.settled(cx).await?, env: files::environment() });
    let reply = cx.daemon.persist(None, || call.clone()).await?;
    let (out, status) = (cx.out, &reply.value);
    let has_passed = status.check.as_ref().is_some_and(|check| check.passed == Some(true));
    out.reply(&reply.raw, || {
        show::run::heading(out, status);
        show::review::outline(out, status);
        match has_passed {
            true => show::next::next_step(out, status),
            false => show::field(out, "next", format!("cwctl logs {} --stream check", status.id)),
        }
    });
    Ok(if has_passed { Exit::Done } else { Exit::EndedBadly })
}
