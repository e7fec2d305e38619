//! The board: a checklist's tasks, each in a worktree of its own, taken to one branch.

mod adopt;
mod amend;
mod branch;
mod calls;
mod describe;
mod finish;
mod go;
mod landing;
mod moves;
mod names;
mod read;
mod start;
mod survey;
mod todo;

pub use survey::Move;

use super::{Attempt, Kind, Pin, Workflow};
use cwctl_checkpoint::checklist::{Form, Order};
use cwctl_git::{Repo, store::Span};
use cwctl_protocol::{ObjectId, Sha256, plan::Landed};
use serde::{Deserialize, Serialize};

/// Where the reason is filed that a finish was given up.
const FINISH: &str = "finish";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Board {
    repo: Repo,
    /// The integration branch.
    pub branch: String,
    /// The user named it, and so it stays.
    is_branch_named: bool,
    has_branch: bool,
    base_revision: ObjectId,
    target_branch: Option<String>,
    began_on_target: bool,
    title: String,
    form: Form,
    in_order: bool,
    follows_written_order: bool,
    amended: Amended,
    parallel: Option<usize>,
    accept_on_check: bool,
    retries: u32,
    /// The checkpoint that it is to take its tasks from, once that is pinned.
    pub unread: Option<Pin>,
    /// How many todos it has read.
    readings: u32,
    tasks: Vec<Task>,
    /// The check that a finish was last given, which holds for the next one too.
    final_check: Option<String>,
    pub finish: Option<Finish>,
    pub is_finished: bool,
}

/// For each option, the number of the newest run when it was last changed. A retry of that run or
/// of an older one takes the board's value, and a retry of a later one keeps its own.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Amended {
    setup: u64,
    check: u64,
    model: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Task {
    /// Names its attempts. A task that an amendment changes gets a new one.
    part: String,
    id: String,
    has_own_id: bool,
    title: String,
    definition: Sha256,
    line: usize,
    is_ticked: bool,
    /// The places of its prerequisites.
    after: Vec<usize>,
    wave: usize,
    role: Option<String>,
    candidate: Option<String>,
    files: Vec<String>,
    check: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finish {
    /// The event that began it.
    seq: u64,
    landing: Landed,
    /// From the board's base to the integration branch's tip.
    span: Span,
    /// The tasks that it lands.
    parts: Vec<String>,
    check: Option<String>,
    /// The same for the same tree and check, so that a pass is not run again.
    check_part: String,
    pub has_landed: bool,
}

impl Workflow {
    /// The setup that the board was given. A blank one stands for none, whatever the settings have.
    fn own_setup(&self) -> Option<String> {
        self.options.setup.clone().filter(|setup| !setup.trim().is_empty())
    }
}

impl Board {
    fn order(&self) -> Order {
        match (self.in_order, self.follows_written_order) {
            (true, _) => Order::Strict,
            (false, true) => Order::Written,
            (false, false) => Order::SideBySide,
        }
    }
}

impl Task {
    fn attempt<'a>(&self, workflow: &'a Workflow) -> Option<&'a Attempt> {
        workflow.attempts.get(&self.part)
    }

    fn is_complete(&self, workflow: &Workflow) -> bool {
        self.is_ticked || self.attempt(workflow).is_some_and(|it| it.commit.is_some())
    }
}

impl Workflow {
    pub fn board(&self) -> Option<&Board> {
        if let Kind::Board(board) = &self.kind { Some(board) } else { None }
    }

    pub fn board_mut(&mut self) -> Option<&mut Board> {
        if let Kind::Board(board) = &mut self.kind { Some(board) } else { None }
    }

    /// For the code that is only ever given a board.
    fn the_board(&self) -> &Board {
        self.board().expect(ONLY_BOARDS)
    }

    fn the_board_mut(&mut self) -> &mut Board {
        self.board_mut().expect(ONLY_BOARDS)
    }
}

const ONLY_BOARDS: &str = "a plan's subject finds only boards";
