use crate::{
    cli::{
        Context, Exit,
        files::{self, Base},
        output::{BAD, GOOD, NOTABLE, Output, Span},
    },
    service::{self, Manager},
};
use cwctl_protocol::{
    Error, Result, VERSION, build,
    doctor::{Check, Checks, Doctor, Health, Trial},
    endpoint,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also have your agent plan one line and a worker carry it out, in a scratch repository; costs a few cents
    #[arg(long)]
    live: bool,
    /// By default that of this folder's newest conversation
    #[arg(long, requires = "live")]
    model: Option<String>,
    /// pi, sai, claude or codex
    #[arg(long, requires = "live")]
    agent: Option<String>,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let (mut checks, out) = (Vec::new(), cx.out);
    if let Err(failed) = examine(cx, &mut checks).await {
        checks.push(failed);
    } else if flags.live {
        let call = build!(Trial {
            agent: flags.agent,
            model: flags.model,
            caller_dir: Base::here().folder(),
            env: files::environment(),
        });
        match cx.daemon.call(&call).await {
            Ok(tried) => checks.extend(tried.value.checks),
            Err(error) => {
                checks.push(Check::new("plan", Health::Problem, error.message).fix(error.hint))
            }
        }
    }
    Ok(print(out, &build!(Checks { checks })))
}

pub fn print(out: Output, found: &Checks) -> Exit {
    out.own_reply(found, || {
        for Check { name, health, message, fix, .. } in &found.checks {
            let style = match health {
                Health::Ok => GOOD,
                Health::Problem => BAD,
                _ => NOTABLE,
            };
            out.spans(&[
                Span::styled(format!("{health:<8}"), style),
                Span::plain(format!(" {name:<10} {message}")),
            ]);
            fix.iter().for_each(|fix| out.line(format!("{:<8} {:<10} {fix}", "", "fix")));
        }
    });
    let has_problem = found.checks.iter().any(|check| check.health == Health::Problem);
    if has_problem { Exit::NeedsAttention } else { Exit::Done }
}

/// The root and the daemon are checked here, since they may be why no daemon can answer. An error
/// is a check that nothing more can be learnt past.
async fn examine(cx: &mut Context, checks: &mut Vec<Check>) -> Result<(), Check> {
    let failed =
        |name| move |error: Error| Check::new(name, Health::Problem, error.message).fix(error.hint);
    let root = cx.daemon.root().map_err(failed("root"))?.to_owned();
    if root.exists() {
        endpoint::check_private(&root, nix::unistd::geteuid().as_raw()).map_err(failed("root"))?;
    }
    let client = cx.daemon.client().await;
    if root.exists() {
        checks.push(Check::new("root", Health::Ok, format!("{} is yours alone", root.display())));
    }
    let daemon = client.map_err(failed("daemon"))?.daemon().clone();

    let message = format!("version {}, process {}", daemon.version, daemon.pid);
    checks.push(match daemon.version == VERSION {
        true => Check::new("daemon", Health::Ok, message),
        false => {
            Check::new("daemon", Health::Warning, format!("{message}; this cwctl is {VERSION}"))
                .fix("Run `cwctl daemon restart`. Runs go on.")
        }
    });
    if let Some(commands) =
        Manager::NATIVE.commands().ok().filter(|_| Manager::NATIVE.serves(&root))
    {
        checks.push(match service::run(&commands.check).await {
            Ok(()) => Check::new("service", Health::Ok, "installed and running"),
            Err(cause) => Check::new(
                "service",
                Health::Warning,
                format!("installed, but not running: {cause}"),
            )
            .fix("Run `cwctl service install` from a login session, or `cwctl service uninstall`."),
        });
    }
    let call = build!(Doctor { caller_dir: Base::here().folder(), env: files::environment() });
    checks.extend(cx.daemon.call(&call).await.map_err(failed("daemon"))?.value.checks);
    Ok(())
}
