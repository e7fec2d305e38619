mod formats;
mod whole;

use super::*;

fn in_order(text: &str, order: Order) -> Result<Checklist> {
    Checklist::read(text, Options { order, env: &Environment::default(), tag: None })
}

fn list(text: &str) -> Checklist {
    in_order(text, Order::Written).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The open tasks, as in `T01 T02|T03`, where the last two run side by side.
fn waves(text: &str) -> String {
    let mut open = list(text).items;
    open.retain(|item| !item.is_ticked);
    open.sort_by_key(|item| item.wave);
    let ids = |wave: &[Item]| Vec::from_iter(wave.iter().map(|item| &*item.id)).join("|");
    Vec::from_iter(open.chunk_by(|one, other| one.wave == other.wave).map(ids)).join(" ")
}

fn warnings(text: &str) -> Vec<String> {
    list(text).warnings.into_iter().map(|warning| warning.message).collect()
}

/// Each task as `id title <stated prerequisites`.
fn read(markdown: &str) -> Vec<String> {
    let items = in_order(markdown, Order::SideBySide)
        .unwrap_or_else(|error| panic!("{error}: {markdown}"))
        .items;
    let shown = |item: &Item| {
        let after: String = item.after.iter().map(|&at| format!(" <{}", items[at].id)).collect();
        format!("{} {}{after}{}", item.id, item.title, if item.is_ticked { " (done)" } else { "" })
    };
    items.iter().map(shown).collect()
}

fn only(markdown: &str) -> Item {
    list(markdown).items.remove(0)
}

fn refusal(markdown: &str) -> String {
    in_order(markdown, Order::Written).unwrap_err().message
}

#[test]
fn an_id_is_read_however_it_is_dressed_and_a_word_is_not_one() {
    for title in [
        "T01 Lex",
        "T01: Lex",
        "**T01** Lex",
        "**T01:** Lex",
        "**T01: Lex**",
        "`T01` — Lex",
        "[T01] Lex",
        "(T01) Lex",
        "T01. Lex",
        "Task T01: Lex",
    ] {
        assert_eq!(read(&format!("- [ ] {title}")), ["T01 Lex"], "{title}");
    }
    for (title, expected) in [
        ("Task 7: Lex", "7 Lex"),
        ("2.3 Lex", "2.3 Lex"),
        ("#4 Lex", "4 Lex"),
        ("API-12 Lex", "API-12 Lex"),
        ("Lex\n  - id: lexer", "lexer Lex"),
        ("OAuth2 login", "T01 OAuth2 login"),
        ("3 retries", "T01 3 retries"),
        ("Task queue", "T01 Task queue"),
    ] {
        assert_eq!(read(&format!("1. [ ] {title}").replace("\n  ", "\n   ")), [expected]);
    }
}

#[test]
fn prerequisites_are_read_in_each_usual_form() {
    for form in [
        "\n  - after: T01, T02",
        "\n\t- After: T01 T02",
        "\n  - **Depends on:** `T01` and `T02`.",
        "\n  - _deps_: t1; 2",
        "\n  blocked by: Task 1 (its tokens), #2",
        "\n  - after: T01–T02",
        "\n  - after: T01-T02",
        "\n  - after: Lex, \"parse\"",
        "\n  - after:\n    - T01\n    - T02",
        "\n  - after: T01\n  - after: T02",
        "\n\u{a0}\u{a0}• after:\u{a0}T01, T02",
        " (after T01 and T02)",
        " _(depends on: T01, T02)_",
    ] {
        let tasks = read(&format!(
            "- [ ] T01 Lex\n  - after: none\n- [ ] T02 Parse\n- [ ] T03 Join{form}\n"
        ));
        assert_eq!(tasks, ["T01 Lex", "T02 Parse", "T03 Join <T01 <T02"], "{form}");
    }
    assert_eq!(
        read("- [ ] Log in (after the 2nd redirect)\n  ```\n  after: T09\n  ```"),
        ["T01 Log in (after the 2nd redirect)"]
    );
}

#[test]
fn files_and_checks_keep_their_stars_and_lose_their_remarks() {
    for files in [
        "src/**, a/*/b/*.rs",
        "`src/**` (new), and `a/*/b/*.rs`",
        "src/** (new), a/*/b/*.rs",
        "\n    - src/**\n    - a/*/b/*.rs",
    ] {
        assert_eq!(
            only(&format!("- [ ] A\n  - files: {files}\n  - role: review")).files,
            ["src/**", "a/*/b/*.rs"]
        );
    }
    assert_eq!(only("- [ ] A\n  - files: **/*.rs").files, ["**/*.rs"]);
    for (check, expected) in [
        ("test -f a_b_ && ls *.rs", "test -f a_b_ && ls *.rs"),
        ("`cargo test` passes", "cargo test"),
        ("\n    ```sh\n    make\n    make test\n    ```", "set -e\nmake\nmake test"),
        ("`a`\n  - check: `b`", "(a\n) && (b\n)"),
    ] {
        assert_eq!(only(&format!("- [ ] A\n  - **Check:** {check}")).check.unwrap(), expected);
    }
}

#[test]
fn nested_boxes_are_steps_unless_they_stand_as_tasks() {
    assert_eq!(
        read("- [ ] Lex\n  - [x] Digits\n  - [ ] Words\n- [X] Plan"),
        ["T01 Lex", "T02 Plan (done)"]
    );
    assert_eq!(read("- [ ] 1. Lex\n  - [ ] 1.1 Digits\n  - [ ] 1.2 Words"), ["1 Lex"]);
    assert_eq!(
        read(
            "- [ ] Front\n  - [ ] T01 Lex\n  - [ ] T02 Parse\n- [ ] Back\n  - after: Front\n  - [ ] T03 Emit"
        ),
        ["T01 Lex", "T02 Parse", "T03 Emit <T01 <T02"]
    );
    assert_eq!(
        read(
            "# Plan\n## Task 1: Lex\n- [x] Digits\n## Task 2: Parse\n**Depends on:** Task 1\n\n- [x] Sums\n- [ ] Calls\n## Phase 2\n- [ ] Emit\n- [ ] Link"
        ),
        ["1 Lex (done)", "2 Parse <1", "T03 Emit", "T04 Link"]
    );
    assert_eq!(
        read("## 1. Front\n- [ ] Lex\n- [ ] Parse\n> - [ ] Quoted\n```\n- [ ] Code\n```"),
        ["T01 Lex", "T02 Parse"]
    );
    assert_eq!(
        only("- [ ] Lex\n  Mind tabs.\n  - [ ] Digits\n\nNotes.").details,
        "Mind tabs.\n- [ ] Digits"
    );
}

#[test]
fn each_mistake_names_its_line() {
    for (markdown, expected) in [
        ("- [ ] T01 A\n\n- [ ] t01: B", "line 3: the id `t01` is that of line 1 too"),
        (
            "- [ ] T01 A\n- [ ] T02 B\n  - after: T01, T09",
            "line 3: the prerequisite `T09` is not a task",
        ),
        (
            "- [ ] T01 A (after T01)",
            "line 1: the prerequisites form a cycle: T01 (line 1) after T01",
        ),
        (
            "- [ ] T00 (after T01)\n- [ ] T01 (after T02)\n- [ ] T02 (after T01)",
            "line 2: the prerequisites form a cycle: T01 (line 2) after T02 (line 3) after T01",
        ),
        (
            "- [ ] T01 A\n- [ ] T02 B (depends on T01, T07)",
            "line 2: the prerequisite `T07` is not a task",
        ),
        (
            "- [ ] Lex\n- [ ] Parse\n  - after: Lexx",
            "line 3: the prerequisite `Lexx` is not a task",
        ),
        ("- [ ] A\n\x1b[32m- [ ] B\x1b[0m", "line 2 begins with a terminal's colour code"),
        ("- [ ] A\n- [ ]", "line 2: the task has no text"),
        (
            "- [ ] 1. A\n## Task Dependency Graph\n```json\n{\"waves\": [\n  oops]}\n```",
            "line 5: the dependency graph cannot be read",
        ),
        ("- [ ] A\n  - check: grep “a” b", "line 2: the check has curly quotes"),
        ("- [ ] A\n  - role: a\n  - role: b", "line 3: the task has a `role` already"),
        ("\n  \n", "it has no task"),
    ] {
        assert_eq!(refusal(markdown), expected);
    }
    let warnings = list("- [ ] A\n  - afer: T02\n  - note: fine").warnings;
    assert_eq!(
        Vec::from_iter(warnings.iter().map(|warning| &*warning.message)),
        ["line 2: `afer:` is read as text. Did you mean `after`?"]
    );
}

#[test]
fn waves_follow_the_longest_chain_of_open_tasks() {
    let markdown = "- [x] A\n- [ ] B (after 1)\n- [ ] C (after 2)\n- [ ] D\n- [ ] E (after 3, 4)";
    let waves = |order| {
        Vec::from_iter(in_order(markdown, order).unwrap().items.iter().map(|item| item.wave))
    };
    assert_eq!(
        (waves(Order::Written), waves(Order::Strict)),
        (vec![0, 1, 2, 1, 3], vec![0, 1, 2, 3, 4])
    );
}

#[test]
fn ticking_changes_nothing_but_the_boxes() {
    let text = "\u{feff}* [ ] Front \r\n  * [] T01 Lex [x]\r\n    * [~] Digits\r\n  * [X] T02 Parse\r\n* [ ] T03 Emit";
    let list = list(&cwctl_protocol::input::decode(text.as_bytes()).unwrap());
    assert_eq!(
        list.tick(text, &[0]).unwrap(),
        "\u{feff}* [x] Front \r\n  * [x] T01 Lex [x]\r\n    * [x] Digits\r\n  * [X] T02 Parse\r\n* [ ] T03 Emit"
    );
    assert_eq!(
        only("- [ ] A\n  - [ ] b  c").definition(),
        only("* [x] A\n    * [x] b c").definition()
    );
}

#[test]
fn numbered_steps_stay_in_their_task() {
    for step in ["Step 1: Try", "**Step 1: Try**", "1. Try", "1.1 Try"] {
        let boxes = format!("- [ ] T01 Lex\n  - [ ] {step}\n- [ ] T02 Parse\n  - [ ] {step}");
        let headings = format!("## T01 Lex\n- [ ] {step}\n## T02 Parse\n- [ ] {step}");
        assert_eq!([read(&boxes), read(&headings)], [["T01 Lex", "T02 Parse"]; 2], "{step}");
    }
    assert_eq!(
        read("- [ ] T1 Front\n  - [ ] T10 Lex\n- [ ] Back\n  - [ ] Task 2: Emit"),
        ["T1 Front", "T10 Lex <T1", "2 Emit"]
    );
}

#[test]
fn a_struck_task_is_left_out_and_a_phase_can_be_waited_for() {
    assert_eq!(
        read("- [ ] ~~T001 Lex~~ (dropped)\n- [ ] T003 ~~Parse~~\n- [ ] ~~Emit~~ Link"),
        ["T001 Lex (dropped) (done)", "T003 Parse (done)", "T04 Emit Link"]
    );
    assert_eq!(
        read("## Phase 1: Front\n- [ ] Lex\n- [ ] Parse\n## Phase 2 (after Phase 1)\n- [ ] Emit"),
        ["T01 Lex", "T02 Parse", "T03 Emit <T01 <T02"]
    );
}

#[test]
fn what_may_be_meant_otherwise_is_pointed_out() {
    let kinds = |rest: &str| {
        let list = in_order(&format!("- [ ] T01 Lex\n{rest}"), Order::SideBySide).unwrap();
        Vec::from_iter(list.warnings.into_iter().map(|warning| warning.kind.to_string())).join(" ")
    };
    for (rest, expected) in [
        ("- [ ] T02 Parse — after T01", "todo-order"),
        ("- [ ] T02 Parse\n  - Requires: `T01`.", "todo-order"),
        ("- [ ] T02 Parse (after T01)\n- [ ] T03 Use T01 (after T02)", ""),
        ("  For T02.\n- [ ] T02 Parse (after T01)", ""),
        ("- [-] T02 Parse", "todo-box"),
        ("  - Check: that the user can log in", "todo-field"),
    ] {
        assert_eq!(kinds(rest), expected, "{rest}");
    }
}

#[test]
fn a_tick_on_a_task_leaves_the_task_under_it_open() {
    let text = "- [ ] T1 Outer\n  - [ ] Inner (depends on T1)\n";
    let (pinned, ticked) = (list(text), text.replacen("[ ]", "[x]", 1));
    assert!(!pinned.find_in(text, &ticked).unwrap().0.items[1].is_ticked);
    assert_eq!(read(&ticked), ["T1 Outer (done)", "T02 Inner <T1"]);
}

#[test]
fn files_that_are_described_in_words_limit_nothing() {
    for files in ["Various", "\n    - `a.rs`\n    - the pages that have GitHub/Live links"] {
        let text = format!("- [ ] Do\n  - Files: {files}");
        assert_eq!(only(&text).files, [""; 0]);
        assert!(warnings(&text)[0].contains("described and not named"));
    }
    let text =
        "- [ ] Do\n  - Files:\n    - `a.rs`\n    - Test: none\n    - Docs:\n    - all in docs/";
    assert_eq!(only(text).files, ["a.rs", "docs/"]);
}

#[test]
fn what_only_looks_like_a_prerequisite_or_like_work_is_neither() {
    assert_eq!(waves("- [ ] A\n- [ ] Rename\n  - Before: `uid`\n  - After: `userId`"), "T01 T02");
    assert_eq!(
        waves("# Now\n- [ ] A\n# Later (not now)\n- [ ] B\n# Later steps\n- [ ] C"),
        "T01 T02"
    );
    assert_eq!(waves("## Task 1: A ⏭️ SKIPPED\n## Task 2: B"), "2");
    assert_eq!(list("---\n\ndescription: x\n---\n# Title\n- [ ] A").title, "Title");
}

#[test]
fn a_box_with_no_bullet_and_a_task_that_the_stated_order_forgets_are_pointed_out() {
    assert!(warnings("- [ ] A\n\n[ ] B")[0].starts_with("line 3: this box has no"));
    let text = "- [ ] T1 A\n- [ ] T2 B\n- [ ] T3 C (after: T1)\n- [ ] T4 D";
    assert_eq!(waves(text), "T1|T2|T4 T3");
    assert!(warnings(text)[0].contains("starts at once: T4;"));
    assert_eq!(warnings(&format!("{text} (after: none)")), [""; 0]);
}
