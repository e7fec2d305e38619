//! Checks on single fields.

use cwctl_protocol::{Error, ErrorKind, Result, budget::Budget, limits};
use std::time::Duration;

/// A command is in its run's status, and so in the journal at each transition.
const COMMAND_BYTES: usize = 64 << 10;

pub fn command_line(words: &[String], example: &str) -> Result<()> {
    if words.first().is_none_or(|word| word.trim().is_empty()) {
        return Err(Error::invalid(
            "no `command` was given",
            format!("Name a program, as in `{example}`."),
        ));
    }
    if words.iter().any(|word| word.contains('\0')) {
        return Err(Error::invalid(
            "`command` holds a NUL",
            "Take it out: no program can be given one.",
        ));
    }
    if words.iter().map(|word| word.len() + 1).sum::<usize>() > COMMAND_BYTES {
        let problem = format!("`command` is over {} KiB", COMMAND_BYTES >> 10);
        return Err(Error::new(ErrorKind::Limit, problem, "Put it in a script."));
    }
    Ok(())
}

/// None for one that limits nothing.
pub fn budget(budget: Budget) -> Result<Option<Budget>> {
    if budget.tokens == Some(0) || budget.usd.is_some_and(|usd| usd <= 0.0) {
        let hint = "Give an amount above 0, as in --budget-tokens 200000 or --budget-usd 2.50.";
        return Err(Error::invalid(format!("a budget cannot be {budget}"), hint));
    }
    Ok(Some(budget).filter(|budget| *budget != Budget::default()))
}

pub fn seconds(field: &str, value: f64, most: f64) -> Result<Duration> {
    let kind = match Duration::try_from_secs_f64(value) {
        Ok(duration) if value <= most => return Ok(duration),
        _ if value > most => ErrorKind::Limit,
        _ => ErrorKind::InvalidInput,
    };
    Err(Error::new(
        kind,
        format!("`{field}` is {value}"),
        format!("Give from 0 to {most} seconds."),
    ))
}

pub fn positive_seconds(field: &str, value: f64, most: f64) -> Result<Duration> {
    if value <= 0.0 {
        let hint = "Give a number of seconds above 0, such as 90, or leave it out.";
        return Err(Error::invalid(format!("`{field}` is {value}"), hint));
    }
    seconds(field, value, most)
}

/// The size of a page.
pub fn limit(value: Option<usize>, default: usize) -> Result<usize> {
    match value.unwrap_or(default) {
        limit @ 1..=limits::PAGE_ITEMS => Ok(limit),
        limit => Err(Error::new(
            if limit == 0 { ErrorKind::InvalidInput } else { ErrorKind::Limit },
            format!("`limit` is {limit}"),
            format!("Give from 1 to {}.", limits::PAGE_ITEMS),
        )),
    }
}

pub fn within(field: &str, value: usize, range: std::ops::RangeInclusive<usize>) -> Result<()> {
    let hint = format!("Give from {} to {}.", range.start(), range.end());
    if range.contains(&value) {
        Ok(())
    } else {
        Err(Error::invalid(format!("`{field}` is {value}"), hint))
    }
}

/// `other` is a field and its value, as in "isolation worktree".
pub fn needs(field: &str, is_given: bool, other: &str, is_met: bool) -> Result<()> {
    if is_given && !is_met {
        let problem = format!("`{field}` means nothing without `{other}`");
        return Err(Error::invalid(problem, format!("Add --{other}, or leave it out.")));
    }
    Ok(())
}

pub fn name(field: &str, value: &str) -> Result<()> {
    bounded(field, value, limits::NAME_BYTES)
}

fn bounded(field: &str, value: &str, bytes: usize) -> Result<()> {
    if value.len() > bytes {
        let problem = format!("`{field}` is over {bytes} bytes long");
        return Err(Error::new(ErrorKind::Limit, problem, "Shorten it."));
    }
    if value.trim().is_empty() || value.contains('\0') {
        let problem = format!("`{field}` is empty or holds a NUL");
        return Err(Error::invalid(problem, "Give it a value, or leave it out."));
    }
    Ok(())
}

/// A command, a note or a message.
pub fn text(field: &str, value: &str) -> Result<String> {
    bounded(field, value, limits::TEXT_BYTES).map(|()| value.replace("\r\n", "\n"))
}

/// An empty one stands for none.
pub fn command(field: &str, value: &str) -> Result<Option<String>> {
    (!value.trim().is_empty()).then(|| text(field, value)).transpose()
}

pub fn list<'a, T>(field: &str, items: &'a Option<Vec<T>>) -> Result<&'a [T]> {
    let items = items.as_deref().unwrap_or_default();
    if items.len() > limits::LIST_ITEMS {
        let problem = format!("`{field}` has over {} items", limits::LIST_ITEMS);
        return Err(Error::new(ErrorKind::Limit, problem, "Name folders in place of their files."));
    }
    Ok(items)
}

/// A name that becomes an argument of the agent's CLI, where it must not pass for an option.
pub fn argument(field: &str, value: &str) -> Result<()> {
    name(field, value)?;
    if value.starts_with('-') || value != value.trim() {
        return Err(Error::invalid(
            format!("`{field}` is `{value}`, which no agent would take for one"),
            "Write it as `cwctl catalog` does, with no space around it.",
        ));
    }
    Ok(())
}

pub fn pattern(text: &str) -> Result<()> {
    self::text("notifyOn", text)?;
    cwctl_keeper::notify_pattern(text).map(drop)
}

/// The `timeoutSeconds` of a call that waits.
pub fn wait_seconds(value: f64) -> Result<Duration> {
    seconds("timeoutSeconds", value, limits::WAIT_SECONDS)
}
