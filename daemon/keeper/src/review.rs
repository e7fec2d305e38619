//! Reads a reviewer's reply, which is Markdown: its verdict, its findings and its choice.

use crate::report::{labelled, unfenced};
use cwctl_protocol::{
    RunId, build,
    reviewer::{Decision, Finding, Review, Severity},
    text::excerpt,
};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use std::sync::LazyLock;

/// A status is in the journal at each transition. The reviewer's report has all that it wrote.
const MOST_FINDINGS: usize = 50;
const FINDING_CHARACTERS: usize = 1500;

const BLOCKING: &str = "blocking|blocker|blockers|critical|major|high|important|must[ -]fix|p0|p1";
const MINOR: &str = "non-?blocking|minor|low|nits?|nitpicks?|suggestions?|optional|p3";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// A severity where a label stands: first, in brackets, or after the word itself.
static SEVERITY: LazyLock<Regex> = LazyLock::new(|| {
    let word = format!("(?:({MINOR})|{BLOCKING})");
    pattern(&format!(
        r"(?i)^[\W&&[^\[(]]*{word}\b[*_]*(?:\s*[:|,—–]|\s+-\s|\s*$)|[\[(]\s*{word}\s*[\])]|severity\W+{word}\b"
    ))
});
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)\b(?:({MINOR})|{BLOCKING})\b")));
/// A heading over what is no finding.
static OTHER_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(strengths?|good|checked|verified|verification|evidence|ran|run|resolved|mended|fixed|summary)\b",
    )
});
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"`?([\w.@+\[\]/-]*[A-Za-z][\w\]-]*)`?(?::L?|#L|,? lines? | \(lines? )(\d+)(?:[-–:]\d+)?\)?`?",
    )
});
static NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^\W*(none|n/a|nothing|no \w+( \w+)?|resolved|fixed|mended)?\W*$")
});

pub fn read(report: &str) -> Review {
    let report = unfenced(report);
    let said = labelled(&report, "verdict");
    let has = |wanted| said.iter().any(|words| decision_of(words) == wanted);
    let mut decision = [Decision::Changes, Decision::Accept]
        .into_iter()
        .find(|decision| has(*decision))
        .unwrap_or(Decision::None);
    let (mut findings, prose) = findings_and_prose(&report, decision);
    // A refusal always shows its reason.
    if decision == Decision::Changes && !findings.iter().any(is_blocking) && !prose.is_empty() {
        let text = excerpt(&prose, FINDING_CHARACTERS);
        findings.push(build!(Finding { severity: Severity::Blocking, text }));
    }
    findings.sort_by_key(|finding| finding.severity != Severity::Blocking);
    findings.truncate(MOST_FINDINGS);
    // A wrong acceptance does the more harm.
    if decision == Decision::Accept && findings.iter().any(is_blocking) {
        decision = Decision::Changes;
    }
    let choice = labelled(&report, "choice")
        .into_iter()
        .rev()
        .find_map(|words| words.windows(2).find_map(|pair| RunId::parse(&pair.join("-"))));
    build!(Review { decision, findings, choice })
}

/// What a writer is given of a refusal: all but the minor findings, or the whole reply if it lists no other.
pub fn to_fix(report: &str, decision: Decision) -> String {
    let (findings, prose) = findings_and_prose(&unfenced(report), decision);
    let blocking = findings.iter().filter(|finding| is_blocking(finding));
    match String::from_iter(blocking.map(|finding| format!("- {finding}\n"))) {
        listed if listed.is_empty() => report.to_owned(),
        listed if prose.is_empty() => listed,
        listed => format!("{listed}\nThe review also says:\n{prose}"),
    }
}

fn is_blocking(finding: &Finding) -> bool {
    finding.severity == Severity::Blocking
}

fn decision_of(words: &[String]) -> Decision {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let is_hedged = |rest: &[&str]| {
        ["or", "if", "once", "after", "unless", "not", "changes"]
            .iter()
            .any(|word| rest.contains(word))
    };
    match words[..] {
        ["changes" | "change" | "reject" | "rejected", ..]
        | ["request" | "needs", "changes", ..] => Decision::Changes,
        ["accept" | "accepted" | "approve" | "approved", "no", "changes", ..] => Decision::Accept,
        ["accept" | "accepted" | "approve" | "approved", ref rest @ ..] if !is_hedged(rest) => {
            Decision::Accept
        }
        _ => Decision::None,
    }
}

enum Block {
    Heading(String),
    /// An item of a list, or a row of a table.
    Item(String),
    Line(String),
}

