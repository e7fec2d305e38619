//! A handoff, as text for people.

use super::{field, review, run, spending, styled_field, time};
use crate::cli::{
    output::{BAD, GOOD, NOTABLE, Output, STRONG, Span},
    table::{self, Fit},
};
use cwctl_protocol::handoff::{Execution, Handoff, HandoffState, Step};
use serde_json::json;

pub fn state(handoff: &Handoff) -> Span {
    match handoff.state {
        state @ HandoffState::Complete => Span::styled(state, GOOD),
        state @ (HandoffState::Failed | HandoffState::Stopped) => Span::styled(state, BAD),
        state @ (HandoffState::Preparing | HandoffState::Active) => Span::plain(state),
        state => Span::styled(state, NOTABLE),
    }
}

pub fn terms(handoff: &Handoff) -> String {
    let words = [json!(handoff.location), json!(handoff.context), json!(handoff.execution)];
    words.iter().filter_map(|it| it.as_str()).collect::<Vec<_>>().join(", ")
}

pub fn whole(out: Output, handoff: &Handoff) {
    out.spans(&[
        Span::styled(&handoff.id, STRONG),
        Span::plain("  "),
        state(handoff),
        Span::plain(format!("  {}", terms(handoff))),
    ]);
    let style = if handoff.attention.is_empty() { Default::default() } else { NOTABLE };
    for (place, line) in handoff.reason.iter().flat_map(|reason| reason.lines()).enumerate() {
        styled_field(out, if place == 0 { "because" } else { "" }, Span::styled(line, style));
    }
    if handoff.step != Step::Owned {
        field(out, "step", handoff.step);
    }
    let resolved = handoff.status.as_ref().and_then(|it| it.resolved.as_ref());
    match (resolved, &handoff.requested) {
        (Some(got), _) => field(out, "model", run::model(got)),
        (_, asked) => asked.iter().for_each(|asked| field(out, "asked for", run::model(asked))),
    }
    match &handoff.status {
        Some(status) => {
            let turn =
                handoff.max_turns.map(|most| format!(", turn {} of at most {most}", handoff.turns));
            field(
                out,
                "run",
                format!("{}, {}{}", status.id, run::state(status).text, turn.unwrap_or_default()),
            );
            status.held.iter().for_each(|held| field(out, "held", held));
            run::progress(out, status);
            review::outline(out, status);
        }
        None => handoff.branch.iter().for_each(|branch| field(out, "branch", branch)),
    }
    for file in &handoff.files {
        let note = file.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        field(
            out,
            if file.restored { "restored" } else { "left out" },
            format!("{}{note}", file.path.display()),
        );
    }
    handoff.summary_run.iter().for_each(|run| field(out, "summary", run));
    handoff.verifier_run.iter().for_each(|run| field(out, "verifier", run));
    handoff.reviewer.iter().for_each(|reviewer| super::reviewer::terms(out, reviewer));
    // The budget of a direct handoff with no reviewer is each attempt's own.
    let is_shared = handoff.execution == Execution::Goal || handoff.reviewer.is_some();
    spending(out, &handoff.usage, handoff.budget.filter(|_| is_shared));
    super::reviewer::spending(out, &handoff.review_usage);
    run::warnings(out, &handoff.warnings);
    handoff.status.iter().for_each(|status| run::warnings(out, &status.warnings));
    handoff.next_action.iter().for_each(|next| field(out, "next", next));
}

pub fn list(out: Output, handoffs: &[Handoff]) {
    if handoffs.is_empty() {
        return out.line("No handoffs. `cwctl handoff start CHECKPOINT` makes one.");
    }
    let columns = [
        ("HANDOFF", Fit::Whole),
        ("STATE", Fit::Whole),
        ("RUN", Fit::Whole),
        ("TERMS", Fit::Cut),
        ("COST", Fit::Drop),
        ("CREATED", Fit::Drop),
        ("FOLDER", Fit::Cut),
    ];
    let rows = handoffs.iter().map(|it| {
        let latest = Span::plain(it.run.as_ref().map_or("", |run| run.as_str()));
        [
            Span::plain(&it.id),
            state(it),
            latest,
            Span::plain(terms(it)),
            Span::plain(run::cost(&it.usage)),
            Span::plain(time(it.created_at)),
            Span::plain(it.cwd.display()),
        ]
    });
    table::print(out, columns, rows);
}
