//! Many runs, a line each.

use super::run;
use crate::cli::{
    output::{Output, Span},
    table::{self, Fit},
};
use cwctl_protocol::{
    status::{Kind, Status},
    text::excerpt,
};
use std::path::Path;

pub fn table<'a>(out: Output, runs: impl IntoIterator<Item = &'a Status>) {
    let columns = [
        ("RUN", Fit::Whole),
        ("TASK", Fit::Cut),
        ("STATE", Fit::Whole),
        ("RESULT", Fit::Cut),
        ("TIME", Fit::Drop),
        ("COST", Fit::Drop),
        ("MODEL", Fit::Drop),
    ];
    let rows = runs.into_iter().map(|status| {
        [
            Span::plain(&status.id),
            Span::plain(task(status)),
            run::state(status),
            run::result(status),
            Span::plain(run::elapsed(status).unwrap_or_default()),
            Span::plain(run::cost(&status.usage)),
            Span::plain(
                status.requested.as_ref().map(|it| it.qualified_model()).unwrap_or_default(),
            ),
        ]
    });
    table::print(out, columns, rows);
}

/// A command is named after its first word unless it was given a name, and `sh` or `cd` says little.
fn task(status: &Status) -> String {
    let gave_name = |text: &str| {
        text.split_whitespace()
            .next()
            .is_some_and(|word| Path::new(word).ends_with(&status.task_id))
    };
    let words = match status.command.as_deref() {
        _ if status.kind == Kind::Hold => return "(hold)".to_owned(),
        Some([program, arguments @ ..]) if gave_name(program) => {
            format!(
                "{} {}",
                program.rsplit('/').next().unwrap_or(program),
                super::command(arguments)
            )
        }
        Some([shell, _, script]) if shell == "/bin/sh" && gave_name(script) => script.clone(),
        _ => return status.task_id.clone(),
    };
    excerpt(&words, 40)
}
