use super::{run::Run, submit};
use crate::cli::{Context, files};
use cwctl_protocol::{Result, build, review::RestoreDiscarded};

pub async fn run(cx: &mut Context, run: Run) -> Result<()> {
    let call = build!(RestoreDiscarded { run: run.reference(), env: files::environment() });
    let reply = submit::through_restart(cx, &call).await?;
    cx.out.reply(&reply.raw, || {
        cx.out.line(format!("What run {} discarded is back in your checkout.", reply.value.id));
    });
    Ok(())
}
