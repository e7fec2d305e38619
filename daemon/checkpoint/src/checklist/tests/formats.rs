//! The lists that other tools write.

use super::*;

#[test]
fn a_task_comes_after_the_one_above_unless_the_list_says_otherwise() {
    for (text, expected) in [
        ("- [ ] Lex\n- [ ] Parse\n- [ ] Test", "T01 T02 T03"),
        ("- [ ] Lex\n- [x] Parse\n- [ ] Test", "T01 T03"),
        ("- [ ] T1 A\n- [ ] T2 [P] B\n- [ ] T3 [P] [US1] C\n- [ ] T4 D", "T1 T2|T3 T4"),
        ("- [ ] 1. (P) A\n- [ ] 2. B (P)\n- [ ] 3. C\n- [ ] 4. (P) D", "1|2 3 4"),
        ("## One\n- [ ] T1 [P] A\n## Two\n- [ ] T2 [P] B\n- [ ] T3 [P] C", "T1 T2|T3"),
        ("- [ ] T1 A\n- [ ] T2 B\n- [ ] T3 C (depends on T1)\n- [ ] T4 D", "T1 T2|T3 T4"),
        ("- [ ] T1 A\n- [ ] T2 B\n  - Depends on: none (other files)\n- [ ] T3 C", "T1|T2 T3"),
        // A phase waits for the whole phase above, whatever one of its tasks names.
        ("## One\n- [ ] T1 A\n- [ ] T2 B\n## Two\n- [ ] T3 C (depends on T1)", "T1 T2 T3"),
        (
            "## Phase 1\n- [ ] A\n## Phase 2\n- [ ] B\n## Phase 3\n**Depends on:** Phase 1\n\n- [ ] C\n- [ ] D\n## Phase 4\n- [ ] E",
            "T01 T02|T03 T04 T05",
        ),
        // What waits for a later task makes no cycle with the written order.
        ("- [ ] T1 A (depends on T3)\n- [ ] T2 B\n- [ ] T3 C", "T3 T1 T2"),
        // `after:` states the whole order.
        ("- [ ] T1 A\n- [ ] T2 B\n- [ ] T3 C (after: T1)", "T1|T2 T3"),
        ("- [ ] T1 A\n  - after: none\n- [ ] T2 B", "T1|T2"),
        ("- [ ] T1 A\n- [ ] T2 B\n  - After: the page loads in a second\n- [ ] T3 C", "T1 T2 T3"),
    ] {
        assert_eq!(waves(text), expected, "{text}");
    }
    assert_eq!(only("- [ ] T1 [P] [US1] Match `src/**/*.rs`").title, "[US1] Match `src/**/*.rs`");
}

#[test]
fn a_sentence_gives_the_tasks_that_it_names_and_never_refuses_the_file() {
    for (statement, after) in [
        ("Task 1 being merged.", vec![0]),
        ("Tasks 1 and 2 must be green", vec![0, 1]),
        ("the lexer (Task 1), but not Task 2", vec![0]),
        ("Task 1; blocks Task 4", vec![0]),
        ("1.1", vec![0]),
        // These name no task, so the written order holds.
        ("the 2 new keys from operations", vec![1]),
        ("`serde`, `toml`", vec![1]),
        ("US1, US2", vec![1]),
    ] {
        let text = format!(
            "### Task 1: A\n- [ ] 1.1 a\n### Task 2: B\n### Task 3: C\n**Depends on:** {statement}\n### Task 4: D"
        );
        assert_eq!(list(&text).items[2].after, after, "{statement}");
    }
    let elsewhere =
        "# Mill\n**Depends on**: `002-wheel` (shipped)\n**Prerequisites**: T9\n\n- [ ] T001 A";
    assert_eq!((waves(elsewhere), warnings(elsewhere)), ("T001".to_owned(), vec![]));
}

