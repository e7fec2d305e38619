//! The launch agent, filled in from the one in `launchd/`.

use super::Commands;
use directories::BaseDirs;
use std::path::{Path, PathBuf};

const LABEL: &str = "cwctl.cwctld";
const AGENT: &str = include_str!("../../../launchd/cwctl.cwctld.plist");

pub fn path(user: &BaseDirs) -> PathBuf {
    user.home_dir().join(format!("Library/LaunchAgents/{LABEL}.plist"))
}

/// `@` too, so that no path can pass for a placeholder.
fn literal(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "&#64;")
}

pub fn root_setting(root: &str) -> String {
    format!("<string>{}</string>", literal(root))
}

pub fn content(program: &str, root: &str) -> String {
    AGENT.replace("@CWCTLD@", &literal(program)).replace("@CWCTL_ROOT@", &literal(root))
}

pub fn commands(path: &Path) -> Commands {
    let domain = format!("gui/{}", nix::unistd::geteuid());
    let service = format!("{domain}/{LABEL}");
    let launchctl =
        |words: &[&str]| vec![["launchctl"].iter().chain(words).map(|&word| word.into()).collect()];
    Commands {
        enable: launchctl(&["bootstrap", &domain, &path.to_string_lossy()]),
        start: launchctl(&["kickstart", &service]),
        check: launchctl(&["print", &service]),
        disable: launchctl(&["bootout", &service]),
        forget: Vec::new(),
    }
}
