//! Reads a worker's report, which is Markdown: what it claims, and the commit message that it proposes.

use cwctl_protocol::{status::Claim, text::printable};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const MESSAGE_BYTES: usize = 4 << 10;

enum Part {
    /// One line of the report's own words, without its markup.
    Line {
        text: String,
        is_heading_or_row: bool,
    },
    Code(String),
    Quotation(String),
}

fn parts(report: &str) -> Vec<Part> {
    let (mut found, mut text, mut quotes) = (Vec::new(), String::new(), 0);
    for event in Parser::new_ext(report, Options::ENABLE_TABLES) {
        match event {
            Event::Text(more) | Event::Code(more) | Event::Html(more) | Event::InlineHtml(more) => {
                text += &more
            }
            Event::End(TagEnd::TableCell) => text.push(' '),
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
            Event::End(TagEnd::BlockQuote(_)) => {
                quotes -= 1;
                found.extend((quotes == 0).then(|| Part::Quotation(std::mem::take(&mut text))));
            }
            Event::Start(Tag::BlockQuote(_)) if quotes > 0 => quotes += 1,
            Event::End(TagEnd::Paragraph) if quotes > 0 => text += "\n\n",
            _ if quotes > 0 => {}
            Event::End(TagEnd::CodeBlock) => found.push(Part::Code(std::mem::take(&mut text))),
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::TableCell)
            | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) => {}
            boundary => {
                let is_heading_or_row = matches!(
                    boundary,
                    Event::End(TagEnd::Heading(_) | TagEnd::TableHead | TagEnd::TableRow)
                );
                let line = |text: &str| Part::Line { text: text.to_owned(), is_heading_or_row };
                found.extend(std::mem::take(&mut text).lines().map(line));
                quotes += i32::from(matches!(boundary, Event::Start(Tag::BlockQuote(_))));
            }
        }
    }
    found
}

/// Some models put the whole report in a code block.
pub fn unfenced(report: &str) -> String {
    match &parts(report)[..] {
        [Part::Code(whole)] => whole.clone(),
        _ => report.to_owned(),
    }
}

/// What follows the last line that begins `Commit message`.
pub fn commit_message(report: &str) -> Option<String> {
    let parts = parts(&unfenced(report));
    let proposal = |(place, part): (usize, &Part)| {
        let Part::Line { text, .. } = part else { return None };
        let (label, rest) = text.split_once(':').unwrap_or((text, ""));
        let mut label = words(label);
        label.retain(|word| {
            !["proposed", "suggested"].contains(&&**word) && word.parse::<u8>().is_err()
        });
        match (label == ["commit", "message"], parts.get(place + 1)) {
            (false, _) => None,
            _ if !rest.trim().is_empty() => as_message(rest),
            (
                _,
                Some(
                    Part::Code(text)
                    | Part::Quotation(text)
                    | Part::Line { text, is_heading_or_row: false },
                ),
            ) => as_message(text),
            _ => None,
        }
    };
    parts.iter().enumerate().rev().find_map(proposal)
}

/// As Git would clean it. None if it is empty.
pub fn as_message(text: &str) -> Option<String> {
    let lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    let message = printable(&lines.join("\n")).into_owned();
    Some(message[..message.floor_char_boundary(MESSAGE_BYTES)].to_owned())
        .filter(|message| !message.is_empty())
}

/// From the result lines outside quotations and code. `blocked` on any of them wins, since a wrong
/// `ready` does the more harm.
pub fn claim(report: &str, task_id: &str) -> Claim {
    let said = labelled_for_task(&unfenced(report), "result", task_id);
    let claims = Vec::from_iter(said.iter().map(|words| read_result(&words.join(" "))));
    [Claim::Blocked, Claim::Ready]
        .into_iter()
        .find(|claim| claims.contains(claim))
        .unwrap_or(Claim::None)
}

/// The words that follow each line's `label`, outside quotations and code.
pub fn labelled(report: &str, label: &str) -> Vec<Vec<String>> {
    labelled_for_task(report, label, "")
}

