//! What a task says of itself: its id, and lines such as `after: T01`.

use super::outline::{Outline, indent};
use cwctl_protocol::{Error, Result, input::suggest, status::Warning};
use regex::Regex;
use std::sync::LazyLock;

/// Each field, with the other ways in which it is spelt.
const SPELLINGS: [&[&str]; 6] = [
    &[
        "after",
        "depends on",
        "depends",
        "depends-on",
        "dependson",
        "deps",
        "dependencies",
        "blocked by",
        "prerequisites",
        "prerequisite",
        "prereqs",
    ],
    &["files", "file", "owned files", "ownedfiles", "owns"],
    &["check", "checks"],
    &["role"],
    &["candidate"],
    &["id"],
];

/// No command begins with one of these.
const PROSE: [&str; 12] = [
    "a", "all", "confirm", "ensure", "it", "no", "run", "that", "the", "tests", "verify", "whether",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// `T01`, `1.2`, `Task 3:` or `[api-2]`, but not the first word of `OAuth2 login` or `3 retries`.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]+(?:[.-][0-9]+)*[a-z]?";
    let (open, close) = (r"^[*_`]*", r"[*_`]*");
    pattern(&format!(
        r"{open}(?:(?i:task|step) +#?([A-Za-z]*{number})[:.)]?|[\[(]([A-Za-z]*[-_]?{number})[\])]:?|([A-Za-z]*[-_]?{number}){close}[:.)]|([A-Z]+[-_]?{number}|[0-9]+(?:\.[0-9]+)+)|#([0-9]+):?){close}(?:$| +(?:[-–—:] +)?)"
    ))
});
static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"[*_]*[(\[]((?i:after|depends on|blocked by|depends|deps|role|candidate))(:? +|:)([^()\[\]]*)[)\]][*_]*",
    )
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\s*(?:[-*+] +)?[*_`]*([A-Za-z][A-Za-z -]{0,15}?)[*_`]* ?:(?:[*_]+(?: |$))? *(.*)$")
});

#[derive(Clone, Default)]
pub struct Fields {
    pub id: Option<String>,
    pub title: String,
    /// Its id is a plain number, as those of a task's steps are.
    pub is_counted: bool,
    /// Each list of prerequisites, with its line from 1.
    pub after: Vec<(String, usize)>,
    pub files: Vec<String>,
    pub check: Option<String>,
    pub role: Option<String>,
    pub candidate: Option<String>,
    /// It has more than an id and a title.
    pub has_any: bool,
    pub warnings: Vec<Warning>,
}

impl Fields {
    pub fn of(outline: &Outline, node: usize) -> Result<Self> {
        let (whole, line) = (&outline.nodes[node].title, outline.nodes[node].lines.start + 1);
        let mut this = Self::default();
        let mut title = whole.clone();
        if let Some(found) = ID.captures(whole) {
            this.id = found.iter().skip(1).flatten().next().map(|id| id.as_str().to_owned());
            this.is_counted = !found[0].to_lowercase().contains("task")
                && this.id.as_ref().is_some_and(|id| id.starts_with(char::is_numeric));
            title.drain(..found[0].len());
        }
        for found in INLINE.captures_iter(whole) {
            // "(after the redirect)" is prose.
            let is_field = found[2].contains(':')
                || found[3].contains(|it: char| it.is_ascii_digit())
                    && found[3].split_whitespace().all(is_listed);
            if let Some(name) = field_named(&found[1]).filter(|_| is_field) {
                this.set(name, &found[3], line)?;
                title = title.replace(&found[0], "");
            }
        }
        this.title = title.replace("**", "").split_whitespace().collect::<Vec<_>>().join(" ");
        this.read_lines(outline, &outline.own_lines(node)).map(|()| this)
    }

