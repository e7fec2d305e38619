//! Roles: three built in, and the user's Markdown files beside the settings.

use cwctl_protocol::{
    Environment, Error, Result, build,
    input::suggest,
    role::{Role, Roles},
    status::{Mode, Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::{
    input,
    root::{Root, settings_file},
};
use serde::Deserialize;
use std::{
    fs,
    path::{Path, PathBuf},
};

const FIELDS: [&str; 6] = ["name", "description", "mode", "tools", "mcpServers", "candidate"];
const EXAMPLE: &str = "A role file begins with a `---` line, lines such as `mode: read-only` and `tools: read, grep`, and another `---` line.";

/// Each one's names, mode, description and instructions.
const BUILT_IN: [(&[&str], Mode, &str, &str); 3] = [
    (&["implementation"], Mode::Write, "Carries out a task of the plan", ""),
    (
        &["review", "reviewer"],
        Mode::ReadOnly,
        "Judges work against the plan",
        "Judge the work against the plan. List each defect, the worst first, with its file and line and how you confirmed it. Fix nothing.",
    ),
    (
        &["research", "researcher"],
        Mode::ReadOnly,
        "Answers a question about the code",
        "Answer from what you read and run. Cite files and lines, and say what you could not establish.",
    ),
];

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FrontMatter {
    /// If it is given, it must be the file's name.
    name: Option<String>,
    /// A line for `cwctl roles`.
    description: Option<String>,
    /// Whether its workers may write. This is required.
    mode: Option<Mode>,
    /// All the tools that it gets; by default the base set.
    // Present and empty must not pass for absent, which means all base tools.
    #[serde(default, deserialize_with = "present")]
    tools: Option<Option<Names>>,
    /// Your agent's MCP servers that it gets, besides those that the settings grant.
    #[serde(rename = "mcpServers")]
    mcp_servers: Option<Names>,
    /// Its candidate in the request's pool, unless the request names another.
    candidate: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a list of names, or names with commas between them")]
enum Names {
    List(Vec<String>),
    Text(String),
}

impl Names {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::List(names) => names,
            Self::Text(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
        }
    }
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Option<Names>>, D::Error> {
    Option::deserialize(value).map(Some)
}

fn dir(root: &Root, env: &Environment) -> PathBuf {
    settings_file(root, env).with_file_name("roles")
}

/// By name in lower case. A folder that cannot be read may hide a role that narrows the tools.
fn files(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(dir) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|cause| Error::io("read the roles in", dir, &cause))?,
    };
    let named = |path: PathBuf| {
        Some((path.file_name()?.to_str()?.to_lowercase().strip_suffix(".md")?.to_owned(), path))
    };
    let mut files: Vec<_> = entries.flatten().filter_map(|entry| named(entry.path())).collect();
    files.sort();
    Ok(files)
}

fn built_in(name: &str) -> Option<Role> {
    let (names, mode, description, instructions) =
        BUILT_IN.iter().find(|role| role.0.contains(&name))?;
    Some(build!(Role {
        name: names[0].to_owned(),
        mode: Some(*mode),
        description: (*description).to_owned(),
        instructions: (*instructions).to_owned(),
    }))
}

/// Blocks. A file wins over a built-in role. Any other name is only a label, with a warning if it
/// looks like a slip.
pub fn resolve(root: &Root, env: &Environment, name: &str) -> Result<(Role, Option<Warning>)> {
    let (key, files) = (name.trim().to_lowercase(), files(&dir(root, env))?);
    let known = match files.iter().find(|(stem, _)| *stem == key) {
        Some((stem, path)) => Some(read(stem, path)?),
        None => built_in(&key),
    };
    let names = files.iter().map(|(stem, _)| &**stem).chain(BUILT_IN.iter().map(|role| role.0[0]));
    let slip = suggest(&key, names).filter(|_| known.is_none());
    let warning = slip.map(|slip| {
        Warning::new(
            WarningKind::UnknownRole,
            format!("the role `{name}` is not defined, so it is only a label. {slip}"),
        )
    });
    Ok((known.unwrap_or(build!(Role { name: name.to_owned() })), warning))
}

/// Blocks.
pub fn list(root: &Root, env: &Environment) -> Result<Roles> {
    let mut listed = build!(Roles { dir: dir(root, env) });
    let files = files(&listed.dir)?;
    let names = BUILT_IN
        .iter()
        .map(|role| role.0[0])
        .filter(|name| files.iter().all(|(stem, _)| stem != name));
    listed.roles.extend(names.filter_map(built_in));
    for (stem, path) in &files {
        match read(stem, path) {
            Ok(role) => listed.roles.push(role),
            Err(error) => listed
                .warnings
                .push(Warning::new(WarningKind::RoleMalformed, format!("{error}. {}", error.hint))),
        }
    }
    Ok(listed)
}

fn read(name: &str, path: &Path) -> Result<Role> {
    let mut role = parse(name, &input::read_text("the role", path)?)
        .map_err(|error| error.at(path.display()))?;
    role.file = Some(path.to_owned());
    Ok(role)
}

fn parse(name: &str, text: &str) -> Result<Role> {
    let malformed = |problem: &str| Error::invalid(problem, EXAMPLE);
    let lines: Vec<_> = text.lines().collect();
    let mut fences = (0..lines.len()).filter(|&at| lines[at].trim_end() == "---");
    let open = fences.next().filter(|&at| lines[..at].concat().trim().is_empty());
    let (open, close) = open
        .zip(fences.next())
        .ok_or_else(|| malformed("it has no front matter between two `---` lines"))?;
    // The empty lines keep the parser's line numbers true.
    let yaml = "\n".repeat(open + 1) + &lines[open + 1..close].join("\n");
    let front: FrontMatter =
        serde_saphyr::from_str(&yaml).map_err(|error| explain(&error.to_string()))?;
    if front.name.is_some_and(|own| own.to_lowercase() != name) {
        return Err(Error::invalid(
            "its `name` is not its file's",
            "A role is named by its file. Rename one of the two.",
        ));
    }
    let tools = front.tools.map(|names| names.map(Names::into_list).unwrap_or_default());
    let is_name = |name: &String| {
        name.starts_with(|character: char| character.is_ascii_alphabetic())
            && name
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
    };
    if tools.as_ref().is_some_and(|names| names.is_empty() || !names.iter().all(is_name)) {
        return Err(malformed("`tools` is not a list of one or more tools' names"));
    }
    // Left to a default, a forgotten line would make a writer of a reviewer.
    let mode =
        front.mode.ok_or_else(|| malformed("it has no `mode`, which is `write` or `read-only`"))?;
    Ok(build!(Role {
        name: name.to_owned(),
        description: front.description.unwrap_or_default(),
        mode: Some(mode),
        tools,
        mcp_servers: front.mcp_servers.map(Names::into_list).unwrap_or_default(),
        candidate: front.candidate,
        instructions: lines[close + 1..].join("\n").trim().to_owned(),
    }))
}

fn explain(said: &str) -> Error {
    let first = said.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let unknown = first.split_once("unknown field `").and_then(|(_, rest)| rest.split('`').next());
    Error::invalid(
        excerpt(first, 300),
        unknown.and_then(|name| suggest(name, FIELDS)).unwrap_or(EXAMPLE.to_owned()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_are_read_in_each_way_that_yaml_allows() {
        for tools in ["read, grep", "[read, 'grep'] # few", "\n  - read\n  - grep", "\"read,grep\""]
        {
            let role = parse(
                "audit",
                &format!("\n--- \nmode: read-only\ntools: {tools}\n---\nLook.\n---\nMore.\n"),
            )
            .unwrap();
            assert_eq!(role.tools.unwrap(), ["read", "grep"]);
            assert_eq!(role.instructions, "Look.\n---\nMore.");
        }
    }

    #[test]
    fn no_mistake_falls_back_on_the_default_tools() {
        for front in [
            "tools: read",
            "mode: readonly",
            "mode: write\ntool: read",
            "mode: write\ntools:",
            "mode: write\ntools: []",
            "mode: write\ntools: read grep",
            "mode: write\ntools: [read",
            "mode: write\ntools: '*'",
            "mode: write\ntools: {read: true}",
            "mode: write\ntools: read\ntools: bash",
            "mode: write\nname: other",
        ] {
            assert!(parse("audit", &format!("---\n{front}\n---\n")).is_err(), "{front}");
        }
        for text in ["", "mode: write\n", "---\nmode: write\n", "# Title\n---\nmode: write\n---\n"]
        {
            assert!(parse("audit", text).is_err(), "{text}");
        }
        let error = parse("audit", "---\nmode: write\ntool: read\n---").unwrap_err();
        assert_eq!(
            (error.message.contains("line 3"), &*error.hint),
            (true, "Did you mean `tools`?")
        );
    }
}
