//! A reviewing model and what it said, as text for people.

use super::{count, field, run, styled_field};
use crate::cli::output::{BAD, GOOD, NOTABLE, Output, Span};
use cwctl_protocol::{
    reviewer::{Decision, Review, Reviewer, Severity},
    status::Usage,
};

pub fn decision(review: &Review) -> Span {
    let findings = match review.findings.len() {
        0 => String::new(),
        findings => format!(", {}", count(findings, "finding", "findings")),
    };
    match review.decision {
        Decision::Accept => Span::styled(format!("accept{findings}"), GOOD),
        Decision::Changes => Span::styled(format!("changes{findings}"), BAD),
        _ => Span::styled(format!("no verdict{findings}"), NOTABLE),
    }
}

pub fn review(out: Output, review: &Review) {
    let mut said = decision(review);
    said.text += &format!(", by {} in run {}{}", review.model, review.run, review.age());
    styled_field(out, "review", said);
    for finding in &review.findings {
        let style =
            if finding.severity == Severity::Blocking { NOTABLE } else { Default::default() };
        styled_field(out, &format!("  {}", finding.severity), Span::styled(finding, style));
    }
}

pub fn terms(out: Output, reviewer: &Reviewer) {
    let model = reviewer.model.as_deref().unwrap_or("the planner's model");
    let agent = reviewer.agent.as_ref().map(|agent| format!(" on {agent}")).unwrap_or_default();
    let last = reviewer
        .escalate
        .as_ref()
        .map(|model| format!(", the last written by {model}"))
        .unwrap_or_default();
    field(
        out,
        "reviewer",
        format!("{model}{agent}, up to {}{last}", count(reviewer.rounds, "round", "rounds")),
    );
}

pub fn spending(out: Output, usage: &Usage) {
    run::spent(usage).iter().for_each(|spent| field(out, "on reviews", spent));
}
