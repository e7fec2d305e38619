//! Why a provider turned a worker away.

use cwctl_protocol::{
    status::{Failure, FailureClass, FailureKind},
    text::excerpt,
};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use regex::Regex;
use std::sync::LazyLock;

const MESSAGE_CHARACTERS: usize = 1000;

/// The first that matches decides. Providers mention keys and billing in errors of every class, so
/// the narrow phrases come first.
const PHRASES: [(FailureClass, &str); 7] = [
    (
        FailureClass::ContextTooLong,
        r"(prompt|input) is too long|context.(length|window).exceeded|exceeds? the .{0,20}context|maximum context length",
    ),
    // Google words a limit per minute as OpenAI words a lack of credit.
    (FailureClass::RateLimit, r"resource_exhausted"),
    (
        FailureClass::Credit,
        r"insufficient.(quota|credits?|balance|funds)|credit balance|out of credits|exceeded your current quota|spend(ing)? (cap|limit)|billing_(error|hard_limit)",
    ),
    (FailureClass::UsageLimit, r"usage.limit|hit your .{0,30}limit|(daily|weekly|monthly) limit"),
    (FailureClass::RateLimit, r"rate.?limit|too many requests|throttl"),
    (FailureClass::Overload, r"overloaded|at capacity"),
    (
        FailureClass::Login,
        r"unauthorized|unauthenticated|authentication|api.key|oauth|/login|not logged in|token (has )?expired",
    ),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderError {
    pub said: String,
    pub class: Option<FailureClass>,
    pub resets_at: Option<Timestamp>,
}

impl ProviderError {
    /// For an error to which its agent gave no code.
    pub fn from_words(said: String) -> Self {
        static PATTERNS: LazyLock<[(FailureClass, Regex); 7]> =
            LazyLock::new(|| PHRASES.map(|(class, phrases)| (class, pattern(phrases))));
        let by_phrase = PATTERNS.iter().find(|(_, phrases)| phrases.is_match(&said));
        let mut first_words =
            said.split(|character: char| !character.is_ascii_alphanumeric()).take(6);
        let status = first_words.find_map(|word| word.parse().ok().filter(|_| word.len() == 3));
        let class = match (by_phrase.map(|(class, _)| *class), status.and_then(class_of_status)) {
            (None | Some(FailureClass::Login), Some(by_status)) => Some(by_status),
            (by_phrase, _) => by_phrase,
        };
        let resets_at = reset_in(&said).filter(|_| class == Some(FailureClass::UsageLimit));
        Self { said, class, resets_at }
    }

    pub fn classed(said: String, class: Option<FailureClass>) -> Self {
        Self { said, class, resets_at: None }
    }

    /// How long the provider asks to be left alone, if its words say so. No agent passes on a header.
    pub fn retry_after(&self) -> Option<SignedDuration> {
        let delay = pattern(
            r"(?:try again in|retry in|retry.?after|retry.?delay|server requested)\W{1,6}((?:[0-9.]{1,12} ?(?:ms|[hms])[a-z]* ?){1,3})",
        );
        let said = delay.captures(&self.said)?.get(1)?.as_str();
        said.trim().to_lowercase().parse().ok()
    }

    pub fn failure(&self) -> Failure {
        let message = excerpt(&self.said, MESSAGE_CHARACTERS);
        let mut failure = Failure::new(FailureKind::ProviderError, message);
        failure.class = self.class;
        failure.resets_at = self.resets_at;
        failure
    }
}

pub fn class_of_status(http_status: u64) -> Option<FailureClass> {
    match http_status {
        401 | 403 => Some(FailureClass::Login),
        402 => Some(FailureClass::Credit),
        429 => Some(FailureClass::RateLimit),
        503 | 529 => Some(FailureClass::Overload),
        _ => None,
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is fixed")
}

fn reset_in(said: &str) -> Option<Timestamp> {
    let find = |text: &str| Some(pattern(text).captures(said)?[1].to_owned());
    if let Some(seconds) = find(r#"resets_at\W{1,4}([0-9]{10})\b"#) {
        return Timestamp::from_second(seconds.parse().ok()?).ok();
    }
    if let Some(delay) = find(r"try again in ~?((?:[0-9]{1,6} (?:hour|min)[a-z]* ?){1,2})") {
        let delay: SignedDuration = delay.trim().to_lowercase().parse().ok()?;
        return Timestamp::now().checked_add(delay).ok();
    }
    let time = DateTime::strptime("%F at %R", find(r"regain access on (.{19}) UTC")?).ok()?;
    TimeZone::UTC.to_timestamp(time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use FailureClass::*;

    #[test]
    fn words_decide_where_there_is_no_code() {
        for (said, class) in [
            ("429 Rate limit reached for this API key. See /settings/billing", Some(RateLimit)),
            ("429 You exceeded your current quota, please check your plan", Some(Credit)),
            ("429 You exceeded your current quota. RESOURCE_EXHAUSTED", Some(RateLimit)),
            ("402 This API key cannot afford the request", Some(Credit)),
            ("You have hit your ChatGPT usage limit. Try again in ~90 min.", Some(UsageLimit)),
            ("400 prompt is too long: 250000 tokens", Some(ContextTooLong)),
            ("529 Busy", Some(Overload)),
            ("No API key found for openai", Some(Login)),
            ("403 Forbidden", Some(Login)),
            ("400 The request of 401 bytes has no such field", None),
            ("500 Internal error", None),
        ] {
            assert_eq!(ProviderError::from_words(said.to_owned()).class, class, "{said}");
        }
    }

    #[test]
    fn a_rate_limit_may_say_how_long_to_wait() {
        for (said, milliseconds) in [
            ("Rate limit reached. Please try again in 11.054s. Visit the docs", Some(11_054)),
            ("Please try again in 1m30s.", Some(90_000)),
            ("Please try again in 250ms", Some(250)),
            ("Please retry after 60 seconds. To raise the limit", Some(60_000)),
            (r#"{\"retryDelay\": \"31s\"}"#, Some(31_000)),
            ("Server requested 90s retry delay (max: 60s)", Some(90_000)),
            ("Please try again in a moment", None),
        ] {
            let delay = ProviderError::from_words(said.to_owned()).retry_after();
            assert_eq!(delay, milliseconds.map(SignedDuration::from_millis), "{said}");
        }
    }

    #[test]
    fn a_usage_limit_may_say_when_it_ends() {
        for said in [
            r#"429 {"type":"usage_limit_reached","resets_at":1798761600}"#,
            "You have reached your API usage limits. You will regain access on 2027-01-01 at 00:00 UTC.",
        ] {
            let resets_at = ProviderError::from_words(said.to_owned()).resets_at;
            assert_eq!(resets_at, "2027-01-01T00:00:00Z".parse().ok(), "{said}");
        }
        for (delay, minutes) in [("~5 min.", 5), ("3 hours.", 180), ("1 hour 30 minutes", 90)] {
            let (before, said) =
                (Timestamp::now(), format!("You have hit your usage limit. Try again in {delay}"));
            let resets_at = ProviderError::from_words(said).resets_at.unwrap();
            assert_eq!(before.duration_until(resets_at).as_mins(), minutes);
        }
    }
}
