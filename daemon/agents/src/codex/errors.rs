//! Classes a provider's error by the code that Codex gives it.

use crate::{ProviderError, ReplyEnd, json::Field, provider_error::class_of_status};
use cwctl_protocol::status::FailureClass;
use jiff::{
    Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// None if the turn has no `error`.
pub fn end(error: Field) -> Option<ReplyEnd> {
    use FailureClass::*;
    let said = error.json().map(|json| error.get("message").string().unwrap_or(json.to_owned()))?;
    if said.contains("reason: max_output_tokens") {
        return Some(ReplyEnd::OutputLimit);
    }
    let code: Value = error.get("codexErrorInfo").parse().unwrap_or_default();
    let details = code.as_object().and_then(|code| code.values().next());
    let http_status = details.and_then(|details| details["httpStatusCode"].as_u64());
    let class = match code.as_str().unwrap_or_default() {
        // Codex has one code for a subscription's limit and for a lack of credit.
        "usageLimitExceeded" if is_about_money(&said) => Some(Credit),
        "usageLimitExceeded" => Some(UsageLimit),
        code if code.ends_with("SpendLimitExceeded") => Some(Credit),
        "rateLimitExceeded" => Some(RateLimit),
        "serverOverloaded" | "flexUnavailable" => Some(Overload),
        "unauthorized" => Some(Login),
        "contextWindowExceeded" => Some(ContextTooLong),
        "" | "other" | "badRequest" => match http_status.and_then(class_of_status) {
            None => return Some(ReplyEnd::Error(ProviderError::from_words(said))),
            class => class,
        },
        _ => None,
    };
    Some(ReplyEnd::Error(ProviderError::classed(said, class)))
}

fn is_about_money(said: &str) -> bool {
    ["Quota exceeded", "out of credits", "spend cap"].iter().any(|words| said.contains(words))
}

/// From `account/rateLimits/updated`: when the last of the limits that are used up ends.
pub fn reset_of_limits(limits: Field) -> Option<Timestamp> {
    let windows = ["primary", "secondary"].map(|name| limits.get(name));
    let used_up = windows.iter().filter(|window| window.get("usedPercent").parse() >= Some(100.0));
    Timestamp::from_second(used_up.filter_map(|window| window.get("resetsAt").parse()).max()?).ok()
}

/// Codex words the time in the worker's `zone`, and gives the date unless it is today's.
pub fn reset_in_words(said: &str, zone: &TimeZone) -> Option<Timestamp> {
    static WHEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"ry again at (?:(\w+ [0-9]+)\w\w, ([0-9]{4}) )?([0-9:]+ [AP]M)")
            .expect("the pattern is fixed")
    });
    let found = WHEN.captures(said)?;
    let time = match found.get(1) {
        Some(day) => {
            let text = format!("{} {} {}", day.as_str(), &found[2], &found[3]);
            DateTime::strptime("%b %d %Y %I:%M %p", text).ok()?
        }
        None => {
            let today = zone.to_datetime(Timestamp::now()).date();
            today.to_datetime(Time::strptime("%I:%M %p", &found[3]).ok()?)
        }
    };
    zone.to_timestamp(time).ok()
}