#[test]
fn a_sentence_is_never_a_check() {
    let check = |text: &str| only(&format!("- [ ] A\n  - Check: {text}")).check;
    for sentence in [
        "the wheel turns",
        "flour reaches 3 kg",
        "make sure it turns",
        "test passes",
        "cargo test passes",
        "Run the tests.",
        "run `a`, then `b`",
        "`grep -r TODO src` finds nothing",
        "`src/mill.rs` has the struct",
        "`src/mill.rs`",
        "the “wheel” turns",
        "\n    - the wheel turns\n    - `make`",
    ] {
        assert_eq!(check(sentence), None, "{sentence}");
    }
    for command in [
        "true",
        "make clean",
        "go test ./...",
        "npm run build && npm test",
        "./verify",
        "scripts/check.sh all",
        "CI=1 yarn test",
        "grep -q 'it is the one' log",
        "mill-lint --strict",
    ] {
        assert_eq!(check(command).as_deref(), Some(command));
    }
    assert_eq!(check("`mill grind`").as_deref(), Some("mill grind"));
    let step = "### Task 1: A\n- [ ] **Step 1: Fill**\n  Check: `ls`\n- [ ] **Step 2: Turn**";
    assert_eq!((waves(step), only(step).check), ("1".to_owned(), None));
}

#[test]
fn no_open_box_with_an_id_is_lost() {
    for (text, expected) in [
        ("- [ ] T1 A\n- [ ] T2 B\n  - [ ] T1a Test A", "T1 T2 T1a"),
        ("- [x] T1 A\n  - [ ] T2 B\n- [ ] T3 C", "T2 T3"),
        ("- [x] 1. A\n  - [x] 1.1 a\n  - [ ]* 1.2 b\n- [ ] 2. B", "1.2 2"),
        ("- [ ] 1. A\n- [ ]* 1.1 a", "1 1.1"),
        ("- [!] T1 A\n- [?] T2 B\n- [P] marks a parallel task", "T1 T2"),
        ("- [ ] ~~T1 A~~\n  - [ ] T2 B\n- [ ] T3 C", "T3"),
        ("## One\n- [ ] 1. A\n- [ ] 2. B\n## Two\n- [ ] 1. C", "T01 2 T03"),
        ("- [ ] S3 upload\n- [ ] S3 download", "T01 T02"),
    ] {
        assert_eq!(waves(text), expected, "{text}");
    }
    assert_eq!(only("- [ ] S3 upload\n- [ ] S3 download").title, "S3 upload");
    assert_eq!(
        warnings("- [x] A\n  - [ ] b\n- [ ] C\n\nText.\n\n    - [ ] Too deep"),
        [
            "line 1: \"A\" is marked as done, so no worker gets its 1 open box",
            "line 7: Markdown does not read this as a list item, so it is no task; check its indentation, and that it is in no comment"
        ]
    );
}

#[test]
fn a_task_may_be_a_heading_with_no_box() {
    let text = "# Mill\n## Phase 1\n### Task 1: A\nText.\n#### Notes\nMore.\n### Task 2: B ✅\n### Task 3: C\n**Status:** Done\n### Task 4: D\n- [ ] d\n## Progress\n- [ ] Task 1: A";
    assert_eq!(waves(text), "1 4");
    let list = list(text);
    assert_eq!((&*list.title, &*list.items[0].details), ("Mill", "Text.\n#### Notes\nMore."));
    assert_eq!(list.tick(text, &[0]).unwrap(), text.replace("[ ] Task 1", "[x] Task 1"));

    let quoting = "### Task 1: A\n```markdown\n# Readme\n```sh\n# build\nmake\n```\n- [ ] An example\n```\n### Task 2: B";
    assert_eq!(waves(quoting), "1 2");
    assert!(only(quoting).details.ends_with("- [ ] An example\n```"));
    let files = "### Task 1: A\n**Files:**\n- Modify: `src/a.rs:10-20`, `:31`\n- Test: tests/a.rs\n### Task 2: B\n**Files:** none (it only reads)";
    let items = super::list(files).items;
    assert_eq!(
        (&items[0].files[..], items[1].files.len()),
        (&["src/a.rs", "tests/a.rs"].map(String::from)[..], 0)
    );
}

