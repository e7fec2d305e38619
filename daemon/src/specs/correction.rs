//! What a retry's worker is told of the last attempt. Each part has its own bound.

use crate::views::View;
use cwctl_keeper::{assignment::quoted, folder::RunDir};
use cwctl_protocol::{
    evidence::Changes,
    run::Stream,
    status::{FailureKind, Status, Warning, WarningKind},
    text::{count, printable_line},
};
use cwctl_system::capped_log;
use std::path::Path;

/// The warnings that a worker can do something about.
const ABOUT_WORK: [WarningKind; 12] = [
    WarningKind::TestChanged,
    WarningKind::NoChanges,
    WarningKind::OutsideOwnedFiles,
    WarningKind::ConflictUnresolved,
    WarningKind::CheckChanged,
    WarningKind::HooksChanged,
    WarningKind::TestDeleted,
    WarningKind::NewIgnoredFiles,
    WarningKind::IgnoredLeftOut,
    WarningKind::NoLongerIgnored,
    WarningKind::NotInDiff,
    WarningKind::WorkSetAside,
];
const LISTED_FILES: usize = 50;
const CHECK_BYTES: u64 = 8 << 10;
const REPORT_BYTES: u64 = 4 << 10;

/// Blocks.
pub fn write(view: &View, last: &Status, changes: Option<&Changes>) -> String {
    let verdict = last.verdict.as_ref();
    let state = verdict.map_or(last.state, |verdict| verdict.ended_as);
    let decision =
        verdict.map(|verdict| format!(", and was {}", verdict.decision)).unwrap_or_default();
    let mut text = format!("The last attempt, {}, ended as {state}{decision}.\n", last.id);
    let (run_dir, check) =
        (RunDir(&last.run_dir), last.check.as_ref().filter(|check| check.passed.is_some()));
    let is_refused_by_hook = check.is_none()
        && last.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Check);
    let tail = |path: &Path, bytes| capped_log::tail(path, bytes).unwrap_or_default();
    let is_about_work = |warning: &&Warning| ABOUT_WORK.contains(&warning.kind);
    let parts = [
        (
            "Why it failed",
            last.failure.as_ref().map(|failure| format!("{}: {}", failure.kind, failure.message)),
        ),
        (
            "Warnings",
            Some(
                last.warnings
                    .iter()
                    .filter(is_about_work)
                    .map(|warning| format!("{}\n", warning.message))
                    .collect(),
            ),
        ),
        ("The changes so far, which are still in the working directory", changes.map(summary)),
        (
            if check.is_some_and(|check| check.passed == Some(true)) {
                "The check, which passed"
            } else {
                "The check, which failed"
            },
            check.map(|_| check_output(view, last)),
        ),
        (
            "What the repository's Git hooks said",
            is_refused_by_hook.then(|| tail(&run_dir.log(Stream::Check), CHECK_BYTES)),
        ),
        ("The commit message so far", last.commit_message.clone().filter(|_| is_refused_by_hook)),
        ("Its report", Some(tail(&run_dir.report(), REPORT_BYTES))),
    ];
    for (heading, body) in parts {
        if let Some(body) = body.filter(|body| !body.trim().is_empty()) {
            text += &format!("\n{heading}:\n{}", quoted(&body));
        }
    }
    text
}

/// The run's check, and the end of what that last printed.
pub fn check_output(view: &View, status: &Status) -> String {
    let Some(check) = &status.check else { return String::new() };
    let repeat = check.run.as_ref().and_then(|run| view.run(run).ok());
    let checked = repeat.as_ref().map_or(status, |repeat| &repeat.status);
    let log = RunDir(&checked.run_dir).log(Stream::Check);
    let end = capped_log::tail(&log, CHECK_BYTES).unwrap_or_default();
    // The first failure may be long before the end.
    let quoted = checked.failure.as_ref().and_then(|failure| failure.output.as_ref());
    let is_cut = log.metadata().is_ok_and(|log| log.len() > CHECK_BYTES);
    let first = quoted.filter(|_| is_cut).map(|lines| format!("{lines}\n[and at its end:]\n"));
    format!("$ {}\n{}{end}", check.command, first.unwrap_or_default())
}

pub fn summary(changes: &Changes) -> String {
    let (files, commits) = (
        count(changes.file_count, "file", "files"),
        count(changes.commit_count, "commit", "commits"),
    );
    let mut text =
        format!("{files}, {commits}, +{} -{}\n", changes.added_lines, changes.deleted_lines);
    for file in changes.files.iter().take(LISTED_FILES) {
        let lines = file
            .added_lines
            .zip(file.deleted_lines)
            .map(|(added, deleted)| format!(" +{added} -{deleted}"));
        text += &format!(
            "{} {}{}\n",
            file.change,
            printable_line(&file.path),
            lines.unwrap_or_default()
        );
    }
    if changes.file_count > LISTED_FILES {
        text += &format!("and {} more\n", changes.file_count - LISTED_FILES);
    }
    text
}
