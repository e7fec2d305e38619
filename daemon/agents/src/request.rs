//! What a worker asks of the user in the middle of a turn, and what it can be told.

use cwctl_protocol::question::QuestionKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Request {
    /// The agent's own.
    pub id: Value,
    /// What the driver needs in order to word the answer.
    pub details: Value,
    /// The id of the tool call that waits, if that is known.
    pub tool: Option<String>,
    pub kind: QuestionKind,
    pub text: String,
    pub choices: Vec<String>,
    /// The agent would mistake any answer that is not one of the choices.
    pub needs_choice: bool,
    /// The agent does not wait, and takes the answer as a message.
    pub is_async: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    Text(String),
    /// For this one call.
    Allow,
    Deny,
}

/// One of the questions in a call of an agent's tool for asking the user.
pub(crate) struct Inquiry {
    pub text: String,
    /// Each with its label and its description.
    pub options: Vec<(String, String)>,
}

impl Inquiry {
    /// Claude Code and Codex word a list of them alike.
    pub fn all_in(questions: &Value) -> Vec<Self> {
        let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
        let option = |option: Value| {
            (words(option.get("label").unwrap_or(&option)), words(&option["description"]))
        };
        let inquiry = |question: Value| Self {
            text: words(question.get("question").unwrap_or(&question["title"])),
            options: each(&question["options"]).map(option).collect(),
        };
        each(questions).map(inquiry).collect()
    }

    fn describe(&self) -> String {
        let options = self.options.iter().map(|(label, description)| match &**description {
            "" => label.clone(),
            _ => format!("{label}: {description}"),
        });
        format!("{}{}", self.text, numbered(options))
    }
}

impl Request {
    /// Several questions in one call are put together, and take one answer.
    pub(crate) fn of_inquiries(inquiries: &[Inquiry]) -> Self {
        let mut text = Vec::from_iter(inquiries.iter().map(Inquiry::describe)).join("\n\n");
        let mut choices = Vec::new();
        match inquiries {
            [only] => choices.extend(only.options.iter().map(|(label, _)| label.clone())),
            _ => text += "\n\n(Answer all of these in one text, in words.)",
        }
        Self { kind: QuestionKind::Question, text, choices, ..Self::default() }
    }

    /// `call` has all that the tool would do. `reason` is the agent's, and may be empty.
    pub(crate) fn for_permission(call: String, reason: &str) -> Self {
        let text = if reason.is_empty() { call } else { format!("{call}\n({reason})") };
        Self { kind: QuestionKind::Permission, text, ..Self::default() }
    }
}

/// Choices, each on a new line.
pub(crate) fn numbered(choices: impl IntoIterator<Item: std::fmt::Display>) -> String {
    (1..).zip(choices).map(|(place, choice)| format!("\n{place}. {choice}")).collect()
}

/// A tool call in full, so that nothing is allowed unseen.
pub(crate) fn whole_call(tool: &str, input: &Value) -> String {
    let is_shown_otherwise =
        |name: &String| ["command", "description", "timeout"].contains(&&**name);
    let is_plain = input.as_object().is_some_and(|fields| fields.keys().all(is_shown_otherwise));
    match input["command"].as_str().filter(|_| is_plain) {
        Some(command) => format!("{tool}: {command}"),
        None => format!("{tool}: {input}"),
    }
}
