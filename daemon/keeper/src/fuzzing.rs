#![allow(clippy::unwrap_used)]

use super::{
    audit::{Account, Expected},
    report,
    splitter::{Line, Splitter},
};
use cwctl_agents::{
    self as agent, Driver, Fork,
    cli::{Cli, Program},
};
use cwctl_protocol::{
    build,
    status::{Selection, Usage},
};

/// A worker's output means the same wherever its chunks end, and what it says can be stored.
pub fn events(bytes: &[u8]) {
    agent::ALL.iter().for_each(|&agent| events_of(agent, bytes));
}

fn events_of(agent: &dyn Driver, bytes: &[u8]) {
    let requested = build!(Selection {
        provider: Some("mock".into()),
        model: "writer".into(),
        thinking: Some("low".into())
    });
    let program = Program { agent: String::new(), path: Default::default(), warning: None };
    let fork = Fork {
        cli: &Cli { program, optional_flags: Vec::new() },
        env: &Default::default(),
        history: None,
        sessions: Default::default(),
        session_id: "thread".into(),
        task_id: "T01",
        selection: &requested,
        cwd: "/".as_ref(),
        origin: None,
        scratch: Default::default(),
        inherited: &Default::default(),
        mode: Default::default(),
        tools: Vec::new(),
        has_own_tools: false,
        confinement: <_>::default(),
        steerable: true,
        may_ask: true,
        restarts: 0,
        own_session: None,
    };
    let expected = Expected { requested: &requested, agent: "pi", inherited: fork.inherited };
    let read = |chunk_bytes: usize| {
        let mut dialogue = agent.dialogue(&fork);
        let (mut splitter, mut account, mut transcript) =
            (Splitter::new(5000), Account::default(), String::new());
        let mut visit = |line: Line| {
            let Line::Whole(line) = line else { return };
            let reading = dialogue.read(&String::from_utf8_lossy(line)).unwrap_or_default();
            transcript += &reading.transcript;
            reading
                .observations
                .into_iter()
                .for_each(|observation| account.add(observation, expected));
        };
        for chunk in bytes.chunks(chunk_bytes) {
            splitter.feed(chunk, |start| agent.is_chatter(start), &mut visit);
        }
        splitter.finish(&mut visit);
        report::claim(&account.report, "T01");
        report::commit_message(&account.report);
        serde_json::from_str::<Usage>(&serde_json::to_string(&account.usage).unwrap()).unwrap();
        assert!(transcript.lines().all(|line| line.starts_with(['[', ' '])));
        format!("{account:?} {transcript}")
    };
    assert_eq!(read(usize::MAX), read(bytes.len() % 13 + 1));
}
