//! Reads the records of format 1 as those of today's format.
//!
//! Each line and each archived record says which format it has, and is converted as it is read.
//! Nothing is rewritten, so there is no migration that a crash could leave half done.

use cwctl_core::job::{Policy, TaskOrder, board::Amended, handoff::only_task};
use serde_json::{Value, json};

/// The first line of a segment.
pub fn header(mut header: Value) -> Value {
    if let Some(snapshot) = header.get_mut("snapshot").and_then(Value::as_object_mut) {
        let mut jobs = snapshot.remove("workflows").unwrap_or_default();
        each_value(Some(&mut jobs), job);
        snapshot.insert("jobs".to_owned(), jobs);
        each_value(snapshot.get_mut("pendingCheckpoints"), pending_checkpoint);
    }
    header
}

/// Any later line.
pub fn entry(mut entry: Value) -> Value {
    if let Some(change) = entry.get_mut("change").and_then(Value::as_object_mut) {
        if let Some(workflow) = change.remove("workflow") {
            change.insert("job".to_owned(), job(workflow));
        }
        if let Some(id) = change.remove("workflowPruned") {
            change.insert("jobPruned".to_owned(), id);
        }
        if let Some(pending) = change.get_mut("checkpointPending") {
            *pending = pending_checkpoint(pending.take());
        }
    }
    entry
}

fn each_value(map: Option<&mut Value>, convert: fn(Value) -> Value) {
    for value in map.and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut()) {
        *value = convert(value.take());
    }
}

/// Format 1 had the place in the turn beside the checkpoint.
fn pending_checkpoint(mut turn: Value) -> Value {
    let checkpoint = turn.as_object_mut().and_then(|fields| fields.remove("checkpoint"));
    json!({"checkpoint": checkpoint, "turn": turn})
}

/// In format 1, a board had its own tasks and rules of retrying, and a handoff had other rules and no tasks.
pub fn job(mut job: Value) -> Value {
    let has_check = job["options"]["check"].is_string();
    let (tasks, policy) = if let Some(board) =
        job.pointer_mut("/kind/board").filter(|board| board.is_object())
    {
        let parallel = board["parallel"].as_u64().map(|parallel| parallel as usize);
        let policy = match board["acceptOnCheck"] == true {
            true => Policy::unattended(board["retries"].as_u64().unwrap_or(0) as u32, parallel),
            false => Policy::attended(parallel),
        };
        board["order"] =
            json!(match (board["inOrder"] == true, board["followsWrittenOrder"] == true) {
                (true, _) => TaskOrder::Strict,
                (false, true) => TaskOrder::Written,
                (false, false) => TaskOrder::SideBySide,
            });
        for (field, usual) in [
            ("title", json!("")),
            ("form", json!("markdown")),
            ("amended", json!(Amended::default())),
        ] {
            if board[field].is_null() {
                board[field] = usual;
            }
        }
        (board["tasks"].take(), policy)
    } else if let Some(handoff) =
        job.pointer_mut("/kind/handoff").filter(|handoff| handoff.is_object())
    {
        let turns = handoff["maxTurns"].as_u64().unwrap_or(1) as u32;
        let policy = match handoff["execution"] == "goal" {
            true => Policy::goal(turns, has_check, handoff["verifierModel"].is_string()),
            false => Policy::direct(),
        };
        handoff["branch"] = handoff.pointer("/worktree/info/branch").cloned().unwrap_or_default();
        (json!(only_task()), policy)
    } else {
        return job;
    };
    job["tasks"] = tasks;
    job["policy"] = json!(policy);
    job
}