fn blocks(report: &str) -> Vec<Block> {
    let (mut found, mut depth) = (Vec::new(), 0);
    for (event, range) in Parser::new_ext(report, Options::ENABLE_TABLES).into_offset_iter() {
        let source = report[range].trim();
        match event {
            Event::Start(Tag::Item) if depth == 0 => {
                let mut item =
                    source.split_once(char::is_whitespace).map_or("", |(_, rest)| rest).to_owned();
                // A line right under a list belongs to it by Markdown's rules, though its writer may not know.
                let lazy = item.match_indices('\n').find(|(at, _)| is_verdict(&item[at + 1..]));
                item.truncate(lazy.map_or(item.len(), |(at, _)| at));
                found.push(Block::Item(item));
                depth += 1;
            }
            Event::Start(Tag::Item | Tag::BlockQuote(_)) => depth += 1,
            Event::End(TagEnd::Item | TagEnd::BlockQuote(_)) => depth -= 1,
            _ if depth > 0 => {}
            Event::Start(Tag::Heading { .. }) => found.push(Block::Heading(source.to_owned())),
            Event::Start(Tag::TableRow) => {
                found.push(Block::Item(source.trim_matches('|').to_owned()))
            }
            Event::Start(Tag::Paragraph) => found.extend(source.lines().map(|line| {
                let is_lead_in = line.trim_end_matches(['*', '_', ' ']).ends_with(':');
                if is_lead_in {
                    Block::Heading(line.to_owned())
                } else {
                    Block::Line(line.to_owned())
                }
            })),
            _ => {}
        }
    }
    found
}

fn is_verdict(text: &str) -> bool {
    let start = text.trim_start_matches(|character: char| !character.is_alphabetic());
    let first =
        start.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
    ["verdict", "result", "choice"].iter().any(|label| first.eq_ignore_ascii_case(label))
}

fn severity_in(found: regex::Captures) -> Severity {
    if found.iter().skip(1).any(|minor| minor.is_some()) {
        Severity::Minor
    } else {
        Severity::Blocking
    }
}

/// The prose is each line that is no finding and no verdict.
fn findings_and_prose(report: &str, decision: Decision) -> (Vec<Finding>, String) {
    let (mut prose, mut is_under_verdict) = (String::new(), false);
    let (mut found, mut of_heading, mut is_aside) = (Vec::new(), None, false);
    for block in blocks(report) {
        let (text, is_item) = match block {
            Block::Heading(text) if !PLACE.is_match(&text) => {
                is_under_verdict = is_verdict(&text);
                of_heading = HEADING.captures(&text).map(severity_in);
                is_aside = OTHER_HEADING.is_match(&text)
                    && (of_heading.is_none() || decision == Decision::Accept);
                continue;
            }
            Block::Item(text) => (text, true),
            Block::Heading(text) | Block::Line(text) => (text, false),
        };
        let (mut finding, own) = finding_in(&text);
        let usual = if decision == Decision::Accept { Severity::Minor } else { Severity::Blocking };
        finding.severity = own.or(of_heading).unwrap_or(usual);
        let is_finding = match (is_aside, is_item) {
            (true, _) => own.is_some() && decision != Decision::Accept,
            (false, true) => {
                own.or(of_heading).is_some()
                    || finding.file.is_some()
                    || decision != Decision::Accept
            }
            (false, false) => {
                own.is_some() || (finding.file.is_some() && decision == Decision::Changes)
            }
        };
        let is_verdicts_word = std::mem::take(&mut is_under_verdict) && !is_finding;
        if is_verdicts_word || is_verdict(&text) || NOTHING.is_match(&finding.text) {
            continue;
        }
        if is_finding {
            found.push(finding);
        } else if !is_item {
            prose += &format!("{text}\n");
        }
    }
    (found, prose)
}

