//! Who a task says is to do it, and whether it says that it leaves a test failing.

use super::title::pattern;
use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Staffing {
    /// How many attempts compete.
    pub attempts: Option<usize>,
    /// The models that take them in turn.
    pub models: Vec<String>,
    pub agent: Option<String>,
}

/// As `gpt-6`, `sonnet` or `openai/gpt-6`, and not as `User` or `app/models/user.rb`.
fn is_model(word: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z][\w.:@/\[\]-]*$"));
    static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\d/:]|^(opus|sonnet|haiku)$"));
    static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.[a-z]+(:\d+)?$|/$"));
    NAME.is_match(word) && MARK.is_match(word) && !FILE.is_match(word)
}

impl Staffing {
    /// A number, or models with commas between them.
    pub(super) fn read_attempts(&mut self, value: &str) {
        let models =
            Vec::from_iter(value.split(',').map(|model| model.trim_matches([' ', '`']).to_owned()));
        if let Ok(number) = value.parse() {
            self.attempts = Some(number);
        } else if models.iter().all(|model| is_model(model)) {
            self.attempts = Some(models.len());
            self.models = models;
        }
    }

    pub(super) fn read_agent(&mut self, value: &str) {
        let name = value.to_lowercase().replace("claude code", "claude");
        if cwctl_agents::named(&name).is_ok() {
            self.agent = Some(name);
        }
    }

    pub(super) fn read_model(&mut self, value: &str) {
        if is_model(value) && self.models.is_empty() {
            self.models.push(value.to_owned());
        }
    }
}

/// A step such as "run it, and see it fail" says no such thing: that task goes on to make it pass.
pub fn is_test_first(title: &str, details: &str) -> bool {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^\W*(write|add|create)\b( \S+){0,2} (failing|red)( \S+){0,2} (tests?|specs?)\b|\btests?\b.*\b(must|should|will) fail\W*$|[(\[]red[)\]]|\btests?\b.*\bred (first|phase)\b|^\W*red\W*:",
        )
    });
    static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)\b(meant|supposed) to (fail|leave)\b.{0,40}\b(until|for now|failing)\b|\b(fails?|failing|red) until\b|\bleaves? (it|them|the tests?|the check) (failing|red)\b",
        )
    });
    static ALSO_FIXES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\b(and|then) (make|get|fix|implement|mend)\b"));
    (TITLE.is_match(title) || ANYWHERE.is_match(title) || ANYWHERE.is_match(details))
        && !ALSO_FIXES.is_match(title)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_first_task_is_known_by_its_words() {
        for title in [
            "Write a failing test for sums",
            "Add failing contract tests",
            "Tests for login (must fail)",
            "RED: the parser's tests",
            "Add tests for the cart (TDD, red first)",
        ] {
            assert!(is_test_first(title, ""), "{title}");
        }
        assert!(is_test_first("Test sums", "It fails until T02."));
        for title in [
            "Fix the failing test",
            "Make the failing test pass",
            "Write a failing test and make it pass",
            "Test that a bad login should fail with 401",
            "Add a red button",
        ] {
            assert!(
                !is_test_first(
                    title,
                    "Write the failing test. Run it: expected FAIL. Implement it."
                ),
                "{title}"
            );
        }
    }

    #[test]
    fn a_data_model_is_no_model() {
        assert!(["gpt-6.2-sol", "mock/writer", "codex:gpt-6", "sonnet"].into_iter().all(is_model));
        assert!(
            !["User", "user", "app/models/user.rb", "src/models/", "a b1"]
                .into_iter()
                .any(is_model)
        );
    }
}
