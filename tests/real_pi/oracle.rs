//! Random session trees, with Pi's own `SessionManager` as the judge of each checkpoint.

use crate::support::{
    pi::PiWorld,
    session::{text_block, tool_call},
    *,
};
use proptest::{
    prelude::*,
    sample::Index,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

const TREES: usize = 150;
const KINDS: u8 = 17;

#[derive(Clone, Debug)]
struct Move {
    kind: u8,
    /// Go back to an earlier entry first.
    branch: Option<Index>,
    target: Index,
    text: String,
}

fn any_move() -> impl Strategy<Value = Move> {
    let text = "[a-z]{1,4}[ é\"\\\\\n\u{2028}😀]{0,3}";
    (0..KINDS, prop::option::weighted(0.15, any::<Index>()), any::<Index>(), text)
        .prop_map(|(kind, branch, target, text)| Move { kind, branch, target, text })
}

/// The session, and each entry's ancestry from the root, by line.
fn grow(mut session: Session, moves: &[Move]) -> (Session, Vec<Vec<usize>>) {
    let mut ancestries: Vec<Vec<usize>> = Vec::new();
    for (number, Move { kind, branch, target, text }) in moves.iter().enumerate() {
        let parent = number.checked_sub(1).map(|last| branch.map_or(last, |it| it.index(number)));
        let mut ancestry = parent.map(|parent| ancestries[parent].clone()).unwrap_or_default();
        ancestry.push(number);
        if let Some(parent) = parent {
            session = session.from(&format!("e{parent}"));
        }
        let id = &format!("e{number}");
        let (ancestor, anywhere) =
            (format!("e{}", target.get(&ancestry)), format!("e{}", target.index(number + 1)));
        let signed = json!([{"type": "thinking", "thinking": text, "thinkingSignature": "c2ln"}, {"type": "text", "text": text}]);
        session = match kind {
            0 | 1 => session.user(id, text),
            2 | 3 => session.answer(id, text),
            4 => session.reply(id, "stop", signed),
            5 => session.call(id),
            6 => session.result(id, &ancestor, text),
            7 => session.reply(id, "aborted", tool_call(id)),
            8 => session.entry(id, json!({"type": "label", "targetId": anywhere, "label": text})),
            9 => session.entry(id, json!({"type": "compaction", "summary": text, "firstKeptEntryId": ancestor, "tokensBefore": 1})),
            10 => session.entry(id, json!({"type": "context_edit", "targetId": ancestor, "replacement": null})),
            11 => session.entry(id, json!({"type": "context_edit", "targetId": ancestor, "replacement": {"content": text_block(text)}})),
            12 => session.entry(id, json!({"type": "branch_summary", "fromId": anywhere, "summary": text})),
            13 => session.entry(id, json!({"type": "model_change", "provider": "mock", "modelId": text})),
            14 => session.entry(id, json!({"type": "thinking_level_change", "thinkingLevel": "low"})),
            15 => session.entry(id, json!({"type": "custom_message", "customType": "x", "content": text, "display": true})),
            _ => session.entry(id, json!({"type": "from-the-future", "message": 7, "version": [text]})),
        };
        ancestries.push(ancestry);
    }
    (session, ancestries)
}

#[test]
fn a_checkpoint_gives_the_context_that_pi_gives_at_its_entry() {
    let world = PiWorld::new();
    let mut socket = world.socket();
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(3), ..Config::default() });
    let trees = prop::collection::vec(any_move(), 1..40);
    let mut cases = Vec::new();
    let trees = (0..TREES).map(|tree| (tree, trees.new_tree(&mut runner).unwrap().current()));
    let trees = sample(TREES / 4, trees);
    for (tree, moves) in &trees {
        let (session, ancestries) = grow(Session::new(&world.repo), moves);
        let source = world.write(format!("trees/{tree}.jsonl"), session.text());
        let turns = socket.call("session.inspect", json!({"session": source}));
        for turn in
            turns["turns"].as_array().unwrap().iter().filter(|turn| turn["complete"] == true)
        {
            let pinned =
                socket.call("checkpoint.create", json!({"source": source, "entry": turn.id()}));
            let history = pinned.path("/dir").join("checkpoint.jsonl");
            let ancestry = &ancestries[turn.id()[1..].parse::<usize>().unwrap()];
            let lines = std::iter::once(0).chain(ancestry.iter().map(|entry| entry + 1));
            assert_eq!(
                read(&history),
                lines.map(|line| session.lines[line].clone() + "\n").collect::<String>()
            );
            cases.push(json!({"source": source, "entry": turn.id(), "history": history}));
        }
    }
    assert!(cases.len() > 2 * trees.len(), "only {} turns could be pinned", cases.len());

    let contexts = world.sdk(
        "const scratch = process.env.TMPDIR;
         console.log(JSON.stringify(input.map(({ source, entry, history }) => {
           const session = pi.SessionManager.open(source, scratch);
           session.branch(entry);
           const atEntry = session.buildSessionContext();
           session.createBranchedSession(entry);
           const forked = pi.SessionManager.forkFrom(history, process.cwd(), scratch);
           return { atEntry, branched: session.buildSessionContext(), forked: forked.buildSessionContext() };
         })));",
        &json!(cases),
    );
    assert_eq!(contexts.as_array().unwrap().len(), cases.len());
    for (case, context) in cases.iter().zip(contexts.as_array().unwrap()) {
        assert_ne!(context["forked"]["messages"], json!([]), "{case}");
        assert_eq!(context["forked"], context["atEntry"], "{case}");
        assert_eq!(context["forked"], context["branched"], "{case}");
    }
}