fn labelled_for_task(report: &str, label: &str, task_id: &str) -> Vec<Vec<String>> {
    let lines = parts(report).into_iter().filter_map(|part| match part {
        Part::Line { text, is_heading_or_row } => {
            Some((is_heading_or_row || text.contains([':', '|', '—']), words(&text)))
        }
        // A line right under a quotation belongs to it by Markdown's rules, though its writer may not know.
        Part::Quotation(text)
            if text
                .trim_end()
                .lines()
                .last()
                .is_some_and(|last| report.lines().any(|line| line == last)) =>
        {
            text.trim_end().lines().last().map(|last| (last.contains(':'), words(last)))
        }
        Part::Code(_) | Part::Quotation(_) => None,
    });
    let mut lines = lines.filter(|(_, words)| !words.is_empty()).peekable();
    let task = words(task_id);
    let mut found = Vec::new();
    while let Some((is_labelled, line)) = lines.next() {
        let Some(label) = line.iter().position(|word| word == label) else { continue };
        let is_preamble = |word: &String| {
            ["task", "id", "and", "final", "overall", "my"].contains(&&**word)
                || task.contains(word)
                || word.contains(|character: char| character.is_ascii_digit())
        };
        if is_labelled && line[..label].iter().all(is_preamble) {
            // Under a heading, the result is on the next line.
            let said = match &line[label + 1..] {
                [] => lines.peek().map_or(&[][..], |(_, next)| next),
                rest => rest,
            };
            let is_answer =
                |word: &String| !is_preamble(word) || (task.is_empty() && word.starts_with('r'));
            found.push(said[said.iter().position(is_answer).unwrap_or(said.len())..].to_vec());
        }
    }
    found
}

fn read_result(said: &str) -> Claim {
    let mut words = said.split(' ');
    match words.next() {
        Some("blocked") => Claim::Blocked,
        Some("ready") if !words.any(|word| word == "blocked") => Claim::Ready,
        _ => Claim::None,
    }
}

fn words(text: &str) -> Vec<String> {
    let words =
        text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(64).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_claims(expected: Claim, reports: &[&str]) {
        for report in reports {
            assert_eq!(claim(report, "parser"), expected, "{report}");
        }
    }

    #[test]
    fn ready_is_read_however_it_is_dressed() {
        assert_claims(
            Claim::Ready,
            &[
                "Task: parser\nResult: ready for review\nChanged: a.rs",
                "**Result:** Ready for review.",
                "1. Task ID and result: T01 — ready for review",
                "- `Result: ready`\r\n",
                "Task parser, result: ✅ READY",
                "## Result\n\nReady for review",
                "```\nResult: ready for review\n```",
                "Result: ready for review\n```\nResult: blocked\n```\ntest result: blocked",
            ],
        );
    }

    #[test]
    fn blocked_wins() {
        assert_claims(
            Claim::Blocked,
            &[
                "Result: blocked",
                "Result: blocked, though the parser is ready",
                "Result: ready for review\nResult: blocked",
                "```\nTraceback:\n    run(x)\n    ~~~~^^^^\n```\nResult: blocked",
                "````\n```\n````\n\n| Result | blocked |\n|---|---|",
                "> It said so.\nResult: blocked",
            ],
        );
    }

    #[test]
    fn a_commit_message_is_read_however_it_is_labelled() {
        let whole = Some("fix(io): Close files\n\n# Why\nThey *leaked*.");
        for (report, expected) in [
            ("Commit message:\n```\nfix(io): Close files\n\n# Why\nThey *leaked*.\n```", whole),
            (
                "5. **Commit message:**\r\n   ~~~text\r\n   fix(io): Close files \r\n\r\n   # Why\r\n   They *leaked*.\r\n   ~~~",
                whole,
            ),
            ("## 5. Proposed commit message\n\n    Close files", Some("Close files")),
            ("- Commit message: `fix: Close files`\n- Next", Some("fix: Close files")),
            (
                "Commit message:\n\n> Close files\n>\n> They leaked.",
                Some("Close files\n\nThey leaked."),
            ),
            ("Commit message:\n```\n\u{1b}[2JClose\n```", Some("\\x1b[2JClose")),
            ("Commit message:\n\n## Notes", None),
            ("I fixed the commit message: it was long.\n```\nCommit message: quoted\n```", None),
        ] {
            assert_eq!(commit_message(report).as_deref(), expected, "{report}");
        }
    }

    #[test]
    fn anything_less_is_no_claim() {
        assert_claims(
            Claim::None,
            &[
                "",
                "All done, ready for review.",
                "Result: not ready",
                "Result: ready for review or blocked",
                "Result: readying the parser",
                "> Result: ready for review",
                "test result: ready",
                "The last attempt said\n```\nResult: ready\n```\nbut it was wrong.",
            ],
        );
    }
}
