//! Finds where a check's output first speaks of a failure. Test runners share no format, so this goes by
//! the words and marks of the common ones, and of compilers.

use crate::folder::RunDir;
use cwctl_protocol::{run::Stream, text::command_excerpt};
use cwctl_system::capped_log;
use regex::Regex;
use std::{borrow::Cow, sync::LazyLock};

const QUOTED_LINES: usize = 12;
const LINE_CHARACTERS: usize = 200;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[A-Za-z]"));
static FAILS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)^\s*(not ok\b|(?u:[✖✗✘×❌●]) |(?i:error|fatal)(\[\w+\])?:|ERROR\b|Traceback \(|Failures:|[1-9]\d* failing)",
        r"|^\s*[\w.]*(Error|Exception)( \[\w+\])?:|\bFAIL(ED|URES?)?\b|[:-] (fatal )?error\b|\bpanicked at\b",
    ))
});
/// A test that passes may have any word in its name.
static PASSES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)^\s*(ok\b|(?u:[✔✓√])|(--- )?PASS\b|# Subtest:|=== RUN)|\.\.\. ok\s*$|\bPASSED\b")
});

/// All that was kept of the output of a run's check.
pub fn read(run_dir: RunDir) -> String {
    let (log, mut bytes, mut cursor) = (run_dir.log(Stream::Check), Vec::new(), 0);
    while let Ok(page) = capped_log::read(&log, cursor, u64::MAX) {
        if page.start > cursor {
            bytes.extend(format!("\n[{} bytes are left out]\n", page.start - cursor).bytes());
        }
        cursor = page.start + page.bytes.len() as u64;
        bytes.extend(page.bytes);
        if !page.more {
            break;
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A line as a terminal would leave it, with no colours.
fn plain(line: &str) -> Cow<'_, str> {
    COLOUR.replace_all(line.trim_end().rsplit('\r').next().unwrap_or_default(), "")
}

/// The index of the line.
pub fn first_failure(output: &str) -> Option<usize> {
    output.lines().map(plain).position(|line| FAILS.is_match(&line) && !PASSES.is_match(&line))
}

pub struct Quote {
    /// The one line that says the most.
    pub headline: String,
    pub lines: String,
}

/// The lines from the first failure on, but for tests that pass; or else the last ones.
pub fn quote(output: &str) -> Option<Quote> {
    let shorten = |line: Cow<str>| line.chars().take(LINE_CHARACTERS).collect::<String>();
    let is_filled = |line: &Cow<str>| !line.trim().is_empty();
    let mut last = output.lines().rev().map(plain).filter(is_filled).map(shorten).peekable();
    let mut headline = last.peek()?.clone();
    let mut lines = Vec::from_iter(last.take(QUOTED_LINES));
    lines.reverse();
    if let Some(first) = first_failure(output) {
        let rest = output.lines().skip(first).map(plain).filter(is_filled);
        lines =
            rest.filter(|line| !PASSES.is_match(line)).take(QUOTED_LINES).map(shorten).collect();
        // A traceback names its error at its end.
        if !lines[0].starts_with("Traceback") {
            headline.clone_from(&lines[0]);
        }
    }
    Some(Quote {
        headline: command_excerpt(headline.trim(), LINE_CHARACTERS),
        lines: lines.join("\n"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_is_found_among_passing_tests() {
        for (before, failure) in [
            ("TAP version 13\n# Subtest: reports FAIL\nok 1 - reports FAIL", "not ok 2 - adds"),
            ("\x1b[32m✔ throws TypeError: x\x1b[39m", "✖ adds (1.2ms)"),
            ("running 2 tests\ntest a::error ... ok", "test a::adds ... FAILED"),
            ("   Compiling thiserror v2.0.0", "error[E0425]: cannot find value"),
            ("test_a.py .F", "===== FAILURES ====="),
            ("=== RUN   TestAdd", "--- FAIL: TestAdd (0.00s)"),
            ("PASS src/error.test.js", "FAIL src/add.test.js"),
            ("cc -Werror a.c", "a.c:3:1: error: expected ';'"),
            ("0 errors, 0 failing", "src/a.ts(3,1): error TS2304: Cannot find name"),
            (".E", "ERROR: test_add (tests.Cart)"),
        ] {
            let output =
                format!("{before}\r\n\x1b[31m{failure}\x1b[0m\r\n  why\nok 9 - other\nend\n");
            assert_eq!(first_failure(&output), Some(before.lines().count()), "{failure}");
            let quote = quote(&output).unwrap();
            assert_eq!(
                (&*quote.headline, quote.lines),
                (failure, format!("{failure}\n  why\nend"))
            );
        }
    }

    #[test]
    fn with_no_known_failure_the_last_lines_are_quoted() {
        let quoted = quote(&String::from_iter((1..=20).map(|line| format!("{line}\n\n")))).unwrap();
        assert_eq!((&*quoted.headline, quoted.lines.lines().next()), ("20", Some("9")));
        let traceback = "Traceback (most recent call last):\n  File \"a.py\"\nKeyError: 3\n";
        assert_eq!(quote(traceback).unwrap().headline, "KeyError: 3");
        assert!(quote(" \n").is_none());
    }
}