    fn read_lines(&mut self, outline: &Outline, lines: &[usize]) -> Result<()> {
        let (mut rest, mut is_fenced) = (lines, false);
        while let [at, following @ ..] = rest {
            let line = &outline.lines[*at];
            rest = following;
            is_fenced ^= is_fence(line);
            let Some(found) = LABELLED.captures(line).filter(|_| !is_fenced) else { continue };
            let Some(name) = field_named(&found[1]) else {
                let slip =
                    suggest(&found[1], ["after", "depends on", "files", "check", "candidate"]);
                let message =
                    |slip| format!("line {}: `{}:` is read as text. {slip}", at + 1, &found[1]);
                self.warnings.extend(slip.map(|slip| Warning::new("todo-field", message(slip))));
                continue;
            };
            let mut value = found[2].trim().to_owned();
            if value.is_empty() {
                let below = block_below(line, rest.iter().map(|&it| &*outline.lines[it]));
                value = below.1.join(if name == "check" { "\n" } else { ", " });
                rest = &rest[below.0..];
            }
            self.set(name, &value, at + 1)?;
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str, line: usize) -> Result<()> {
        let word = value.trim().trim_matches(['`', '*', '_', '"', '.', '(', ')']);
        if ["", "-", "–", "—", "none", "n/a", "nothing"].contains(&&*word.to_lowercase()) {
            return Ok(());
        }
        self.has_any |= name != "id";
        match name {
            "after" => self.after.push((value.to_owned(), line)),
            "files" => self.files.extend(paths(value)),
            "check" => self.add_check(value, line)?,
            "id" => self.id = Some(word.to_owned()),
            _ => self.add_single(name, word, line)?,
        }
        Ok(())
    }

    fn add_single(&mut self, name: &str, word: &str, line: usize) -> Result<()> {
        let single = match name {
            "role" => &mut self.role,
            _ => &mut self.candidate,
        };
        match single.replace(word.to_owned()) {
            Some(_) => Err(Error::invalid(
                format!("line {line}: the task has a `{name}` already"),
                "Keep one.",
            )),
            None => Ok(()),
        }
    }

    fn add_check(&mut self, value: &str, line: usize) -> Result<()> {
        let command = match &code_spans(value)[..] {
            _ if value.contains('\n') => format!(
                "set -e\n{}",
                value.lines().map(|it| it.trim_matches('`')).collect::<Vec<_>>().join("\n")
            ),
            [] => {
                let first = value.split(' ').next().unwrap_or_default().to_lowercase();
                let message = format!(
                    "line {line}: the check reads like a sentence, and would be run as a shell command"
                );
                self.warnings
                    .extend(PROSE.contains(&&*first).then(|| Warning::new("todo-field", message)));
                value.to_owned()
            }
            [only] if value.starts_with('`') => (*only).to_owned(),
            // To a shell, backticks would run a part of it as a command of its own.
            _ => {
                let hint = "Give one shell command, as in check: `cargo test && cargo clippy`.";
                return Err(Error::invalid(
                    format!("line {line}: the check mixes text and code"),
                    hint,
                ));
            }
        };
        if command.contains(['“', '”', '‘', '’']) {
            return Err(Error::invalid(
                format!("line {line}: the check has curly quotes"),
                "A shell needs straight ones.",
            ));
        }
        self.check = Some(
            self.check
                .take()
                .map_or(command.clone(), |first| format!("({first}\n) && ({command}\n)")),
        );
        Ok(())
    }
}

fn field_named(label: &str) -> Option<&'static str> {
    let label = label.to_lowercase();
    SPELLINGS.iter().find(|spellings| spellings.contains(&label.trim())).map(|it| it[0])
}

fn is_listed(word: &str) -> bool {
    let word = word.to_lowercase();
    word.contains(|it: char| it.is_ascii_digit())
        || ["and", "&", "task", "tasks", "step", "steps", "phase"].contains(&&*word)
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~")
}

/// The list or the code under a label: how many lines it takes, and what they say.
fn block_below<'a>(label: &str, lines: impl Iterator<Item = &'a str>) -> (usize, Vec<&'a str>) {
    let (mut taken, mut items, mut is_fenced) = (0, Vec::new(), false);
    for line in lines {
        let text = line.trim();
        let item = text.strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(' '));
        // Under a label that is no item itself, a list may stand at the same depth.
        let is_below = indent(line) > indent(label)
            || item.is_some()
                && !label.trim_start().starts_with(['-', '+'])
                && !label.trim_start().starts_with("* ");
        match item.map_or(text, str::trim) {
            _ if is_fence(line) => is_fenced = !is_fenced,
            _ if is_fenced => items.push(text),
            "" => {}
            said if is_below
                && LABELLED.captures(line).is_none_or(|it| field_named(&it[1]).is_none()) =>
            {
                items.push(said)
            }
            _ => break,
        }
        taken += 1;
    }
    (taken, items)
}

fn code_spans(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).filter(|it| !it.trim().is_empty()).collect()
}

/// Those in backticks if there are any, and else the words, without remarks such as `(new)`.
fn paths(value: &str) -> Vec<String> {
    let spans = code_spans(value);
    let words = value
        .split([',', ';'])
        .flat_map(|part| part.split(" (").next().unwrap_or_default().split_whitespace());
    let words = words.filter(|word| *word != "and").map(|word| word.trim_matches('"'));
    if spans.is_empty() {
        words.map(Into::into).collect()
    } else {
        spans.into_iter().map(Into::into).collect()
    }
}
