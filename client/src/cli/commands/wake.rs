//! Starts a turn of a Claude Code conversation when its work ends or needs it.
//!
//! Claude Code runs this hook in the background at the end of each turn. If it exits with 2, Claude
//! Code starts a turn on what it wrote to stderr.

use crate::cli::{Context, Exit, show};
use cwctl_protocol::{
    RUN_ROOT_VARIABLE, Result, build,
    inbox::{Acknowledge, Inbox, ReadInbox},
    limits,
    text::printable,
};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Deserialize;
use serde_json::json;
use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process, thread,
};
use tokio::time::Instant;

const WAKE: u8 = 2;
/// Claude Code would end the hook after ten minutes.
const HOOK_SECONDS: u32 = 7 * 24 * 3600;

#[derive(Deserialize)]
struct HookInput {
    session_id: String,
    transcript_path: PathBuf,
}

/// Its files, from Claude Code's folder. A plugin there is loaded with no change to the settings.
pub fn claude_plugin(cwctl: &Path) -> [(&'static str, String); 2] {
    let command = format!("{} integrations wake-claude", show::quoted(&cwctl.to_string_lossy()));
    let hook = json!({"type": "command", "command": command, "asyncRewake": true, "timeout": HOOK_SECONDS});
    let manifest = json!({"name": "cwctl-wake", "description": "Wakes a conversation when its cwctl work ends or needs it"});
    [
        ("skills/cwctl-wake/.claude-plugin/plugin.json", format!("{manifest:#}\n")),
        (
            "skills/cwctl-wake/hooks/hooks.json",
            format!("{:#}\n", json!({"hooks": {"Stop": [{"hooks": [hook]}]}})),
        ),
    ]
}

/// It fails in silence, since any status but 0 would reach the conversation or its user.
pub async fn claude(cx: &mut Context) -> Exit {
    let Ok(input) = serde_json::from_reader::<_, HookInput>(io::stdin()) else { return Exit::Done };
    // The hook of an earlier turn may still be waiting, and one is enough.
    let transcript = File::open(&input.transcript_path).ok();
    let is_second = transcript.as_ref().is_some_and(|file| file.try_lock().is_err());
    let is_worker = std::env::var_os(RUN_ROOT_VARIABLE).is_some();
    // With `--print`, Claude Code would wait for this hook, and has nobody to wake.
    let is_headless =
        std::env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|name| name.starts_with("sdk-"));
    if is_second || is_worker || is_headless || cx.daemon.running_client().await.is_err() {
        return Exit::Done;
    }
    thread::spawn(exit_with_claude);
    match tell_news(cx, input.session_id).await {
        Ok(true) => Exit::OfCommand(WAKE),
        _ => Exit::Done,
    }
}

/// A poll for no event returns when the reader of stderr has gone.
fn exit_with_claude() {
    if poll(&mut [PollFd::new(io::stderr().as_fd(), PollFlags::empty())], PollTimeout::NONE).is_ok()
    {
        process::exit(0);
    }
}

/// Waits for as long as the conversation has work going. Returns whether it told of any.
async fn tell_news(cx: &mut Context, session: String) -> Result<bool> {
    let owner = Some(session.clone());
    let mut read = build!(ReadInbox { consumer: owner.clone(), owner: owner.clone() });
    loop {
        let Inbox { mut items, cursor, expecting, .. } =
            cx.daemon.persist(None, || read.clone()).await?.value;
        items.retain(|item| !item.handled && !item.seen);
        if items.is_empty() && !expecting {
            return Ok(false);
        } else if items.is_empty() {
            (read.after, read.timeout_seconds) = (Some(cursor), Some(limits::WAIT_SECONDS));
            continue;
        }
        let mut news = "News from cwctl. This is a notice, and not the user speaking.\n".to_owned();
        for item in items {
            news += &format!("- {}\n", item.text);
            news.extend(item.next.map(|next| format!("  Next: {next}\n")));
        }
        // What nobody could read stays in the inbox.
        if io::stderr().write_all(printable(&news).as_bytes()).is_err() {
            return Ok(false);
        }
        let acknowledge =
            || build!(Acknowledge { consumer: session.clone(), owner: owner.clone(), cursor });
        let _ = cx.daemon.persist(Some(Instant::now()), acknowledge).await;
        return Ok(true);
    }
}
