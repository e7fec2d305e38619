//! Finds the tasks that a statement of prerequisites names.

use super::{fields::Prerequisites, title::parts};
use cwctl_protocol::{Error, input::suggest, text::excerpt};
use std::{collections::HashMap, ops::Range};

const FILLERS: [&str; 8] = ["and", "&", "+", "task", "tasks", "step", "steps", ""];
/// What follows one of these in a sentence is not waited for.
const TURNS: [&str; 9] = [
    "blocks",
    "before",
    "parallel",
    "not",
    "independent",
    "but",
    "unblocks",
    "enables",
    "alongside",
];

/// The places of the tasks that a name stands for: one task, or all in a section.
type Tasks = Range<usize>;

/// Each name, with all that bear it.
#[derive(Default)]
pub struct Names {
    by_id: HashMap<String, Vec<Tasks>>,
    by_parts: HashMap<(String, String), Vec<Tasks>>,
    by_number: HashMap<String, Vec<Tasks>>,
    by_title: HashMap<String, Vec<Tasks>>,
    /// `Phase 1` names `Phase 1: Setup`.
    by_opening: HashMap<String, Vec<Tasks>>,
    /// A step stands for its task.
    by_step: HashMap<String, Vec<Tasks>>,
    ids: Vec<String>,
}

pub enum Named {
    Tasks(Vec<usize>),
    /// It names no task of this list, and may be about anything else.
    Nothing,
    /// It is written as a list of tasks, and one of them does not exist.
    Mistake(Error),
}

impl Names {
    pub fn add(&mut self, id: Option<&str>, title: &str, tasks: Tasks) {
        if let Some(id) = id {
            self.by_id.entry(id.to_lowercase()).or_default().push(tasks.clone());
            self.by_number.entry(parts(id).1).or_default().push(tasks.clone());
            self.by_parts.entry(parts(id)).or_default().push(tasks.clone());
            self.ids.push(id.to_owned());
        }
        let opening = title.split([':', '-', '–', '—', '(']).next().unwrap_or(title);
        self.by_opening.entry(bare(opening).to_lowercase()).or_default().push(tasks.clone());
        self.by_title.entry(bare(title).to_lowercase()).or_default().push(tasks);
    }

    pub fn add_step(&mut self, id: &str, task: usize) {
        self.by_step.entry(id.to_lowercase()).or_default().push(task..task + 1);
    }

    /// `own` is the place of the first task that the statement is about.
    pub fn resolve(&self, statement: &Prerequisites, own: usize) -> Named {
        let unknown = match self.list(&statement.text, own) {
            Ok(tasks) => return Named::Tasks(tasks),
            Err(unknown) => unknown,
        };
        let words = Vec::from_iter(words(&statement.text).filter(|word| !is_filler(word)));
        let is_like_an_id = |word: &&str| {
            let (letters, number) = parts(word);
            let is_number =
                |character: char| character.is_ascii_digit() || ".-–".contains(character);
            number.trim_end_matches(char::is_alphabetic).chars().all(is_number)
                && word.contains(|character: char| character.is_ascii_digit())
                && (letters.is_empty() || self.by_parts.keys().any(|(known, _)| *known == letters))
        };
        let is_a_name =
            statement.says_after && words.len() == 1 && unknown.starts_with(char::is_alphabetic);
        if is_a_name || words.iter().all(is_like_an_id) {
            return Named::Mistake(self.no_such_task(unknown));
        }
        let mut tasks = self.sentence(&statement.text, own);
        // A sentence names later tasks for other reasons, as in "its type is used by T09".
        tasks.retain(|&task| task < own);
        if tasks.is_empty() { Named::Nothing } else { Named::Tasks(tasks) }
    }

