use crate::cli::{
    Context,
    files::{self, Base},
};
use cwctl_protocol::{Result, build, share::VisitRoom};
use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's id, such as T01; or a run, a board, a handoff or a checkpoint [default: this checkout's board]
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    task: Option<String>,
}

pub async fn run(cx: &mut Context, Arguments { task }: Arguments) -> Result<()> {
    let (out, here) = (cx.out, Base::here());
    let browser = browser().filter(|_| !out.is_json);
    let call = build!(VisitRoom {
        name: task.map(|task| here.run(&task)),
        once: browser.is_some(),
        caller_dir: here.folder(),
        env: files::environment()
    });
    let reply = cx.daemon.call(&call).await?;
    let url = &reply.value.url;
    out.reply(&reply.raw, || {
        out.line(url);
        let Some(mut browser) = browser else {
            let port = url.split([':', '/']).nth(4).unwrap_or_default();
            return out.note(&format!(
                "Open this link in a browser. From another machine: ssh -L {port}:127.0.0.1:{port} THIS_HOST"
            ));
        };
        // The browser outlives this command and its terminal.
        browser.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Err(cause) = browser.spawn() {
            out.warn(&format!("no browser could be started ({cause}), so open the link yourself"));
        }
    });
    Ok(())
}

/// None where there is no screen to show one on.
fn browser() -> Option<Command> {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let words = match set("BROWSER") {
        Some(own) => shlex::split(own.split(':').next()?)?,
        None if cfg!(target_os = "macos") && set("SSH_CONNECTION").is_none() => {
            vec!["open".to_owned()]
        }
        None => set("DISPLAY").or(set("WAYLAND_DISPLAY")).map(|_| vec!["xdg-open".to_owned()])?,
    };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().filter(|word| *word != "%s"));
    Some(command)
}
