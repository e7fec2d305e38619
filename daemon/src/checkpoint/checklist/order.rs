//! Which task comes after which.

use super::Item;
use cwctl_protocol::{Error, Result, input::suggest, status::Warning, text::excerpt};
use std::collections::HashMap;

/// A name that a prerequisite may be given by, and the tasks that it stands for.
pub struct Name {
    pub id: Option<String>,
    pub title: String,
    pub tasks: Vec<usize>,
}

/// The tasks that a list such as `T01, T03-T05 and "Add the lexer"` names.
pub fn resolve(list: &str, names: &[Name]) -> Result<Vec<usize>> {
    if let Some(whole) = by_title(list, names) {
        return Ok(whole.tasks.clone());
    }
    let mut tasks = Vec::new();
    for part in list.split([',', ';']).filter(|it| !it.trim().is_empty()) {
        if let Some(name) = by_title(part, names) {
            tasks.extend(&name.tasks);
            continue;
        }
        // What follows in brackets is a remark.
        let words = part.split(" (").next().unwrap_or_default().split_whitespace().map(bare);
        let fillers = ["and", "&", "+", "task", "tasks", "step", "steps", ""];
        for word in words.filter(|word| !fillers.contains(&&*word.to_lowercase())) {
            let found =
                by_id(word, names).map(|it| it.tasks.clone()).or_else(|| range(word, names));
            tasks.extend(found.ok_or_else(|| unknown(word, part, names))?);
        }
    }
    Ok(tasks)
}

fn bare(word: &str) -> &str {
    word.trim()
        .trim_matches(['`', '*', '_', '"', '“', '”', '\'', '#', '.', ':', '[', ']', '(', ')'])
}

fn only<'a>(mut found: impl Iterator<Item = &'a Name>) -> Option<&'a Name> {
    found.next().filter(|_| found.next().is_none())
}

fn by_title<'a>(text: &str, names: &'a [Name]) -> Option<&'a Name> {
    let text = bare(text).to_lowercase();
    let with_title = |shorten: fn(&str) -> &str| {
        only(names.iter().filter(|name| bare(shorten(&name.title)).to_lowercase() == text))
    };
    // `Phase 1` names `Phase 1: Setup`.
    with_title(|title| title).or_else(|| {
        with_title(|title| title.split([':', '-', '–', '—', '(']).next().unwrap_or(title))
            .filter(|_| text.contains(' '))
    })
}

/// An id's letters and its number, however they are padded.
pub fn parts(id: &str) -> (String, String) {
    let (letters, number) =
        id.split_at(id.find(|it: char| it.is_ascii_digit()).unwrap_or(id.len()));
    (letters.trim_end_matches(['-', '_']).to_lowercase(), number.trim_start_matches('0').to_owned())
}

/// `t1` and `1` name `T01`, unless another task has a better claim.
fn by_id<'a>(word: &str, names: &'a [Name]) -> Option<&'a Name> {
    let with_id = |is_it: &dyn Fn(&str) -> bool| {
        only(names.iter().filter(|it| it.id.as_deref().is_some_and(is_it)))
    };
    let wanted = parts(word);
    with_id(&|id| id.eq_ignore_ascii_case(word))
        .or_else(|| with_id(&|id| parts(id) == wanted))
        .or_else(|| with_id(&|id| wanted.0.is_empty() && parts(id).1 == wanted.1))
}

fn range(word: &str, names: &[Name]) -> Option<Vec<usize>> {
    let splits = ["..", "–", "—", "-"].into_iter().flat_map(|dash| word.match_indices(dash));
    splits.into_iter().find_map(|(at, dash)| {
        let (first, last) = (by_id(&word[..at], names)?, by_id(&word[at + dash.len()..], names)?);
        Some(Vec::from_iter(*first.tasks.first()?..=*last.tasks.last()?))
            .filter(|it| !it.is_empty())
    })
}

fn unknown(word: &str, part: &str, names: &[Name]) -> Error {
    let hint =
        suggest(word, names.iter().filter_map(|it| it.id.as_deref())).filter(|_| word.len() > 3);
    let shown = if word.contains(|it: char| it.is_ascii_digit()) { word } else { part.trim() };
    Error::invalid(
        format!("the prerequisite `{}` is not a task", excerpt(shown, 80)),
        hint.unwrap_or(
            "Name tasks by their ids or their whole titles, as in `after: T01, T02`.".to_owned(),
        ),
    )
}

/// Gives each task its wave, from 1. One that is ticked is in none.
pub fn arrange(items: &mut [Item]) -> Result<()> {
    let mut is_placed = vec![false; items.len()];
    loop {
        let is_free =
            |at: &usize| !is_placed[*at] && items[*at].after.iter().all(|&it| is_placed[it]);
        let free: Vec<_> = (0..items.len()).filter(is_free).collect();
        if free.is_empty() {
            return is_placed
                .iter()
                .position(|it| !it)
                .map_or(Ok(()), |at| Err(cycle(items, &is_placed, at)));
        }
        for at in free {
            let latest = items[at].after.iter().map(|&it| items[it].wave).max().unwrap_or(0);
            (items[at].wave, is_placed[at]) =
                (if items[at].is_ticked { 0 } else { latest + 1 }, true);
        }
    }
}

/// A task that speaks of another, and runs beside it, may well have meant to wait for it.
pub fn unordered_mentions(items: &[Item]) -> Vec<Warning> {
    let open = || items.iter().enumerate().filter(|(_, item)| !item.is_ticked);
    let named = open().filter(|(_, it)| {
        it.has_own_id && it.id.starts_with(char::is_alphabetic) && it.id.ends_with(char::is_numeric)
    });
    let named: HashMap<_, _> = named.map(|(at, item)| (&*item.id, at)).collect();
    let mention = |(at, item): (usize, &Item)| {
        let words =
            [&item.title, &item.details].into_iter().flat_map(|it| it.split([' ', '\n', ',', ';']));
        let mut others = words.filter_map(|word| named.get(bare(word)).copied());
        let other =
            others.find(|&other| !leads_to(items, at, other) && !leads_to(items, other, at))?;
        let (line, id, other) = (item.line, &item.id, &items[other].id);
        Some(Warning::new(
            "todo-order",
            format!(
                "line {line}: {id} names {other}, and does not wait for it; if it should, add `after: {other}`"
            ),
        ))
    };
    open().filter_map(mention).collect()
}

/// Whether `from` is `to`, or comes after it.
fn leads_to(items: &[Item], from: usize, to: usize) -> bool {
    let (mut is_seen, mut ahead) = (vec![false; items.len()], vec![from]);
    while let Some(at) = ahead.pop() {
        if !std::mem::replace(&mut is_seen[at], true) {
            ahead.extend(&items[at].after);
        }
    }
    is_seen[to]
}

/// Each task that could not be placed has a prerequisite that could not either.
fn cycle(items: &[Item], is_placed: &[bool], from: usize) -> Error {
    let mut path = vec![from];
    while let Some(&next) = items[path[path.len() - 1]].after.iter().find(|&&it| !is_placed[it]) {
        if let Some(start) = path.iter().position(|&it| it == next) {
            path.drain(..start);
            break;
        }
        path.push(next);
    }
    let step = |&at: &usize| format!("{} (line {})", items[at].id, items[at].line);
    let (steps, first): (Vec<_>, _) = (path.iter().map(step).collect(), &items[path[0]]);
    Error::invalid(
        format!(
            "line {}: the prerequisites form a cycle: {} after {}",
            first.line,
            steps.join(" after "),
            first.id
        ),
        "Take one of them out.",
    )
}
