//! `cwctl --help`, which lists the commands in groups.

use super::Arguments;
use clap::CommandFactory;
use std::fmt::Write;

const GROUPS: &[(&str, &[&str])] = &[
    ("Every day", &["go", "plan", "diff", "accept", "retry", "digest"]),
    (
        "Following and reviewing work",
        &[
            "watch", "open", "share", "status", "list", "logs", "report", "compare", "check",
            "reject",
        ],
    ),
    ("Talking to workers", &["answer", "send", "attach", "stop", "resume"]),
    (
        "Single workers",
        &["sessions", "inspect", "checkpoint", "handoff", "start", "integrate", "catalog", "roles"],
    ),
    ("Work in the background", &["exec", "wait", "group", "queue", "schedule", "machine"]),
    ("Recovering and clearing up", &["doctor", "recover", "restore", "worktree", "lease", "prune"]),
    ("Setting up", &["demo", "integrations", "completions", "man", "service", "daemon"]),
    ("For programs", &["inbox", "events", "mcp", "schema"]),
];

const ENDING: &str = "\
`cwctl COMMAND -h` sums a command up, and `--help` explains it in full.

Exit status: 0 done; 1 an awaited run ended badly; 2 bad input or not found;
3 refused for now, or something needs you; 4 no daemon; 124 a wait expired.";

/// All commands, with the help that lists them.
pub fn command() -> clap::Command {
    let command = <Arguments>::command();
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut list = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(list, "{header}{title}:{header:#}");
        for verb in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (verb.get_name(), verb.get_about().cloned().unwrap_or_default());
            let _ = writeln!(list, "  {literal}{name:<12}{literal:#}  {about}");
        }
        list.push('\n');
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).after_help(ENDING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let command = command();
        let shown = command.get_subcommands().filter(|verb| !verb.is_hide_set());
        let mut names = Vec::from_iter(shown.map(clap::Command::get_name));
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| *names).copied());
        names.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(names, grouped);
    }
}
