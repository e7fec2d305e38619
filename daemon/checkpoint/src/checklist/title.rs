//! What the first line of a box or a heading says: its id, its marks and its title.

use regex::Regex;
use std::sync::LazyLock;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// `T01`, `1.2`, `Task 3:` or `[api-2]`, but not the first word of `OAuth2 login` or `3 retries`.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]+(?:[.-][0-9]+)*[a-z]?";
    let (open, close) = (r"^[*_`]*", r"[*_`]*");
    pattern(&format!(
        r"{open}(?:(?i:task|step) +#?([A-Za-z]*{number})[:.)]?|[\[(]([A-Za-z]*[-_]?{number})[\])]:?|([A-Za-z]*[-_]?{number}){close}[:.)]|([A-Z]+[-_]?{number}(?:-[A-Z]+)?|[0-9]+(?:\.[0-9]+)+[a-z]?)|#([0-9]+):?){close}(?:$|： *| +(?:[-–—:] +)?)"
    ))
});
/// The ways in which a heading says that its work is done, or is not to be done.
static DONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"✅|\[[xX]\]|[(\[](?i:done|completed?)[)\]]|[-–—:] +(?:DONE|COMPLETED?)\W*$|\b(?:SKIPPED|CANCELL?ED)\b",
    )
});
static PARALLEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^| )\[P\]|\[P\](?:$| )|^\(P\) | \(P\)$"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// `Task 3`
    Task,
    /// `Step 3`
    Step,
    /// `T03` or `API-3`
    Lettered,
    /// `3.` or `3.1`
    Number,
}

#[derive(Clone, Debug)]
pub struct Id {
    pub text: String,
    pub style: Style,
}

impl Id {
    /// It is written as a task's id, and not as the number of a step.
    pub fn is_a_name(&self) -> bool {
        matches!(self.style, Style::Task | Style::Lettered)
    }

    /// A title may begin with a product, a version or a priority that only looks like an id.
    pub fn may_be_a_word(&self) -> bool {
        let (letters, number) = parts(&self.text);
        ["s", "ec", "r", "h", "v", "p", "utf", "sha", "md"].contains(&&*letters)
            && number.len() <= 3
    }

    /// `Task 3`, `T03` or `TASK-3`. Other letters may be those of a story or a requirement.
    pub fn says_task(&self) -> bool {
        self.style == Style::Task || ["t", "task"].contains(&&*parts(&self.text).0)
    }
}

/// An id's letters and its number, however they are padded.
pub fn parts(id: &str) -> (String, String) {
    let (letters, number) =
        id.split_at(id.find(|character: char| character.is_ascii_digit()).unwrap_or(id.len()));
    let letters = letters.trim_end_matches(['-', '_']).to_lowercase();
    (letters, number.trim_start_matches('0').to_lowercase())
}

/// As `1.2` is of `1`, and `T01a` of `T01`.
pub fn is_part_of(id: &str, whole: &str) -> bool {
    let rest = id.strip_prefix(whole);
    rest.is_some_and(|rest| rest.starts_with(|next: char| !next.is_numeric()))
}

/// Also returns the rest of the title.
pub fn take_id(title: &str) -> (Option<Id>, &str) {
    // A heading may begin with an emoji or a box.
    let text = ["[ ] ", "[x] ", "[X] "].iter().find_map(|mark| title.strip_prefix(mark));
    let is_ornament =
        |letter: char| letter == ' ' || !letter.is_ascii() && !letter.is_alphanumeric();
    let text = text.unwrap_or(title).trim_start_matches(is_ornament);
    let Some(found) = ID.captures(text) else { return (None, title) };
    let id = found.iter().skip(1).flatten().next().map_or("", |id| id.as_str());
    let style = match found.get(1) {
        Some(_) if found[0].to_lowercase().contains("task") => Style::Task,
        _ if !id.starts_with(char::is_numeric) => Style::Lettered,
        Some(_) => Style::Step,
        None => Style::Number,
    };
    (Some(Id { text: id.to_owned(), style }), &text[found[0].len()..])
}

/// Whether it may run beside its neighbours, and the title without the mark that says so.
pub fn take_parallel_mark(title: &str) -> (bool, String) {
    (PARALLEL.is_match(title), PARALLEL.replace(title, " ").trim().to_owned())
}

pub fn says_done(heading: &str) -> bool {
    DONE.is_match(heading)
}
