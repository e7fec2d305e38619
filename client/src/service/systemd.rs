//! The user units, filled in from those in `systemd/`.

use super::Commands;
use cwctl_protocol::{Error, Result, endpoint};
use directories::BaseDirs;
use std::path::{Path, PathBuf};

const SERVICE: &str = include_str!("../../../systemd/cwctld.service");
const SOCKET: &str = include_str!("../../../systemd/cwctld.socket");

pub fn paths(user: &BaseDirs) -> Vec<PathBuf> {
    ["cwctld.service", "cwctld.socket"]
        .map(|name| user.config_dir().join("systemd/user").join(name))
        .into()
}

fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

pub fn root_setting(root: &str) -> String {
    format!(
        "Environment=\"CWCTL_ROOT={}\"\n",
        literal(root).replace('\\', r"\\").replace('"', "\\\"")
    )
}

/// A root too long for a socket address gets no socket unit, and the daemon makes its own socket.
pub fn contents(program: &str, root: &str) -> Result<Vec<String>> {
    if program.contains(['"', '\'', '\\']) {
        let problem =
            format!("systemd cannot run {program}, whose path holds a quote or a backslash");
        return Err(Error::invalid(problem, "Install cwctl in another folder."));
    }
    let socket = endpoint::socket(Path::new(root)).display().to_string();
    let has_socket = socket.len() <= endpoint::SOCKET_PATH_BYTES;
    let fill = |template: &str| -> String {
        let lines = template.split_inclusive('\n').map(|line| match line.split_once('=') {
            Some(("ExecStart", _)) => format!("ExecStart=\"{}\"\n", literal(program)),
            Some(("Environment", _)) => root_setting(root),
            Some(("ListenStream", _)) => format!("ListenStream={}\n", literal(&socket)),
            Some(("Wants" | "After", _)) if !has_socket => String::new(),
            _ => line.to_owned(),
        });
        lines.collect()
    };
    Ok([Some(fill(SERVICE)), has_socket.then(|| fill(SOCKET))].into_iter().flatten().collect())
}

pub fn commands(paths: &[PathBuf]) -> Commands {
    let installed = paths.iter().rev().filter(|path| path.exists());
    let units: Vec<_> = installed.filter_map(|path| path.file_name()?.to_str()).collect();
    let systemctl = |verb: &str, units: &[&str]| -> Vec<String> {
        ["systemctl", "--user"]
            .into_iter()
            .chain(verb.split(' '))
            .chain(units.iter().copied())
            .map(Into::into)
            .collect()
    };
    let reload = || systemctl("daemon-reload", &[]);
    Commands {
        // A restart, so that a socket unit which is already active takes up a changed path.
        enable: vec![reload(), systemctl("enable", &units), systemctl("restart", &units)],
        start: vec![systemctl("start", &["cwctld.service"])],
        check: vec![systemctl("is-active", &["cwctld.service"])],
        disable: vec![systemctl("disable --now", &units)],
        forget: vec![reload()],
    }
}
