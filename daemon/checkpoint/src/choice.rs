//! Which of a conversation's turns is its plan. Nothing here has effects.

use super::checklist::{has_open_tasks, is_like_a_plan};
use cwctl_agents::{Fate, LastReply, Planning, Proposal};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    session::Turn,
    status::{Warning, WarningKind},
    text::excerpt,
};

/// How many prompts after a proposal a mere remark, such as "OK, waiting.", is still about it.
const PROMPTS_ABOUT_PROPOSAL: usize = 2;

/// The proposal that is the plan of a history's last turn, if that turn's own text is not.
pub fn standing_proposal(planning: &Planning) -> Option<&Proposal> {
    let proposal = planning.proposals.last()?;
    let Some(LastReply { text, prompts_since_proposal, .. }) = &planning.reply else {
        return Some(proposal);
    };
    let is_remark = *prompts_since_proposal <= PROMPTS_ABOUT_PROPOSAL && !is_like_a_plan(text);
    let stands = match proposal.fate {
        Fate::Open => *prompts_since_proposal == 0 || is_remark,
        Fate::Dismissed | Fate::TurnedDown => is_remark,
        Fate::CarriedOut => false,
    };
    stands.then_some(proposal)
}

/// What the user should know before this proposal is carried out.
pub fn caveats(proposal: &Proposal) -> Vec<Warning> {
    let refusal = match proposal.fate {
        Fate::Open | Fate::CarriedOut => None,
        Fate::Dismissed => {
            Some((WarningKind::ProposalDismissed, "you left this plan without approving it"))
        }
        Fate::TurnedDown => Some((WarningKind::ProposalTurnedDown, "you turned this plan down")),
    };
    let edited = "the plan's file was edited after it was proposed, and this is the edited text";
    let edited = proposal.is_edited.then_some((WarningKind::ProposalEdited, edited));
    refusal.into_iter().chain(edited).map(|(kind, message)| Warning::new(kind, message)).collect()
}

#[derive(Default)]
pub struct Choice {
    pub entry: String,
    /// What the user has said since that turn.
    pub said_after: Vec<String>,
    /// Of what was passed over.
    pub warnings: Vec<Warning>,
}

/// The latest proposal that is still to be carried out, or else the latest reply. `run_by` gives the
/// board or the handoff that has carried a turn out, and `was_any_run` says whether any turn of this
/// conversation has one. None if the conversation has no turn.
pub fn latest_plan(
    planning: &Planning,
    run_by: impl Fn(&Turn) -> Option<String>,
    was_any_run: bool,
    takes_doubtful: bool,
) -> Result<Option<Choice>> {
    let reply = planning.reply.as_ref();
    let remarked_on =
        planning.previous.as_ref().zip(reply).filter(|(plan, reply)| is_remark_on(reply, plan));
    let mut replies = reply.into_iter().chain(remarked_on.map(|(plan, _)| plan));
    if let Some((reply, by)) = replies.find_map(|reply| Some((reply, run_by(&reply.turn)?))) {
        return Err(nothing_left(&reply.turn, &format!("{by} has taken it up")));
    }
    // After an earlier plan, a reply is a plan only if it is laid out as one.
    let new_plan = reply.filter(|reply| is_like_a_plan(&reply.text) && !reply.is_report);
    // A list of options that ends in a question is laid out so too.
    let may_be_a_question = |text: &str| text.trim_end().ends_with('?') && !has_open_tasks(text);
    let new_plan = new_plan.filter(|reply| takes_doubtful || !may_be_a_question(&reply.text));
    let mut passed_over: Vec<(&Turn, String)> = Vec::new();
    let mut chosen = None;
    for proposal in planning.proposals.iter().rev() {
        let by = run_by(&proposal.turn).map(|by| format!("{by} has taken it up"));
        let is_offered = takes_doubtful && new_plan.is_none() && passed_over.is_empty();
        let (reason, is_done) = match (by, proposal.fate) {
            (Some(reason), _) => (reason, true),
            (None, Fate::CarriedOut) => {
                ("the agent went on to carry it out itself".to_owned(), true)
            }
            (None, Fate::TurnedDown) => ("you turned it down".to_owned(), false),
            (None, Fate::Dismissed) if !is_offered => ("you did not approve it".to_owned(), false),
            (None, Fate::Open | Fate::Dismissed) => {
                chosen = Some(&proposal.turn);
                break;
            }
        };
        let is_last = passed_over.is_empty();
        passed_over.push((&proposal.turn, reason));
        // What came before a plan that was carried out is a draft of it.
        if is_done {
            let is_later = |reply: &&LastReply| !is_last || reply.prompts_since_proposal > 0;
            chosen = new_plan.filter(is_later).map(|reply| &reply.turn);
            if chosen.is_none() {
                return Err(nothing_left(passed_over[0].0, &passed_over[0].1));
            }
            break;
        }
    }
    if let Some(remark) = reply.filter(|_| was_any_run && chosen.is_none() && new_plan.is_none()) {
        passed_over.push((&remark.turn, "it only follows a plan that has been run".to_owned()));
    }
    if let Some((plan, remark)) = remarked_on.filter(|_| chosen.is_none() && passed_over.is_empty())
    {
        return before_remark(plan, remark, takes_doubtful).map(Some);
    }
    let fallback = if passed_over.is_empty() { reply } else { new_plan };
    let Some(turn) = chosen.or(fallback.map(|reply| &reply.turn)) else {
        return passed_over
            .first()
            .map_or(Ok(None), |(turn, reason)| Err(nothing_left(turn, reason)));
    };
    let note = |(turn, reason): &(&Turn, String)| {
        Warning::new(
            WarningKind::PassedOver,
            format!("{} was passed over, since {reason}", name(turn)),
        )
    };
    let mut warnings = Vec::from_iter(passed_over.first().map(note));
    if let Some(later) =
        reply.filter(|reply| reply.turn.id != turn.id && has_open_tasks(&reply.text))
    {
        warnings.push(other_list(&later.turn));
    }
    let proposal = planning.proposals.iter().find(|proposal| proposal.turn.id == turn.id);
    let said_after = proposal.map(|proposal| proposal.said_after.clone()).unwrap_or_default();
    Ok(Some(Choice { entry: turn.id.clone(), said_after, warnings }))
}

