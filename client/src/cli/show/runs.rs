//! Many runs, a line each.

use super::run;
use crate::cli::{
    output::{Output, Span},
    table::{self, Fit},
};
use cwctl_protocol::{
    status::{Kind, Status},
    text::command_excerpt,
};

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

fn task(status: &Status) -> String {
    match run::unnamed_command(status) {
        _ if status.kind == Kind::Hold => "(hold)".to_owned(),
        Some(words) => command_excerpt(&words, 40),
        None => status.task_id.clone(),
    }
}
