use super::{logs, submit, wait};
use crate::cli::{
    Context, Exit,
    connection::Reply,
    files::Base,
    flags::{Identity, Options, Program, seconds},
    show,
};
use cwctl_protocol::{
    Result, RunId, build,
    exec::{Exec, Executed},
    run::{Logs, Stream},
};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::{SFlag, fstat},
};
use std::os::fd::AsFd;

/// How long `--wait` lets the starting call take, in the hope that its reply is the only one needed.
const BRIEF_SECONDS: f64 = 0.02;

#[derive(clap::Args)]
#[command(override_usage = "cwctl exec [OPTIONS] -- <CMD>...")]
pub struct Arguments {
    /// Wait for it to end, and show its output; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
    /// Show its output if it ends within this time, and else leave it going
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true, conflicts_with = "wait")]
    detach_after: Option<f64>,
    /// Give it no input; else its stdin stays open for `cwctl send`
    #[arg(long)]
    close_stdin: bool,
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    identity: Identity,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let out = cx.out;
    let detach_after_seconds =
        flags.detach_after.or((flags.wait && !out.is_json).then_some(BRIEF_SECONDS));
    let call = build!(Exec { detach_after_seconds, close_stdin: flags.close_stdin });
    let call = flags.program.over(call, flags.options);
    let options = flags.identity.over(call.options(), &Base::here());
    let Reply { value: Executed { status, output, .. }, raw } =
        submit::through_restart(cx, &call.with_options(options)).await?;
    if has_input_waiting() && !flags.close_stdin && !status.state.has_ended() {
        out.warn(&format!(
            "what is piped in here is not passed on; use `cwctl send {} --file - --eof`",
            status.id
        ));
    }
    // `output` has the two streams in one, and a wait keeps them apart.
    if flags.wait && output.as_deref() != Some("") {
        submit::announce_wait(out, &status);
        return follow(cx, &status.id).await;
    }
    let Some(output) = output else { return Ok(submit::announce(out, &status, &raw)) };
    out.reply(&raw, || {
        out.line(&status.id);
        out.text(&output);
        show::run::summary(out.aside(), &status);
    });
    Ok(if status.state.ended_badly() { Exit::EndedBadly } else { Exit::Done })
}

fn has_input_waiting() -> bool {
    let stdin = std::io::stdin();
    let is_pipe =
        fstat(&stdin).is_ok_and(|it| it.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFIFO.bits());
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    is_pipe
        && poll(&mut watched, PollTimeout::ZERO).is_ok()
        && watched[0].revents().is_some_and(|it| it.contains(PollFlags::POLLIN))
}

/// Each of the command's streams goes to the same one here.
async fn follow(cx: &mut Context, run: &RunId) -> Result<Exit> {
    let (out, mut stdout, mut stderr) = (cx.out, cx.clone(), cx.clone());
    stderr.out = out.aside();
    let log = |stream| build!(Logs { run: run.to_string(), stream: Some(stream) });
    let printing = async {
        if !out.is_json {
            tokio::try_join!(
                logs::print(&mut stdout, log(Stream::Stdout), true),
                logs::print(&mut stderr, log(Stream::Stderr), true),
            )?;
        }
        Result::<()>::Ok(())
    };
    let (mut printing, mut waiting) =
        (std::pin::pin!(printing), std::pin::pin!(wait::to_the_end(cx, run)));
    let waited = tokio::select! {
        printed = &mut printing => printed.map(|()| waiting)?.await?,
        waited = &mut waiting => match waited? {
            // A run that needs attention has no end to print up to.
            waited if waited.value.runs.is_empty() => waited,
            waited => printing.await.map(|()| waited)?,
        },
    };
    wait::conclude(out.aside(), &waited)
}