/// As "Ready when you are." is on a plan. A reply that names a Markdown file may have put the plan there.
fn is_remark_on(reply: &LastReply, previous: &LastReply) -> bool {
    let is_remark = !is_like_a_plan(&reply.text) && !reply.text.contains(".md");
    is_remark && is_like_a_plan(&previous.text) && !reply.is_report && !previous.is_report
}

/// A reply with no task list may be an explanation, and the short one after it the plan.
fn before_remark(plan: &LastReply, remark: &LastReply, takes_doubtful: bool) -> Result<Choice> {
    let (earlier, later) = (&plan.turn, &remark.turn);
    if !takes_doubtful && !has_open_tasks(&plan.text) {
        return Err(Error::invalid(
            format!("the plan may be {}, or {} before it", name(later), name(earlier)),
            format!(
                "Run `cwctl go` on a terminal to be asked, or add `--entry {}` for the earlier and `--entry {}` for the later.",
                earlier.id, later.id
            ),
        ));
    }
    let message = format!(
        "{} was passed over as a mere remark; `--entry {}` takes it",
        name(later),
        later.id
    );
    Ok(Choice {
        entry: earlier.id.clone(),
        said_after: Vec::from_iter(Some(remark.prompt.clone()).filter(|prompt| !prompt.is_empty())),
        warnings: vec![Warning::new(WarningKind::PassedOver, message)],
    })
}

pub fn other_list(turn: &Turn) -> Warning {
    let message = format!("{} has a task list too; `--entry {}` takes that", name(turn), turn.id);
    Warning::new(WarningKind::OtherPlan, message)
}

fn name(turn: &Turn) -> String {
    let words =
        turn.preview.trim_start_matches("[proposes a plan] ").trim_start_matches(['#', ' ']);
    // The preview has all lines on one.
    let words = [" - ", " #", " 1. "]
        .iter()
        .fold(words, |kept, mark| kept.split(mark).next().unwrap_or(kept));
    format!("the {} \"{}\"", if turn.proposal { "proposal" } else { "reply" }, excerpt(words, 40))
}

fn nothing_left(turn: &Turn, reason: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!(
            "the conversation has no plan to start: {} is passed over, since {reason}",
            name(turn)
        ),
        format!(
            "Ask for a new plan, or start that one anyway with `cwctl go --entry {}`.",
            turn.id
        ),
    )
}
