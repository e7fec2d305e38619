//! `go` in tmux.

use super::PLAN;
use crate::support::*;

#[test]
fn it_asks_and_then_the_board_is_reviewed_and_finished_with_keys() {
    let world = World::with_plan(PLAN);
    let mut declined = world.terminal("cwctl go");
    assert_has(declined.shows(&["Start? [y/N]"]), "T02  Two");
    declined.press(&["Enter"]);
    declined.shows(&["[exit 0]"]);
    world.assert_nothing_started();

    let mut terminal = world.terminal("cwctl go --check 'test -e one'");
    terminal.shows(&["Start? [y/N]"]);
    // What starts is what was shown, though the conversation has gone on.
    world.converse(
        &Session::new(&world.repo).user("ask", "Plan it.").answer("other", "- [ ] Other"),
    );
    terminal.press(&["y", "Enter"]);
    terminal.shows(&["Go on anyway? [y/N]"]);
    terminal.press(&["y", "Enter"]);
    terminal.shows(&["> ", "T01 r", "  review  "]);
    terminal.press(&["d"]);
    terminal.shows(&["one (+1 -0)"]);
    terminal.press(&["r", "No.", "Enter"]);
    terminal.shows(&["T01 r", "rejected"]);
    terminal.press(&["a", "y"]);
    terminal.shows(&["> ", "T02 r", "  review  "]);
    terminal.shows(&["two (+1 -0)"]);
    terminal.press(&["a", "y"]);
    terminal.shows(&["> board", "ready", "Count to two"]);
    terminal.press(&["f", "y"]);
    assert_has(terminal.shows(&["[exit 0]"]), "finished  2 of 2 tasks");
    assert_eq!(read(world.repo.join("two")), "1\n");
}

#[test]
fn a_split_is_asked_for_and_a_list_that_is_edited_at_the_question_is_shown_again() {
    let world = World::with_plan("Count.");
    let mut terminal = world.terminal(r#"FAKE_SPLIT="finish '- [ ] Proposed'" cwctl go --split"#);
    terminal.shows(&["Have it split?"]);
    assert_eq!(world.workers(), 0);
    terminal.press(&["y", "Enter"]);
    assert_has(terminal.shows(&["Start? [y/N]"]), "T01  Proposed");
    world.write(&tree(&world.root.join("task-lists"))[0], "- [ ] Edited\n  finish\n");
    terminal.press(&["y", "Enter"]);
    terminal.shows(&["T01  Edited"]);
    terminal.press(&["y", "Enter"]);
    terminal.shows(&["T01 r", "  review  "]);
    terminal.press(&["q"]);
    assert_has(terminal.shows(&["[exit 0]"]), "The board goes on.");
}

#[test]
fn the_retry_of_a_task_in_conflict_is_told_to_resolve_it() {
    let task = |word| format!("- [ ] [P] Write {word}\n  echo {word} > same; finish\n");
    let world = World::with_plan(&(task("one") + &task("two")));
    world.say("go --yes").json();
    world.review("T01");
    world.say("wait T02").json();
    world.say("accept T02").run();
    let mut terminal = world.terminal("cwctl watch");
    terminal.shows(&["T02 r", "conflict"]);
    terminal.press(&["t"]);
    terminal.shows(&["to resolve its conflict?"]);
    terminal.press(&["y"]);
    terminal.shows(&["is the new attempt"]);
    world.say("wait T02").run();
    assert_has(world.prompt_of(&world.task("T02")), "conflict");
}
