//! Reads what a report says of itself.

use cwctl_protocol::status::Claim;

/// From the result lines outside quotations and code. `blocked` on any of them wins, since a wrong
/// `ready` does the more harm.
pub fn of(report: &str, task_id: &str) -> Claim {
    let unfenced = report.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let report = unfenced.filter(|inner| !inner.contains("```")).unwrap_or(report);
    let mut is_fenced = false;
    let mut lines = (report.lines().map(str::trim))
        .filter(|line| {
            is_fenced ^= line.starts_with("```") || line.starts_with("~~~");
            !is_fenced && !line.starts_with('>')
        })
        .map(|line| (line.contains([':', '#', '|', '—']), words(line)))
        .filter(|(_, words)| !words.is_empty())
        .peekable();
    let task = words(task_id);
    let mut claims = Vec::new();
    while let Some((is_labelled, line)) = lines.next() {
        let Some(label) = line.iter().position(|word| word == "result") else { continue };
        let is_preamble = |word: &String| {
            ["task", "id", "and", "final"].contains(&&**word)
                || task.contains(word)
                || word.contains(|it: char| it.is_ascii_digit())
        };
        if is_labelled && line[..label].iter().all(is_preamble) {
            // Under a heading, the result is on the next line.
            let said = match &line[label + 1..] {
                [] => lines.peek().map_or(&[][..], |(_, next)| next),
                rest => rest,
            };
            let start = said.iter().position(|word| !is_preamble(word)).unwrap_or(said.len());
            claims.push(read_result(&said[start..].join(" ")));
        }
    }
    [Claim::Blocked, Claim::Ready].into_iter().find(|it| claims.contains(it)).unwrap_or(Claim::None)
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
    let words = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(64).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_claims(claim: Claim, reports: &[&str]) {
        for report in reports {
            assert_eq!(of(report, "parser"), claim, "{report}");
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
            ],
        );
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
