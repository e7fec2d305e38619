//! Finds the paths in a line that says which files a task changes.

use super::{check::code_spans, title::pattern};
use regex::Regex;
use std::sync::LazyLock;

/// As in `src/a.rs:10-20` or `src/a.rs#L10`.
static LINE_NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?::~?L?|#L)[0-9][-0-9L:,~+ ]*$"));

/// The paths in backticks if there are any, and else the words, without remarks such as `(new)`.
pub fn paths(value: &str) -> Vec<String> {
    // One slash alone may mean "or", as in "read/write".
    let is_path_like = |word: &&str| {
        let word = word.trim_end_matches('.');
        word.contains(['.', '*']) || word.ends_with('/') || word.matches('/').count() > 1
    };
    let is_vague = |word: &str| {
        ["various", "multiple", "several", "many", "all", "any", "tbd", "files"]
            .contains(&&*word.to_lowercase())
    };
    let mut found = code_spans(value);
    if found.is_empty() {
        for part in value.split([',', ';']) {
            let words = part.split(" (").next().unwrap_or_default().split_whitespace();
            let words = words.filter(|word| *word != "and").map(|word| word.trim_matches('"'));
            let mut words: Vec<_> = words.filter(|word| !word.ends_with(':')).collect();
            // In a sentence, only what looks like a path is one.
            if words.len() > 2 {
                words.retain(is_path_like);
            }
            found.extend(words);
        }
    }
    let is_code =
        |text: &str| text.ends_with(')') || text.starts_with(':') || text.contains(" && ");
    found.retain(|path| !is_code(path) && !is_vague(path));
    found.iter().map(|path| LINE_NUMBERS.replace(path, "").into_owned()).collect()
}
