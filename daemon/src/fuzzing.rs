//! What the fuzz targets call. Each feeds arbitrary bytes to a reader, and panics if it breaks a
//! promise. Only tests and fuzzing builds have this module.
#![allow(clippy::unwrap_used)]

pub use crate::rpc::fuzzing::socket;
pub use cwctl_keeper::fuzzing::events;

use cwctl_agents as agent;
use cwctl_core::{Command, inbox::InboxCommand};
use cwctl_protocol::{
    build,
    event::{Event, EventKind},
    status::WarningKind,
};
use cwctl_store::{Archive, Ledger, RealDisk, read_events};
use cwctl_system::{eager, root::Root};
use jiff::Timestamp;
use serde_json::json;
use std::{fs, sync::Arc};

/// Fuzzing spends most of its time on files unless they are in memory.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// A turn is pinned exactly if it is listed as complete, and its checkpoint cuts to itself.
pub fn session(bytes: &[u8]) {
    let scratch = scratch();
    let [source, pinned, again] =
        ["source", "pinned", "again"].map(|name| scratch.path().join(name));
    fs::write(&source, bytes).unwrap();
    let agent = agent::find::author_of(&source);
    let _ = agent.read_saved(&source, Some("a"), &mut drop);
    let _ =
        (agent.last_entry(&source), agent.read_edits(&source, &Default::default(), &mut |_, _| ()));
    if let Ok(mut open) = agent.open_turn(&source) {
        agent.follow_turn(&source, &mut open.cursor).unwrap();
    }
    let Ok(turns) = agent.turns(&source, 3, &|_| true) else { return };
    let is_torn =
        turns.warnings.iter().any(|warning| warning.kind == WarningKind::SessionIncomplete);
    for turn in turns.last {
        let cut_to = |from, to| {
            let file = fs::File::create(to).unwrap();
            let (cut, digest) = eager::write(&file, |out| agent.cut(from, &turn.id, out)).unwrap();
            cut.map(|_| digest)
        };
        let cut = cut_to(&source, &pinned);
        // Only Pi's tree is checked whole before its turns are listed.
        let is_damaged = agent.names()[0] != "pi" && cut.is_err();
        assert!(cut.is_ok() == (turn.complete && !is_torn) || is_damaged);
        if let Ok(digest) = cut {
            assert_eq!(cut_to(&pinned, &again).unwrap(), digest);
            agent
                .read_saved(&pinned, Some(&turn.id), &mut |new| panic!("{new:?} is inherited"))
                .unwrap();
        }
    }
}

/// Whatever a segment holds, it opens, what is appended is there next time, and events have no gap.
pub fn journal(bytes: &[u8]) {
    let scratch = scratch();
    let root = Root::open(&scratch.path().join("root")).unwrap();
    fs::write(root.journal().join("00000000000000000001.jsonl"), bytes).unwrap();
    let open = || {
        let rebuild = Arc::new(|number, cause| cwctl_core::run::rebuild(number, None, None, cause));
        Ledger::open(
            Arc::new(RealDisk),
            &root,
            Archive::new(Arc::new(RealDisk), root.clone(), rebuild),
        )
    };
    let Ok((mut ledger, _)) = open() else { return };
    let event = build!(Event { kind: EventKind::ShareOpened });
    ledger
        .execute(&Command::Inbox(InboxCommand::Announce(Box::new(event))), Timestamp::UNIX_EPOCH)
        .unwrap();
    let (reopened, damage) = open().unwrap();
    assert_eq!(json!(reopened.state()), json!(ledger.state()));
    assert!(damage.is_none());
    let (last, mut cursor) = (reopened.state().seq, 0);
    assert_eq!(last, ledger.state().seq);
    while cursor < last.min(100_000) {
        for event in read_events(&RealDisk, &root, cursor, last).unwrap() {
            cursor += 1;
            assert_eq!(event.seq, cursor);
            assert!(cursor < last || event.kind == EventKind::ShareOpened);
        }
    }
}

/// Each target's samples, which include every input that has ever broken it.
#[test]
fn the_kept_inputs_pass() {
    type Target = fn(&[u8]);
    let samples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/samples");
    for (name, target) in [
        ("session", session as Target),
        ("events", events),
        ("journal", journal),
        ("socket", socket),
    ] {
        let files: Vec<_> =
            fs::read_dir(samples.join(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty());
        for file in files {
            println!("{}", file.display());
            target(&fs::read(file).unwrap());
        }
    }
}
