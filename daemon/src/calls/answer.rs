//! `run.answer`. A worker that waits gets its answer as a message, and so exactly once. One that has
//! ended gets it in a new attempt, which goes on in its conversation.

use super::{
    recover::recover,
    send::{PREVIEW_CHARACTERS, post, require_within_limit, stored_message},
};
use crate::{
    admission::submit,
    daemon::Daemon,
    effects::executor::require_no_survivor,
    specs::{
        remarks,
        retry::{draft_retry, saved_session},
    },
    views::{
        View,
        runs::{ending_of, find_run, status_after_launch},
    },
};
use cwctl_agents::Response;
use cwctl_core::{
    environment::Submitter,
    job::Control,
    run::{Run, RunCommand, answerable},
};
use cwctl_keeper::mailbox::{StoredAnswer, StoredMessage};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    question::{Answer, Question, QuestionKind},
    recover::Recover,
    review::Retry,
    status::{Phase, Status},
    text::excerpt,
};
use std::sync::Arc;

pub async fn answer(
    daemon: &Arc<Daemon>,
    mut call: Answer,
    submitter: Submitter,
) -> Result<Status> {
    let id = find_run(&daemon.reader, call.run.clone()).await?.id().clone();
    // The run may end, or be recovered, on the way.
    loop {
        let run = daemon.view().run(&id)?;
        let question = meant(&daemon.view(), &run, call.question)?.clone();
        call.question = Some(question.id);
        let (message, preview) = compose(&run, &question, &call)?;
        if run.is_settled() {
            return continue_with(daemon, run, question.id, message, preview, submitter).await;
        } else if run.has_ended() {
            daemon.blocking(move |daemon| require_no_survivor(&*daemon.executor, &run)).await?;
            recover(
                daemon,
                build!(Recover { run: id.to_string(), kill: true }),
                Some(submitter.clone()),
            )
            .await?;
            continue;
        } else if run.status.phase != Some(Phase::Worker) {
            // Its worker is gone, and its work is being checked.
            ending_of(&daemon.reader, &id).await?;
            continue;
        }
        let command =
            |message| RunCommand::Answer { run: id.clone(), question: question.id, message };
        if let (_, true) = post(daemon, &id, message, preview, command).await? {
            return Ok(daemon.view().run(&id)?.status.clone());
        }
    }
}

/// A task's name means its latest attempt, which may be the one that an earlier answer started.
pub fn meant<'a>(view: &View, run: &'a Run, id: Option<u64>) -> Result<&'a Question> {
    if let Some(last) =
        run.status.retry_of.as_ref().filter(|_| run.is_answer && run.status.questions.is_empty())
    {
        answerable(&*view.run(last)?, id)?;
    }
    answerable(run, id)
}

/// Also returns the start of the answer.
fn compose(run: &Run, question: &Question, call: &Answer) -> Result<(StoredMessage, String)> {
    let text = call.text.as_deref().unwrap_or_default().trim();
    require_within_limit(text)?;
    let unfit = |problem: &str| {
        let problem = format!("question {} of run {} {problem}", question.id, run.id());
        Err(Error::invalid(problem, format!("Use: {}", question.remedy(run.id()))))
    };
    let is_yes_or_no = question.kind == QuestionKind::Permission && !question.needs_choice;
    let (response, rest) = match (call.allow, call.deny) {
        (true, true) => {
            return Err(Error::invalid("both `allow` and `deny` were given", "Give one of them."));
        }
        (true, _) if is_yes_or_no => (Response::Allow, text),
        (_, true) => (Response::Deny, text),
        _ if is_yes_or_no => return unfit("asks for a permission, which words do not give"),
        (true, _) => return unfit("asks for words, and not for a permission"),
        _ if text.is_empty() => return unfit("was given no answer"),
        _ => match choice_named(question, text) {
            None if question.needs_choice => {
                return unfit(&format!(
                    "takes only one of its choices: {}",
                    question.choices.join(", ")
                ));
            }
            None if !question.choices.is_empty()
                && text.parse::<u8>().is_ok_and(|number| number < 10) =>
            {
                return unfit(&format!(
                    "has no plain choice {text}; write the choice out, or answer in a sentence"
                ));
            }
            choice => (Response::Text(choice.map_or(text, String::as_str).to_owned()), ""),
        },
    };
    let first = match &response {
        Response::Text(text) => text,
        Response::Allow => "allowed",
        Response::Deny => "denied",
    };
    let preview = excerpt(
        &format!("{first}{}{rest}", if rest.is_empty() { "" } else { ": " }),
        PREVIEW_CHARACTERS,
    );
    let answer =
        Some(StoredAnswer { question: question.id, asked: question.text.clone(), response });
    Ok((StoredMessage { answer, ..stored_message(rest.to_owned(), false) }, preview))
}

/// By its words, or else by its number. Among choices that are small numbers, a number is only itself.
fn choice_named<'a>(Question { choices, .. }: &'a Question, text: &str) -> Option<&'a String> {
    let by_words = choices.iter().find(|choice| choice.to_lowercase() == text.to_lowercase());
    let is_small_number =
        |choice: &String| choice.split(' ').next().is_some_and(|word| word.parse::<u8>().is_ok());
    let by_number = || choices.get(text.parse::<usize>().ok()?.checked_sub(1)?);
    by_words.or_else(|| by_number().filter(|_| !choices.iter().any(is_small_number)))
}

async fn continue_with(
    daemon: &Arc<Daemon>,
    last: Arc<Run>,
    question: u64,
    message: StoredMessage,
    preview: String,
    submitter: Submitter,
) -> Result<Status> {
    let draft_run = move |view: &View, submitter: &Submitter| {
        if let Some(job) = last.part.as_ref().and_then(|part| view.job(&part.job).ok())
            && job.control == Control::Stopped
        {
            let problem = format!("run {} is part of {}, which was stopped", last.id(), job.id);
            let hint = format!("`{}` takes it up again.", job.command("resume"));
            return Err(Error::new(ErrorKind::WrongState, problem, hint));
        }
        // With no session left, a fresh fork still learns the question with its answer.
        let retry = build!(Retry { continues: saved_session(&last).is_some(), queue: true });
        let mut draft = draft_retry(view, &last, retry, submitter)?;
        if let Some(retried) = &mut draft.spec.retry {
            retried.remarks.push(remarks::of_message(message));
            retried.answer = Some((question, preview));
        }
        Ok(draft)
    };
    let run = submit(daemon, None, submitter, draft_run).await?;
    status_after_launch(&daemon.reader, &run).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_names_a_choice_only_where_it_cannot_be_the_answer_itself() {
        for (choices, text, expected) in [
            (["Postgres", "SQLite"], "sqlite", Some("SQLite")),
            (["Postgres", "SQLite"], "3", None),
            (["3000", "8080"], "2", Some("8080")),
            (["2", "4"], "2", Some("2")),
            (["4 spaces", "8 spaces"], "2", None),
        ] {
            let question = build!(Question { choices: choices.map(Into::into).into() });
            assert_eq!(choice_named(&question, text).map(String::as_str), expected, "{text}");
        }
    }
}
