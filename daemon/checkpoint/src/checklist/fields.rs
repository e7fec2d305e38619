//! What a task says of itself, in lines such as `after: T01`.

use super::{
    check,
    fences::is_fence,
    outline::{Outline, indent, without_bold},
    paths::paths,
    staffing::Staffing,
    title::{self, Id, Style, pattern},
};
use cwctl_protocol::{
    Environment, Error,
    input::suggest,
    machine::is_machine_name,
    status::{Warning, WarningKind},
};
use regex::{Captures, Regex};
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
enum Label {
    After,
    Files,
    Check,
    Role,
    Candidate,
    On,
    Attempts,
    Agent,
    Model,
    Id,
    Status,
}

impl Label {
    fn named(label: &str) -> Option<Self> {
        Some(match label.trim().to_lowercase().as_str() {
            "after" | "depends on" | "depends" | "depends-on" | "dependson" | "deps"
            | "dependencies" | "blocked by" | "prerequisites" | "prerequisite" | "prereqs" => {
                Self::After
            }
            "files" | "file" | "owned files" | "ownedfiles" | "owns" => Self::Files,
            "check" | "checks" => Self::Check,
            "role" => Self::Role,
            "candidate" => Self::Candidate,
            "on" => Self::On,
            "attempts" => Self::Attempts,
            "agent" => Self::Agent,
            "model" => Self::Model,
            "id" => Self::Id,
            "status" => Self::Status,
            _ => return None,
        })
    }
}

static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"[*_]*[(\[]((?i:after|depends on|blocked by|depends|deps|role|candidate|attempts|on))(:? +|:)([^()\[\]]*)[)\]][*_]*",
    )
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\s*(?:[-*+] +)?[*_`]*([A-Za-z][A-Za-z -]{0,15}?)[*_`]* ?:(?:[*_]+(?: |$))? *")
});

/// The names in a list such as `big, local`. Empty if it is prose.
fn machine_names(value: &str) -> Vec<String> {
    let names =
        Vec::from_iter(value.split(',').map(|name| name.trim_matches([' ', '`']).to_owned()));
    if names.iter().all(|name| is_machine_name(name)) { names } else { Vec::new() }
}

/// One statement of what a task waits for.
#[derive(Clone)]
pub struct Prerequisites {
    /// Empty if it says that there are none.
    pub text: String,
    /// From 1.
    pub line: usize,
    /// The label is cwctl's own, `after`.
    pub says_after: bool,
}

#[derive(Clone, Default)]
pub struct Fields {
    pub id: Option<Id>,
    pub title: String,
    pub is_parallel: bool,
    /// A line such as `Status: done` says so.
    pub is_done: bool,
    pub after: Vec<Prerequisites>,
    pub files: Vec<String>,
    /// Where it describes files in words, and so does not list all that it changes.
    line_of_unnamed_files: Option<usize>,
    pub check: Option<String>,
    pub role: Option<String>,
    pub candidate: Option<String>,
    /// The machines that it may run on.
    pub on: Vec<String>,
    pub staffing: Staffing,
    /// These count only if it turns out to be a task, or to hold some.
    pub warnings: Vec<Warning>,
    pub error: Option<Error>,
}

impl Fields {
    /// `env` has the `PATH` on which a check's program is looked for.
    pub fn of(outline: &Outline, node: usize, env: &Environment) -> Self {
        let line = outline.nodes[node].lines.start + 1;
        let (id, rest) = title::take_id(&outline.nodes[node].title);
        let (is_parallel, title) = title::take_parallel_mark(rest);
        let mut this = Self { id, is_parallel, ..Self::default() };
        let title = INLINE.replace_all(&title, |found: &Captures| {
            let (label, value) = (&found[1], &found[3]);
            let has_number = value.contains(|character: char| character.is_ascii_digit());
            let is_plain = found[2].contains(':') || has_number && is_list_of_ids(value);
            let names_machines =
                label == "on" && found[2].contains(':') && !machine_names(value.trim()).is_empty();
            if label.eq_ignore_ascii_case("on") && !names_machines {
                return found[0].to_owned();
            }
            // "(after the 2nd redirect)" is prose, and "(depends on T01's tests)" is not.
            if is_plain || has_number && !label.eq_ignore_ascii_case("after") {
                this.set(label, value, line, env);
            }
            if is_plain { String::new() } else { found[0].to_owned() }
        });
        this.title = without_bold(&title);
        this.read_lines(outline, &outline.own_lines(node), env);
        if let Some(line) = this.line_of_unnamed_files {
            this.files.clear();
            this.warn(
                line,
                "some of the files are described and not named, so the task may change any",
            );
        }
        this
    }

