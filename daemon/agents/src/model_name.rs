//! Tells another spelling of a model's name from the name of another model.

use regex::Regex;
use std::{collections::BTreeSet, sync::LazyLock};

/// What gateways and clouds put around a name: a maker or a region before it, and after it a context
/// size, a revision, or a tag that only chooses a route.
const WRAPPING: &str =
    r"^.*/|\[.*\]$|-v[0-9]+:[0-9]+(:[0-9]+k)?|:(latest|free|nitro|floor|online|exacto)$|-latest";
const CLOUD_PREFIX: &str = r"^([a-z-]+\.)+";
/// Bedrock's revision of a Claude. In other makers' names, `v3` is the model's own version.
const REVISION: &str = r"^(claude-.*)-v[0-9]+$";
const DATE: &str =
    r"[-@_](20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|(?:20[0-9]{2}-[0-9]{2}|[0-9]{2}-20[0-9]{2}|[0-9]{4})$)";

struct Name {
    /// In any order, since gateways write both `sonnet-4.5` and `4.5-sonnet`.
    words: BTreeSet<String>,
    version: Vec<u64>,
    snapshot: Option<String>,
}

impl Name {
    fn parse(model: &str) -> Self {
        static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            [WRAPPING, CLOUD_PREFIX, DATE, REVISION]
                .map(|pattern| Regex::new(pattern).expect("the pattern is fixed"))
        });
        let [wrapping, cloud_prefix, date, revision] = &*PATTERNS;
        let name = model.to_lowercase();
        let name = wrapping.replace_all(&name, "");
        let name = cloud_prefix.replace(&name, "");
        let snapshot = date.captures(&name).map(|found| found[1].replace('-', ""));
        let name = date.replace(&name, "");
        let name = revision.replace(&name, "$1");
        let parts = name
            .split(|character: char| !character.is_alphanumeric())
            .filter(|part| !part.is_empty());
        let (mut words, mut version) = (BTreeSet::new(), Vec::new());
        for part in parts {
            match part.parse() {
                Ok(number) => version.push(number),
                Err(_) => drop(words.insert(part.to_owned())),
            }
        }
        version.pop_if(|last| *last == 0);
        Self { words, version, snapshot }
    }
}

/// Whether a provider that was asked for `asked`, and answers as `served`, means that model.
pub fn is_same(asked: &str, served: &str) -> bool {
    // The id of such a profile names no model, so no answer contradicts it.
    if [":application-inference-profile/", ":provisioned-model/"]
        .iter()
        .any(|mark| asked.contains(mark))
    {
        return true;
    }
    let (asked, served) = (Name::parse(asked), Name::parse(served));
    let is_other_snapshot = match (&asked.snapshot, &served.snapshot) {
        (Some(asked), Some(served)) => !asked.ends_with(served) && !served.ends_with(asked),
        _ => false,
    };
    asked.words == served.words && asked.version == served.version && !is_other_snapshot
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_or_a_gateways_spelling_is_the_same_model() {
        for (asked, served) in [
            ("claude-haiku-4-5", "claude-haiku-4-5-20251001"),
            ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
            ("claude-sonnet-4-6[1m]", "claude-sonnet-4-6"),
            ("anthropic/claude-sonnet-4.5", "anthropic/claude-4.5-sonnet-20250929"),
            ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-opus-4-1-20250805"),
            ("claude-opus-4-1@20250805", "anthropic/claude-opus-4.1"),
            (
                "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1",
                "claude-opus-4-6",
            ),
            ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2", "claude-opus-4-6"),
            ("gpt-5.5", "gpt-5.5-2026-04-23"),
            ("mistral-large-latest", "mistral-large-2512"),
            ("qwen/qwen3-coder:free", "Qwen/Qwen3-Coder"),
            ("gemini-3-pro", "models/gemini-3-pro"),
        ] {
            assert!(is_same(asked, served), "{asked} {served}");
        }
    }

    #[test]
    fn any_other_name_is_not() {
        for (asked, served) in [
            ("claude-opus-4-1", "claude-opus-4-20250514"),
            ("claude-sonnet-4-6", "claude-haiku-4-5"),
            ("claude-sonnet-4-5", "claude-sonnet-5-4"),
            ("claude-3-5-sonnet-20241022", "claude-3-5-sonnet-20240620"),
            ("claude-sonnet-4-6", "glm-4.6"),
            ("gpt-5.5", "gpt-5.5-mini"),
            ("gemini-3-pro", "gemini-3-flash"),
            ("deepseek-v3", "deepseek-v4"),
            ("qwen3:32b", "qwen3:8b"),
            ("team-deployment", "gpt-5.5"),
        ] {
            assert!(!is_same(asked, served), "{asked} {served}");
        }
    }
}
