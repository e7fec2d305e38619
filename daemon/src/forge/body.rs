//! The body of a pull request. Anyone may read it, so it has titles, verdicts and passed checks, and
//! nothing of any conversation, report or log.

use crate::views::{
    View,
    plans::last_review,
    report::{check_of, row, verdict_of},
};
use cwctl_core::job::{Job, Landing};
use cwctl_protocol::{
    reviewer::Decision,
    text::{count, markdown},
};
use regex::Regex;
use std::sync::LazyLock;

/// GitHub takes 65,536 characters.
const TABLE_BYTES: usize = 48 << 10;
const LISTED_CHECKS: usize = 20;

/// Blocks.
pub(super) fn body(view: &View, job: &Job, finish: &Landing) -> String {
    let mut text = "Coding agents carried out these tasks under cwctl.\n\n| Task | Title | Check | Verdict |\n|---|---|---|---|\n".to_owned();
    let (mut unlisted, mut checks) = (0, Vec::from_iter(&job.options.check));
    for task in job.tasks.iter().filter(|task| !task.is_ticked) {
        let is_landed = finish.parts.contains(&task.part);
        let run =
            task.attempt(job).filter(|_| is_landed).and_then(|attempt| view.run(&attempt.run).ok());
        let (check, verdict) = match run {
            Some(run) => (check_of(job, task, &run.status), verdict_of(&run.status)),
            None if is_landed => (String::new(), "accepted".to_owned()),
            None => (String::new(), "not done".to_owned()),
        };
        checks.extend(
            task.check
                .as_ref()
                .filter(|check| is_landed && task.cause.is_none() && !checks.contains(check)),
        );
        match text.len() {
            ..TABLE_BYTES => text += &row(&[task.id.clone(), task.title.clone(), check, verdict]),
            _ => unlisted += 1,
        }
    }
    if unlisted > 0 {
        text +=
            &format!("\nThe table leaves out {}.\n", count(unlisted, "more task", "more tasks"));
    }
    if let Some(review) = last_review(view, job) {
        let said =
            if review.decision == Decision::Accept { "accepted it" } else { "did not accept it" };
        text += &format!(
            "\nThe model {} reviewed the whole branch, and {said}{}.\n",
            markdown(&review.model),
            markdown(&review.age())
        );
    }
    let Some(ran) = &finish.check else { return text + "\nNo check ran on the whole branch.\n" };
    // A finish that was given a check has run that one alone.
    if job.the_board().final_check.is_some() || checks.len() < 2 {
        checks = vec![ran];
    }
    text += &format!("\nThese checks passed on {}:\n\n", finish.landing.commit.short());
    text.extend(
        checks
            .iter()
            .take(LISTED_CHECKS)
            .map(|check| format!("- {}\n", markdown(&without_values(check)))),
    );
    text
}

/// A check may set a key as a variable, pass one as an option, or hold one in an address.
fn without_values(check: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(\b[A-Za-z_]\w*=|(?i:-(?:token|key|password|secret) +|bearer +)|://)("[^"]*"|'[^']*'|[^\s"']+)"#;
        Regex::new(pattern).expect("the pattern is fixed")
    });
    cwctl_protocol::text::excerpt(&VALUE.replace_all(check, "$1…"), 300)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_check_is_named_without_the_keys_in_it() {
        let check = "KEY='a b' npm test --api-key k1 && psql postgres://me:k2@db/app";
        assert_eq!(super::without_values(check), "KEY=… npm test --api-key … && psql postgres://…");
    }
}