    /// It has more than an id and a title, as only a task does.
    pub fn has_any(&self) -> bool {
        let names_tasks =
            |fields: &Prerequisites| fields.says_after || is_list_of_ids(&fields.text);
        self.after.iter().any(names_tasks)
            || !self.files.is_empty()
            || !self.on.is_empty()
            || [&self.check, &self.role, &self.candidate].iter().any(|field| field.is_some())
            || self.staffing != Staffing::default()
    }

    fn read_lines(&mut self, outline: &Outline, lines: &[usize], env: &Environment) {
        let mut rest = lines;
        // `After:` then shows the result of a change.
        let mut has_before = false;
        while let [at, following @ ..] = rest {
            let line = &outline.lines[*at];
            rest = following;
            if outline.is_code[*at] || !line.contains(':') {
                continue;
            }
            let Some(found) = LABELLED.captures(line) else { continue };
            let (label, value) = (&found[1], line[found[0].len()..].trim());
            has_before |= label.eq_ignore_ascii_case("before");
            if has_before && label.eq_ignore_ascii_case("after") {
                continue;
            }
            let Some(name) = Label::named(label) else {
                let slip = suggest(label, ["after", "depends on", "files", "check", "candidate"]);
                if let Some(slip) = slip {
                    self.warn(at + 1, &format!("`{label}:` is read as text. {slip}"));
                }
                continue;
            };
            if !value.is_empty() {
                self.set(label, value, at + 1, env);
                continue;
            }
            let block = Block::below(line, rest.iter().map(|&line| &*outline.lines[line]));
            rest = &rest[block.length..];
            match name {
                _ if block.items.is_empty() => {}
                Label::Check => self.add_script(&block, at + 1, env),
                Label::Files => block.items.iter().for_each(|item| self.add_files(item, at + 1)),
                _ => self.set(label, &block.items.join(", "), at + 1, env),
            }
        }
    }

    fn set(&mut self, label: &str, value: &str, line: usize, env: &Environment) {
        let word = value.trim().trim_matches(['`', '*', '_', '"', '.', '(', ')']);
        let is_one_word = !word.contains(' ');
        match Label::named(label) {
            Some(Label::After) => self.after.push(Prerequisites {
                text: if says_none(word) { String::new() } else { value.to_owned() },
                line,
                says_after: label.eq_ignore_ascii_case("after"),
            }),
            _ if says_none(word) => {}
            Some(Label::Files) => self.add_files(value, line),
            Some(Label::Check) => self.add_check(check::command(value, env).map(Into::into), line),
            Some(Label::Status) => {
                let first = word
                    .split(|character: char| !character.is_alphabetic())
                    .find(|part| !part.is_empty());
                let first = first.unwrap_or_default().to_lowercase();
                self.is_done = ["done", "complete", "completed"].contains(&&*first);
            }
            // Plans also use these words for the product's own attempts, agents and models.
            Some(Label::Attempts) if label == "attempts" || word.parse::<usize>().is_ok() => {
                self.staffing.read_attempts(word)
            }
            // "On: hover" describes the product, so only cwctl's own spelling counts.
            Some(Label::On) if label == "on" => self.on = machine_names(word),
            Some(Label::On) => {}
            Some(Label::Agent) => self.staffing.read_agent(word),
            Some(Label::Model) if label == "model" => self.staffing.read_model(word),
            Some(Label::Attempts | Label::Model) => {}
            Some(Label::Id) if is_one_word => {
                self.id = Some(Id { text: word.to_owned(), style: Style::Lettered })
            }
            Some(Label::Role) if is_one_word => {
                let earlier = self.role.replace(word.to_owned());
                self.refuse_second(earlier, "role", line);
            }
            Some(Label::Candidate) if is_one_word || label == "candidate" => {
                let earlier = self.candidate.replace(word.to_owned());
                self.refuse_second(earlier, "candidate", line);
            }
            _ => self.warn(line, &format!("`{label}:` takes one word, so this is read as text")),
        }
    }