    /// For a list such as `T01, T03-T05 and "Add the lexer"`. The error is a word that is no task.
    fn list<'a>(&self, list: &'a str, own: usize) -> Result<Vec<usize>, &'a str> {
        if let Some(whole) = self.titled(list) {
            return Ok(whole.collect());
        }
        let mut tasks = Vec::new();
        for part in list.split([',', ';']) {
            if let Some(titled) = self.titled(part) {
                tasks.extend(titled);
                continue;
            }
            for word in words(part).filter(|word| !is_filler(word)) {
                tasks.extend(self.id_or_range(word, own).ok_or(word)?);
            }
        }
        Ok(tasks)
    }

    /// For one such as "Task 1 being merged". A plain number counts only after the word "task".
    fn sentence(&self, text: &str, own: usize) -> Vec<usize> {
        let all = text.split([' ', ',', ';']).map(|word| bare(word).trim_end_matches("'s"));
        let (mut tasks, mut last, mut is_listing) = (Vec::new(), "", false);
        for word in all.take_while(|word| !TURNS.contains(&&*word.to_lowercase())) {
            let has_digit = word.contains(|character: char| character.is_ascii_digit());
            let is_id = has_digit && (is_listing || last.is_empty() || !parts(word).0.is_empty());
            let section = || self.titled(&format!("{last} {word}")).filter(|_| has_digit);
            let found = is_id.then(|| self.id_or_range(word, own)).flatten().or_else(section);
            is_listing = word.to_lowercase().starts_with("task")
                || found.is_some()
                || is_listing && is_filler(word);
            tasks.extend(found.into_iter().flatten());
            last = if word.is_empty() { last } else { word };
        }
        tasks
    }

    fn titled(&self, text: &str) -> Option<Tasks> {
        let text = Some(bare(text).to_lowercase()).filter(|text| !text.is_empty())?;
        let opening = || only(self.by_opening.get(&text)).filter(|_| text.contains(' '));
        only(self.by_title.get(&text)).or_else(opening)
    }

    /// `t1` and `1` name `T01`, unless another task has a better claim. Where each phase counts
    /// its tasks from 1, a number names the nearest one above.
    fn with_id(&self, word: &str, own: usize) -> Option<Tasks> {
        let (lower, (letters, number)) = (word.to_lowercase(), parts(word));
        let bearers = self.by_id.get(&lower);
        let nearest = || bearers?.iter().rfind(|tasks| tasks.start < own).cloned();
        only(bearers)
            .or_else(nearest)
            .or_else(|| only(self.by_parts.get(&(letters.clone(), number.clone()))))
            .or_else(|| only(self.by_number.get(&number)).filter(|_| letters.is_empty()))
            .or_else(|| only(self.by_step.get(&lower)))
    }

    fn id_or_range(&self, word: &str, own: usize) -> Option<Tasks> {
        let range = || {
            let mut splits =
                ["..", "–", "—", "-"].into_iter().flat_map(|dash| word.match_indices(dash));
            splits.find_map(|(at, dash)| {
                let first = self.with_id(&word[..at], own)?;
                let last = self.with_id(&word[at + dash.len()..], own)?;
                Some(first.start..last.end).filter(|tasks| !tasks.is_empty())
            })
        };
        // A longer word is no id, and trying each of its dashes would take long.
        (word.len() <= 64).then(|| self.with_id(word, own).or_else(range)).flatten()
    }

    fn no_such_task(&self, word: &str) -> Error {
        let similar = suggest(word, self.ids.iter().map(String::as_str)).filter(|_| word.len() > 3);
        let usual = "Name tasks by their ids or their whole titles, as in `after: T01, T02`.";
        Error::invalid(
            format!("the prerequisite `{}` is not a task", excerpt(word, 80)),
            similar.unwrap_or(usual.to_owned()),
        )
    }
}

fn only(bearers: Option<&Vec<Tasks>>) -> Option<Tasks> {
    bearers.filter(|all| all.len() == 1).map(|all| all[0].clone())
}

fn is_filler(word: &str) -> bool {
    FILLERS.contains(&&*word.to_lowercase())
}

/// Without the remarks that stand in brackets.
fn words(list: &str) -> impl Iterator<Item = &str> {
    let parts = list.split([',', ';']).map(|part| part.split(" (").next().unwrap_or_default());
    parts.flat_map(str::split_whitespace).map(bare)
}

pub fn bare(word: &str) -> &str {
    word.trim()
        .trim_matches(['`', '*', '_', '"', '“', '”', '\'', '#', '.', ':', '[', ']', '(', ')'])
}
