//! What a worker asks of the user in the middle of a turn, and what it can be told.

use cwctl_protocol::question::QuestionKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The agent waits until this is answered.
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
        let inquiry = |question: Value| Self {
            text: words(&question["question"]),
            options: each(&question["options"])
                .map(|option| (words(&option["label"]), words(&option["description"])))
                .collect(),
        };
        each(questions).map(inquiry).collect()
    }

    fn describe(&self) -> String {
        let option =
            |(label, description): &(String, String)| format!("\n- {label}: {description}");
        format!("{}{}", self.text, String::from_iter(self.options.iter().map(option)))
    }
}

impl Request {
    /// Several questions in one call are put together, and take one answer.
    pub(crate) fn of_inquiries(inquiries: &[Inquiry]) -> Self {
        let text = Vec::from_iter(inquiries.iter().map(Inquiry::describe)).join("\n\n");
        let choices = match inquiries {
            [only] => only.options.iter().map(|(label, _)| label.clone()).collect(),
            _ => Vec::new(),
        };
        Self { kind: QuestionKind::Question, text, choices, ..Self::default() }
    }

    /// `call` has all that the tool would do. `reason` is the agent's, and may be empty.
    pub(crate) fn for_permission(call: String, reason: &str) -> Self {
        let text = if reason.is_empty() { call } else { format!("{call}\n({reason})") };
        Self { kind: QuestionKind::Permission, text, ..Self::default() }
    }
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
