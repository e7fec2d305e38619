//! The reference of the commands, from their help.

use super::{TOP, anchor, assert_current};
use crate::support::*;

/// The names and the descriptions in the lists of commands of a help text.
fn listed(help: &str) -> Vec<(&str, &str)> {
    let is_list = |part: &&str| {
        let title = part.lines().next().unwrap_or_default();
        title.ends_with(':') && !["Options:", "Arguments:"].contains(&title)
    };
    let lines = help.split("\n\n").filter(is_list).flat_map(|part| part.lines().skip(1));
    let entries = lines.filter_map(|line| line.strip_prefix("  ")?.split_once(' '));
    let is_command = |name: &str| name.starts_with(char::is_lowercase) && name != "help";
    entries.filter(|(name, _)| is_command(name)).map(|(name, about)| (name, about.trim())).collect()
}

fn sections(world: &World, command: &str) -> String {
    let mut help = world.say(&format!("{command} -h")).text();
    let details = format!("{TOP}/client/src/cli/details/{}.md", command.replace(' ', "-"));
    let details = std::fs::read_to_string(details).unwrap_or_default();
    if let Some(opening) = details.get(..30) {
        let long = world.say(&format!("{command} --help")).text();
        let (flags, _) = long.split_once(opening).expect("`--help` has the details");
        let count = |help: &str| help.matches("\n      --").count();
        if count(flags) > count(&help) {
            help = flags.trim_end().to_owned();
        }
    }
    let level = if command.contains(' ') { "###" } else { "##" };
    let lines = Vec::from_iter(help.lines().map(str::trim_end)).join("\n");
    let own = format!("{level} cwctl {command}\n\n```text\n{lines}\n```\n\n{details}");
    let inner =
        listed(&help).into_iter().map(|(name, _)| sections(world, &format!("{command} {name}")));
    format!("{}\n\n{}", own.trim_end(), String::from_iter(inner))
}

#[test]
fn the_reference_of_the_commands_is_their_help() {
    let world = World::new();
    let help = world.say("--help").text();
    let mut page = "`cwctl COMMAND --help` prints the same. [Scripts and programs](../programs.md) has the exit codes and `--json`.\n\n| Command | What it does |\n|---|---|\n".to_owned();
    for (name, about) in listed(&help) {
        page += &format!("| [`{name}`](#{}) | {about} |\n", anchor(&format!("cwctl {name}")));
    }
    page += "\n";
    page.extend(listed(&help).into_iter().map(|(name, _)| sections(&world, name)));
    assert_current("commands", "Commands", &page);
}