/// Also returns the severity that it names.
fn finding_in(text: &str) -> (Finding, Option<Severity>) {
    let is_filler = |character: char| character.is_whitespace() || "*_#:|,—–-".contains(character);
    let (mut finding, mut severity, mut rest) = (Finding::default(), None, text.to_owned());
    // The two labels come in either order.
    for _ in 0..2 {
        if let Some(found) = SEVERITY.captures(&rest).filter(|_| severity.is_none()) {
            let range = found.get_match().range();
            severity = Some(severity_in(found));
            rest.replace_range(range, "");
        }
        rest = rest.trim_matches(is_filler).to_owned();
        let is_path = |found: &regex::Captures| {
            found[1].contains(['.', '/']) || found.get_match().start() == 0
        };
        if let Some(found) =
            PLACE.captures_iter(&rest).find(is_path).filter(|_| finding.file.is_none())
        {
            finding.file = Some(excerpt(&found[1], 300));
            finding.line = found[2].parse().ok();
            if found.get_match().start() == 0 {
                rest = rest[found.get_match().end()..].trim_matches(is_filler).to_owned();
            }
        }
    }
    finding.text = excerpt(&rest, FINDING_CHARACTERS);
    (finding, severity)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(report: &str) -> String {
        let review = read(report);
        let findings =
            review.findings.iter().map(|finding| format!("; {} {finding}", finding.severity));
        format!("{}{}", review.decision, String::from_iter(findings))
    }

    #[test]
    fn a_verdict_is_read_however_it_is_dressed() {
        for (expected, reports) in [
            (
                "accept",
                &[
                    "Verdict: accept",
                    "**Verdict:** Accept.\r\n",
                    "## Verdict\n\n✅ ACCEPT",
                    "```\nVerdict: accept\n```",
                    "Final verdict — approved",
                    "Verdict: accept (no changes needed)",
                ][..],
            ),
            (
                "changes",
                &[
                    "Verdict: changes",
                    "`Verdict: changes requested`",
                    "Verdict: accept\n\nVerdict: changes",
                ],
            ),
            (
                "none",
                &[
                    "",
                    "Looks good to me.",
                    "> Verdict: accept",
                    "It said\n```\nVerdict: accept\n```\nand I do not.",
                    "Verdict: accept or changes",
                    "Verdict: accept once the tests pass",
                    "Verdict: acceptable?",
                    "I cannot give a verdict: accept it yourself",
                ],
            ),
        ] {
            for report in reports {
                assert_eq!(outline(report), expected, "{report}");
            }
        }
    }

    #[test]
    fn findings_have_a_file_a_line_and_a_severity() {
        let both = "changes; blocking src/a.rs:12: It leaks; minor b.rs:3: A typo";
        for report in [
            "- [minor] b.rs:3: A typo\n- [blocking] src/a.rs:12: It leaks\nVerdict: changes",
            "1. **Critical** — `src/a.rs:12-14`: It leaks\n2. Nit: b.rs line 3, A typo\n\nVerdict: changes",
            "Verdict: changes\nsrc/a.rs:12 blocking: It leaks\nb.rs:3 (minor) A typo",
            "## Strengths\n- It is short\n## Findings\n- src/a.rs:12: It leaks\n### Non-blocking\n- b.rs:3 A typo\n\nVerdict: changes",
            "| Where | Severity | What |\n|-|-|-|\n| src/a.rs:12 | major | It leaks |\n| b.rs:3 | low | A typo |\n\nVerdict: changes",
            "- [blocking] src/a.rs:12: It leaks\n- [minor] b.rs:3: A typo\n\nVerdict: accept",
        ] {
            assert_eq!(outline(report), both, "{report}");
        }
    }

    #[test]
    fn only_what_is_wrong_is_a_finding() {
        for (report, expected) in [
            (
                "- Low limits are ignored\n\nVerdict: changes",
                "changes; blocking Low limits are ignored",
            ),
            ("Blocking findings:\n- None.\n\nMinor: none\n\nVerdict: accept", "accept"),
            (
                "- The tests pass\n- a.rs:1: A typo\n\nVerdict: accept",
                "accept; minor a.rs:1: A typo",
            ),
            ("Mended since:\n- [blocking] a.rs:1: It leaks\n\nVerdict: accept", "accept"),
            (
                "The cart crashes.\n\n- [minor] a.rs:1: A typo\n\nVerdict: changes",
                "changes; blocking The cart crashes.; minor a.rs:1: A typo",
            ),
            ("## Verdict\n\nChanges", "changes"),
            ("CRITICAL: do not merge", "none; blocking do not merge"),
        ] {
            assert_eq!(outline(report), expected, "{report}");
        }
    }

    #[test]
    fn a_writer_gets_the_prose_and_no_minor_finding() {
        let report = "- [blocking] a.rs:1: It leaks\n- [minor] A typo\n\nThe migration is missing too.\n\nVerdict: changes";
        assert_eq!(
            to_fix(report, Decision::Changes),
            "- a.rs:1: It leaks\n\nThe review also says:\nThe migration is missing too.\n"
        );
    }

    #[test]
    fn a_choice_names_a_run() {
        assert_eq!(read("**Choice:** run `r12-kfz`").choice, RunId::parse("r12-kfz"));
        assert_eq!(read("Choice: the second").choice, None);
    }
}