    fn add_files(&mut self, value: &str, line: usize) {
        let said = value.split_once(": ").map_or(value, |(_, said)| said).trim();
        if says_none(said) || said.trim_end_matches('*').ends_with(':') && !value.contains('`') {
            return;
        }
        let found = paths(value);
        if found.is_empty() {
            self.line_of_unnamed_files.get_or_insert(line);
        }
        self.files.extend(found);
    }

    fn refuse_second(&mut self, earlier: Option<String>, name: &str, line: usize) {
        if earlier.is_some() {
            let problem = format!("line {line}: the task has a `{name}` already");
            self.error.get_or_insert(Error::invalid(problem, "Keep one."));
        }
    }

    fn warn(&mut self, line: usize, message: &str) {
        self.warnings.push(Warning::new(WarningKind::TodoField, format!("line {line}: {message}")));
    }

    /// Code is a script as it stands. A list is one only if each of its items is a command.
    fn add_script(&mut self, block: &Block, line: usize, env: &Environment) {
        let commands: Option<Vec<_>> = match block.is_code {
            true => Some(block.items.clone()),
            false => block.items.iter().map(|item| check::command(item, env)).collect(),
        };
        let script = commands.map(|commands| match commands[..] {
            [only] => only.to_owned(),
            _ => format!("set -e\n{}", commands.join("\n")),
        });
        self.add_check(script, line);
    }

    fn add_check(&mut self, command: Option<String>, line: usize) {
        let Some(command) = command else {
            let message = "the check reads like a sentence, so it is not run; \
                           if it is a command, put it alone in backticks";
            return self.warn(line, message);
        };
        if command.contains(['“', '”', '‘', '’']) {
            let problem = format!("line {line}: the check has curly quotes");
            self.error.get_or_insert(Error::invalid(problem, "A shell needs straight ones."));
        }
        self.check = Some(match self.check.take() {
            Some(first) => format!("({first}\n) && ({command}\n)"),
            None => command,
        });
    }
}

/// As "none", or "none (it only reads)".
fn says_none(value: &str) -> bool {
    let first = value.split([' ', ',', ';', '.', '*', '`']).next().unwrap_or_default();
    ["-", "–", "—"].contains(&value)
        || value.is_empty()
        || ["none", "n/a", "nothing"].contains(&&*first.to_lowercase())
}

fn is_list_of_ids(value: &str) -> bool {
    value.split_whitespace().all(|word| {
        word.contains(|character: char| character.is_ascii_digit())
            || ["and", "&", "task", "tasks", "step", "steps", "phase"]
                .contains(&&*word.to_lowercase())
    })
}

/// The list or the code under a label.
#[derive(Default)]
struct Block<'a> {
    /// How many lines it takes.
    length: usize,
    items: Vec<&'a str>,
    is_code: bool,
}

impl<'a> Block<'a> {
    fn below(label: &str, lines: impl Iterator<Item = &'a str>) -> Self {
        let (mut block, mut is_fenced) = (Self::default(), false);
        let is_label_an_item = ["- ", "+ ", "* "].iter().any(|mark| label.trim().starts_with(mark));
        for line in lines {
            let text = line.trim();
            let item = text.strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(' '));
            // Under a label that is no item itself, a list may stand at the same depth.
            let is_below = indent(line) > indent(label) || item.is_some() && !is_label_an_item;
            let is_field = || {
                LABELLED.captures(line).is_some_and(|captures| Label::named(&captures[1]).is_some())
            };
            match item.map_or(text, str::trim) {
                _ if is_fence(line) && is_fenced => {
                    return Self { length: block.length + 1, ..block };
                }
                _ if is_fence(line) && block.items.is_empty() => {
                    is_fenced = true;
                    block.is_code = true;
                }
                _ if is_fence(line) => break,
                _ if is_fenced => block.items.push(text),
                "" => {}
                said if is_below && !is_field() => block.items.push(said),
                _ => break,
            }
            block.length += 1;
        }
        block
    }
}
