//! The life of a worker's questions. Each is open until it is answered or withdrawn, once.

use super::{Run, machine::Moment};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    message::MessageState,
    question::{Question, QuestionKind, QuestionState},
    status::{Status, Warning, WarningKind},
    text::excerpt,
};

/// A status lists this many questions that are no longer open.
const LISTED_SETTLED: usize = 10;
/// So much stays of their text. The run's transcript has all of it.
const SETTLED_CHARACTERS: usize = 500;

/// The number of the latest question, or 0.
pub(super) fn latest_id(status: &Status) -> u64 {
    status.questions.last().map_or(0, |question| question.id)
}

pub(super) fn open(status: &mut Status, mut question: Question, seq: u64) {
    let settled = status.questions.len() - status.open_questions().count();
    let mut surplus = settled.saturating_sub(LISTED_SETTLED);
    status.questions.retain(|earlier| {
        let goes = surplus > 0 && !earlier.is_open();
        surplus -= usize::from(goes);
        !goes
    });
    question.state = QuestionState::Open;
    question.seq = seq;
    status.questions.push(question);
}

/// A report may refer to what the worker had asked on its way, so the two become one question.
pub(super) fn open_blocked(status: &mut Status, report: String, moment: Moment) {
    let earlier =
        status.open_questions().map(|question| format!("\n\nIt had asked: {}", question.text));
    let text = report + &String::from_iter(earlier);
    withdraw_all(status, "its report asks in its place");
    let id = latest_id(status) + 1;
    open(
        status,
        build!(Question { id, kind: QuestionKind::Blocked, text, time: moment.time }),
        moment.seq,
    );
}

/// For a run that is ending. Its work must not pass for having heeded such an answer.
pub(super) fn unread_answer(status: &Status) -> Option<Warning> {
    let mut unread =
        status.messages.iter().filter(|message| message.state != MessageState::Delivered);
    let answer = unread.find(|message| {
        status.questions.iter().any(|question| question.message == Some(message.id))
    })?;
    let message = format!(
        "the worker ended before it read the answer `{}`; `cwctl retry {} --continue` passes it on",
        answer.preview, status.id
    );
    Some(Warning::new(WarningKind::AnswerUnread, message))
}

/// None unless the question was open.
pub(super) fn settle<'a>(
    status: &'a mut Status,
    id: u64,
    state: QuestionState,
    outcome: &str,
) -> Option<&'a mut Question> {
    let question =
        status.questions.iter_mut().find(|question| question.id == id && question.is_open())?;
    question.state = state;
    question.text = excerpt(&question.text, SETTLED_CHARACTERS);
    question.outcome = Some(outcome.to_owned());
    Some(question)
}

pub(super) fn withdraw_all(status: &mut Status, cause: &str) {
    for id in Vec::from_iter(status.open_questions().map(|question| question.id)) {
        settle(status, id, QuestionState::Withdrawn, cause);
    }
}

/// The question with this id, or else the only open one. The error says why it takes no answer.
pub fn answerable(run: &Run, id: Option<u64>) -> Result<&Question> {
    let (name, questions) = (run.id(), &run.status.questions);
    let refusal =
        |kind, problem| Err(Error::new(kind, problem, format!("See `cwctl status {name}`.")));
    let open = Vec::from_iter(run.status.open_questions());
    let meant = match (id, &open[..]) {
        (Some(id), _) => questions.iter().find(|question| question.id == id),
        (None, []) => questions.last(),
        (None, [only]) => Some(*only),
        (None, several) => {
            let problem = format!("run {name} has {} open questions", several.len());
            let hint = format!("Name one with --question. `cwctl status {name}` shows them.");
            return Err(Error::invalid(problem, hint));
        }
    };
    let Some(question) = meant else {
        return match id {
            Some(id) => refusal(ErrorKind::NotFound, format!("run {name} lists no question {id}")),
            None => {
                let problem = format!("run {name} is {}, and has asked nothing", run.status.state);
                refusal(ErrorKind::WrongState, problem)
            }
        };
    };
    let outcome = question.outcome.as_deref().unwrap_or_default();
    let cause = match question.state {
        QuestionState::Open => return Ok(question),
        QuestionState::Answered => format!("was answered already: {outcome}"),
        _ => format!("was withdrawn: {outcome}"),
    };
    refusal(ErrorKind::WrongState, format!("question {} of run {name} {cause}", question.id))
}
