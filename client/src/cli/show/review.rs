//! A run's changes, worktree and verdict, as text for people.

use super::{count, field, next::next_step, reviewer, run, styled_field};
use crate::cli::output::{BAD, GOOD, NOTABLE, Output, Span};
use cwctl_protocol::{
    evidence::{Changes, CheckResult, Diff},
    status::{State, Status},
    text::{command_excerpt, excerpt, some_of},
    worktree::WorktreeState,
};

/// The lines that every status has.
pub fn outline(out: Output, status: &Status) {
    if let Some(changes) = status.changes.as_ref().filter(|it| it.file_count + it.commit_count > 0)
    {
        let paths = changes.files.iter().map(|file| &*file.path).chain(std::iter::repeat(""));
        let names = some_of(paths.take(changes.file_count), 5);
        field(
            out,
            "changed",
            [totals(changes), names].join(if changes.file_count > 0 { ": " } else { "" }),
        );
    }
    if let Some(check) = &status.check {
        let command = command_excerpt(&check.command, 100);
        match check.passed {
            Some(passed) if check.stale => {
                let outcome = if passed { "passed" } else { "failed" };
                styled_field(
                    out,
                    "check",
                    Span::styled(format!("{outcome} before later edits: {command}"), NOTABLE),
                )
            }
            Some(true) => {
                styled_field(out, "check", Span::styled(format!("passed: {command}"), GOOD))
            }
            Some(false) => {
                styled_field(out, "check", Span::styled(format!("failed: {command}"), BAD))
            }
            None if status.state.has_ended() => field(out, "check", format!("not run: {command}")),
            None => {}
        }
        quote(out, check.output.as_deref());
    }
    status.review.iter().for_each(|review| reviewer::review(out, review));
    worktree(out, status);
    status
        .verdict
        .iter()
        .flat_map(|it| &it.note)
        .for_each(|note| field(out, "note", excerpt(note, 300)));
    integrated(out, status);
}

/// Lines of a check's output.
pub fn quote(out: Output, lines: Option<&str>) {
    for line in lines.unwrap_or_default().lines() {
        field(out, "", format!("│ {}", line.replace('\t', "    ")));
    }
}

fn integrated(out: Output, status: &Status) {
    if let Some(done) = &status.integration {
        field(out, "integrated", format!("into {}, at {}", done.branch, done.commit.short()));
    }
}

pub fn worktree(out: Output, status: &Status) {
    let Some(worktree) = &status.worktree else { return };
    match worktree.state {
        WorktreeState::Removed => field(out, "worktree", "removed"),
        WorktreeState::Archived => field(out, "worktree", "archived"),
        state => {
            let missing = if state == WorktreeState::Missing { " (missing)" } else { "" };
            field(out, "worktree", format!("{}{missing}", worktree.path.display()));
            field(
                out,
                "branch",
                format!("{}, from {}", worktree.branch, worktree.base_revision.short()),
            );
        }
    }
    // Where there are changes, they are the reason.
    let is_plain = status.changes.as_ref().is_some_and(|it| it.file_count + it.commit_count > 0);
    worktree.kept_because.iter().filter(|_| !is_plain).for_each(|why| field(out, "kept", why));
}

pub fn totals(changes: &Changes) -> String {
    let commits = (changes.commit_count > 0)
        .then(|| format!(", {}", count(changes.commit_count, "commit", "commits")));
    let Changes { added_lines, deleted_lines, .. } = changes;
    format!(
        "{}, +{added_lines} -{deleted_lines}{}",
        count(changes.file_count, "file", "files"),
        commits.unwrap_or_default()
    )
}

pub fn changes(out: Output, changes: &Changes) {
    field(out, "tree", format!("{} ({})", changes.tree.short(), totals(changes)));
    for commit in &changes.commits {
        field(out, "commit", format!("{} {}", commit.id.short(), commit.subject));
    }
    if changes.commit_count > changes.commits.len() {
        field(out, "", format!("and {} more", changes.commit_count - changes.commits.len()));
    }
    for file in &changes.files {
        let lines = file
            .added_lines
            .zip(file.deleted_lines)
            .map(|(added, deleted)| format!(" (+{added} -{deleted})"));
        field(out, file.change.as_str(), format!("{}{}", file.path, lines.unwrap_or_default()));
    }
    changes.ignored_files.iter().for_each(|path| field(out, "ignored", path));
}

/// For a run that was accepted though it had ended badly.
pub fn earlier_ending(out: Output, status: &Status) {
    let Some(verdict) = status.verdict.as_ref().filter(|it| it.ended_as.ended_badly()) else {
        return;
    };
    let kind = status.failure.as_ref().map(|it| format!(" ({})", it.kind));
    let since = match status.check.as_ref().and_then(CheckResult::passed_since) {
        Some(true) => "its check has passed since",
        Some(false) => "its check still fails",
        None => "no check was run again",
    };
    let ending = format!("{}{}; {since}", verdict.ended_as, kind.unwrap_or_default());
    styled_field(out, "it was", Span::styled(ending, NOTABLE));
}

pub fn verdict(out: Output, status: &Status) {
    run::heading(out, status);
    let verdict = status.verdict.clone().unwrap_or_default();
    if let Some((tree, changes)) = verdict.tree.as_ref().zip(status.changes.as_ref()) {
        field(out, "tree", format!("{} ({})", tree.short(), totals(changes)));
    }
    if verdict.decision == State::Accepted {
        verdict.new_files.iter().for_each(|path| field(out, "new file", path));
        if verdict.new_file_count > verdict.new_files.len() {
            let more = verdict.new_file_count - verdict.new_files.len();
            field(out, "", format!("and {more} more; see cwctl diff {} --stat", status.id));
        }
        earlier_ending(out, status);
        run::warnings(out, &verdict.warnings);
    }
    verdict.note.iter().for_each(|note| field(out, "note", excerpt(note, 300)));
    integrated(out, status);
    next_step(out, status);
}

pub fn integration(out: Output, status: &Status) {
    run::heading(out, status);
    let done = status.integration.clone().unwrap_or_default();
    let (before, after) = (done.before.short(), done.commit.short());
    if before == after {
        field(
            out,
            "integrated",
            format!("{} had all of it already, and stays at {after}", done.branch),
        );
    } else {
        field(
            out,
            "integrated",
            format!("into {}, which moved from {before} to {after}", done.branch),
        );
        done.checkout.iter().for_each(|top| field(out, "updated", top.display()));
    }
    run::warnings(out, &done.warnings);
    next_step(out, status);
}

/// What a reviewer reads above the patch.
pub fn summary(out: Output, diff: &Diff) {
    changes(out, &diff.changes);
    for (number, line) in diff.commit_message.iter().flat_map(|it| it.lines()).enumerate() {
        field(out, if number == 0 { "message" } else { "" }, line);
    }
    diff.review.iter().for_each(|review| reviewer::review(out, review));
}
