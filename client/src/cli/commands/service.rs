use super::daemon;
use crate::{
    autostart,
    cli::{Context, show},
    service::{self, Manager, ServiceFile},
};
use cwctl_protocol::{Error, ErrorKind, Result};
use serde_json::json;
use std::{fs, path::Path};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Whose files [default: this system's]
    #[arg(long, global = true)]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the service files for this cwctld and control root, and start the service
    Install,
    /// Stop the service and remove its files; runs go on
    Uninstall,
    /// Show the files that install would write
    Print,
}

pub async fn run(cx: &mut Context, Arguments { action, manager }: Arguments) -> Result<()> {
    let (manager, out) = (manager.unwrap_or(Manager::NATIVE), cx.out);
    match action {
        Action::Install => install(cx, manager).await,
        Action::Uninstall => uninstall(cx, manager).await,
        Action::Print => {
            let files = files(cx, manager)?;
            out.own_reply(&json!({"files": files}), || match &files[..] {
                [only] => out.text(&only.content),
                _ => files
                    .iter()
                    .for_each(|it| out.text(&format!("# {}\n{}\n", it.path.display(), it.content))),
            });
            Ok(())
        }
    }
}

fn files(cx: &Context, manager: Manager) -> Result<Vec<ServiceFile>> {
    manager.files(&autostart::program()?, cx.daemon.root()?)
}

async fn install(cx: &mut Context, manager: Manager) -> Result<()> {
    let (files, out) = (files(cx, manager)?, cx.out);
    if let Some(other) =
        manager.installed().filter(|_| cx.daemon.root().is_ok_and(|it| !manager.serves(it)))
    {
        let problem = format!(
            "{} exists, for the control root {}",
            other.path.display(),
            manager.installed_root().unwrap_or_default()
        );
        return Err(Error::new(ErrorKind::Exists, problem, "Run `cwctl service uninstall` first."));
    }
    // A daemon that was started on demand holds the lock that the service needs. Its runs go on.
    let was_running = daemon::stop(cx, false).await?.is_some();
    if manager.installed().is_some() {
        let _ = service::run(&manager.commands()?.disable).await;
    }
    for ServiceFile { path, content } in &files {
        let written = fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| fs::write(path, content));
        written.map_err(|cause| Error::io("write", path, &cause))?;
    }
    let commands = manager.commands()?.enable;
    let problem = service::run(&commands).await.err();
    if was_running {
        cx.daemon.client().await?;
    }
    let paths: Vec<&Path> = files.iter().map(|file| &*file.path).collect();
    out.own_reply(
        &json!({"written": paths, "started": problem.is_none(), "problem": problem}),
        || {
            paths.iter().for_each(|path| out.line(format!("Wrote {}", path.display())));
            let Some(problem) = &problem else {
                return out.line("The service is enabled and started.");
            };
            out.warn(&format!("the service is not started: {problem}"));
            out.line("Until it is, cwctl starts the daemon by itself. From a login session, run:");
            commands.iter().for_each(|words| out.line(format!("  {}", show::command(words))));
        },
    );
    Ok(())
}

async fn uninstall(cx: &mut Context, manager: Manager) -> Result<()> {
    let installed: Vec<_> = manager.paths()?.into_iter().filter(|path| path.exists()).collect();
    let (commands, out, mut problem) = (manager.commands()?, cx.out, None);
    let root = manager.installed_root();
    if !installed.is_empty() {
        problem = service::run(&commands.disable).await.err();
        for path in &installed {
            fs::remove_file(path).map_err(|cause| Error::io("remove", path, &cause))?;
        }
        let _ = service::run(&commands.forget).await;
    }
    out.own_reply(&json!({"removed": installed, "root": root, "problem": problem}), || {
        installed.iter().for_each(|path| out.line(format!("Removed {}", path.display())));
        problem
            .iter()
            .for_each(|problem| out.warn(&format!("the service may still be loaded: {problem}")));
        root.iter().for_each(|root| out.line(format!("That was the service of {root}.")));
        if installed.is_empty() {
            out.line("No service is installed.");
        }
    });
    Ok(())
}
