//! Many runs, a line each.

use super::run;
use crate::cli::{
    output::{Output, Span},
    table::{self, Fit},
};
use cwctl_protocol::status::{Kind, Status};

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
            Span::plain(if status.kind == Kind::Hold { "(hold)" } else { &status.task_id }),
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
