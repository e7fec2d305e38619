#![allow(clippy::unwrap_used)]

use super::{
    audit::Account,
    claim,
    splitter::{Line, Splitter},
};
use crate::agent;
use cwctl_protocol::{
    build,
    status::{Selection, Usage},
};

/// A worker's output means the same wherever its chunks end, and what it says can be stored.
pub fn events(bytes: &[u8]) {
    let agent = agent::default();
    let requested = build!(Selection {
        provider: Some("mock".into()),
        model: "writer".into(),
        thinking: Some("low".into())
    });
    let read = |chunk_bytes: usize| {
        let (mut splitter, mut account, mut transcript) =
            (Splitter::new(5000), Account::default(), String::new());
        let mut visit = |line: Line| {
            let Line::Whole(line) = line else { return };
            let reading = agent.read_event(&String::from_utf8_lossy(line)).unwrap_or_default();
            transcript += &reading.transcript;
            reading.observation.into_iter().for_each(|it| account.add(it, &requested, "pi"));
        };
        for chunk in bytes.chunks(chunk_bytes) {
            splitter.feed(chunk, |start| agent.is_chatter(start), &mut visit);
        }
        splitter.finish(&mut visit);
        claim::of(&account.report, "T01");
        serde_json::from_str::<Usage>(&serde_json::to_string(&account.usage).unwrap()).unwrap();
        assert!(transcript.lines().all(|line| line.starts_with(['[', ' '])));
        format!("{account:?} {transcript}")
    };
    assert_eq!(read(usize::MAX), read(bytes.len() % 13 + 1));
}