#[test]
fn a_closing_checklist_is_context_and_prose_is_one_task() {
    let text = "## Work\n- [ ] T1 A\n## Testing\n- [ ] Write tests\n## Definition of done\n- [ ] Lint is clean";
    let list = list(text);
    assert_eq!(waves(text), "T1 T02");
    assert!(list.context.ends_with("- [ ] Lint is clean"));
    assert!(list.tick(text, &[0, 1]).unwrap().ends_with("[ ] Lint is clean"));
    assert_eq!(waves("# Verification\n- [ ] A\n- [ ] B"), "T01 T02");
    for (prose, title) in [
        ("Two things:\n\n1. Lex.\n2. Parse (needs 1).", "Two things:"),
        ("---\nname: mill\n---\n# Mill\n### Step 1: A\n### Step 2: B", "Mill"),
        ("# **Mill**\n## Changes\nTurn it.\n## Verification\n- [ ] It turns", "Mill"),
    ] {
        let list = super::list(prose);
        assert_eq!((&list.form, list.items.len()), (&Form::Prose, 1), "{prose}");
        assert_eq!((&*list.items[0].title, &*list.items[0].details), (title, prose));
    }
}

#[test]
fn kiros_graph_gives_the_order_and_makes_tasks_of_the_steps_that_it_names() {
    let text = "- [ ] 1. A\n  - [ ] 1.1 a\n  - [ ] 1.2 b\n- [ ] 2. B\n- [ ] 2.1 c\n- [ ] 3. Checkpoint\n\n## Task Dependency Graph\n```json\n{\"waves\": [{\"id\": 0, \"tasks\": [\"1.1\", \"2.1\"]}, {\"tasks\": [\"1.2\"]}]}\n```\n";
    assert_eq!(waves(text), "1.1|2.1 1.2 3");
    let ticked = list(text).tick(text, &[0, 2]).unwrap();
    assert!(
        ticked.starts_with("- [ ] 1. A\n  - [x] 1.1 a\n  - [ ] 1.2 b\n- [x] 2. B\n- [x] 2.1 c\n")
    );
}

#[test]
fn task_masters_json_is_read_and_ticked_in_place() {
    let tasks = r#"[
 {"id": 1, "title": "A", "status": "done", "dependencies": []},
 {"id": 2, "title": "B", "details": "Turn it.", "testStrategy": "Watch it.", "status": "pending", "dependencies": ["1"],
  "subtasks": [{"id": 1, "title": "b", "status":"review"}]},
 {"id": 3, "title": "C", "status": "in-progress", "dependencies": []},
 {"id": 4, "title": "D", "dependencies": ["2.1", 3]}]"#;
    let (untagged, other) =
        (format!(r#"{{"tasks": {tasks}}}"#), r#"{"tasks": [{"id": "x", "title": "X"}]}"#);
    let tagged = format!(r#"{{"master": {untagged}, "next": {other}}}"#);
    for text in [tasks, &untagged, &tagged] {
        assert_eq!(waves(text), "2|3 4");
        let list = list(text);
        assert_eq!(list.items[1].line, 3);
        assert!(list.items[1].details.ends_with("testStrategy: Watch it.\n\n- [ ] 1. b"));
        let ticked = text.replace("\"pending\"", "\"done\"").replace("\"review\"", "\"done\"");
        assert_eq!(list.tick(text, &[1]).unwrap(), ticked);
        assert_eq!(waves(&list.tick(text, &[1, 3]).unwrap()), "3");
    }
    assert_eq!(warnings(&tagged), ["only the tag `master` is read, and not next"]);
    let options =
        Options { order: Order::Written, env: &Environment::default(), tag: Some("next") };
    assert_eq!(Checklist::read(&tagged, options).unwrap().items[0].id, "x");
    for (text, expected) in [
        (tagged.replace("master", "main"), "these tags all have open tasks: main, next"),
        (untagged.replace("\"2.1\"", "9"), "line 6: the prerequisite `9` is not a task"),
        (r#"{"name": "app"}"#.to_owned(), "it is JSON, and has no list of `tasks`"),
    ] {
        assert_eq!(refusal(&text), expected);
    }
    assert!(refusal(&untagged.replace("3]}", "3],}")).contains("line 6"));
}

#[test]
fn a_list_past_a_limit_is_refused() {
    assert_eq!(refusal(&"- [ ] A\n".repeat(501)), "it has over 500 tasks");
    assert_eq!(refusal(&("- ".repeat(60_000) + "x")), "line 1: the list is nested over 64 deep");
    let nested: String = (0..70).map(|depth| format!("{}- [ ] A\n", "  ".repeat(depth))).collect();
    assert_eq!(refusal(&nested), "line 65: the list is nested over 64 deep");
}
