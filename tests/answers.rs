//! What the user says of a task, and how they are told that it needs them.

use crate::support::*;
use std::io::{BufRead, BufReader};

const BLOCKED: &str = r"finish 'Result: blocked\nWhich port? <b>&\u001b[2J'";

/// A pipe that a hook writes lines to.
fn listen(world: &World, name: &str) -> (String, impl FnMut() -> String + use<>) {
    let path = world.path(name);
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let pipe = std::fs::File::options().read(true).write(true).open(&path).unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    (path.display().to_string(), move || lines.recv_timeout(PATIENCE).unwrap())
}

#[test]
fn an_answer_spends_no_retry_of_an_unattended_board() {
    let world = World::new();
    let todo = format!(
        "- [ ] T1 One\n  [[ $prompt == *'is attempt '3* ]] && touch good && finish || {BLOCKED}\n"
    );
    world.board(&todo, "--accept-on-check --retries 1").flag("--check", "[ -f good ]").json();
    let need = world.say("plan wait").json_exiting(3)["attention"][0].take();
    assert_eq!(need["kind"], "blocked");
    assert_has(&need["message"], "Which port?");
    assert_has(&world.say("inbox").json()["items"][0]["text"], "Which port?");
    assert_lacks(world.say("plan status").text(), "\x1b");
    world.say("answer T1").refused(2, "invalid-input");
    world.say("answer T1 --alow").refused(2, "invalid-input");

    // That attempt fails its check, and the one retry mends it.
    world.say("answer T1 8080").json();
    let board = world.say("plan wait").json();
    assert_eq!((board.str("/state"), &board["tasks"][0]["attempts"]), ("ready", &json!(3)));
    assert_has(world.prompt_of(&world.task("T1")), "> Answer: 8080");
}

#[test]
fn of_two_answers_at_once_one_counts() {
    let world = World::new();
    let blocked = world.run(BLOCKED);
    let racing = ["one", "two"].map(|text| world.on("answer", &blocked).args([text]).spawn());
    let mut codes = racing.map(|answer| answer.finish().code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(3)]);
    assert_eq!(world.say("list").json().each("runs", "id").len(), 2);
}

#[test]
fn a_stopped_board_and_a_run_that_asked_nothing_take_no_answer() {
    let world = World::new();
    assert_has(
        world.on("answer", &world.run("finish")).args(["Yes"]).refused(3, "wrong-state"),
        "has asked nothing",
    );
    world.board(&format!("- [ ] T1 One\n  {BLOCKED}\n"), "").json();
    world.rested();
    world.say("plan stop").json();
    assert_has(world.say("answer T1 8080").refused(3, "wrong-state"), "was stopped");
}

#[test]
fn every_note_reaches_all_later_attempts_in_order() {
    let world = World::new();
    let first = world.ended(&world.isolated("touch made; finish").json());
    world.on("reject", &first).flag("--note", "NOTE-1").json();
    world.on("reject", &first).flag("--note", "NOTE-2").json();
    let second = world.on("retry", &first).args(["--wait", "--note", "NOTE-3"]).json();
    world.on("send", &second).args(["NOTE-4"]).refused(3, "wrong-state");
    let third =
        world.on("retry", &second).args(["--wait", "--continue", "--note", "NOTE-5"]).json();
    assert_has(read(third.path("/sessionFile")), second.str("/sessionId"));
    let fourth = world.on("retry", &third).args(["--wait"]).json();
    assert_lacks(read(fourth.path("/sessionFile")), third.str("/sessionId"));
    let prompt = world.prompt_of(&fourth);
    let notes = Vec::from_iter(prompt.lines().filter_map(|line| line.strip_prefix("> NOTE-")));
    assert_eq!(notes, ["1", "2", "3", "4", "5"]);
    assert_has(world.on("logs", &second).text(), "  What to do differently:\n  NOTE-3\n");
}

#[test]
fn a_need_and_a_finished_board_are_each_told_once_on_the_desktop_and_to_the_hook() {
    let world = World::new();
    let ((hook, mut next_hooked), (desktop, mut next_shown)) =
        (listen(&world, "hook"), listen(&world, "desktop"));
    world.settings_file(&format!("hooks.Need = 'cat > {hook}'"));
    world.script("bin/notify-send", &format!("echo \"$*\" > {desktop}"));
    let mut next_alert = || serde_json::from_str::<Value>(&next_hooked()).unwrap();
    let board = world.board(&format!("- [ ] T1 One\n  touch made; {BLOCKED}\n"), "").json();
    let alert = next_alert();
    assert_eq!(
        [alert.str("/hook"), alert.str("/kind"), alert.str("/subject"), alert.str("/task")],
        ["Need", "blocked", board.id(), "T1"]
    );
    assert_has(&alert["remedy"], "cwctl answer");
    assert_has(next_shown(), r"Which port? &lt;b&gt;&amp;\\x1b");

    world.say("daemon restart").text();
    world.settings_file(&format!("hooks.Need = 'cat > {hook}'\nnotifications.desktop = false"));
    world.say("answer T1 8080").json();
    assert_eq!(next_alert()["kind"], "review");
    world.settings_file(&format!("hooks.Need = 'cat > {hook}'"));
    world.say("accept T1").json();
    assert_eq!(next_alert()["kind"], "ready");
    assert_has(next_shown(), "every task is integrated");

    let alone = world.run(BLOCKED);
    assert_eq!(next_alert()["subject"], alone.id());
}

#[test]
fn a_question_is_answered_in_watch() {
    let world = World::new();
    world.board(&format!("- [ ] T1 One\n  {BLOCKED}\n"), "").json();
    world.rested();
    let mut terminal = world.terminal("cwctl watch");
    terminal.shows(&["T1", "blocked"]);
    terminal.press(&["m"]);
    terminal.shows(&["Which port?"]);
    terminal.press(&["8080", "Enter"]);
    terminal.shows(&["is answered"]);
    terminal.press(&["q"]);
    assert_has(world.prompt_of(&world.ended(&world.task("T1"))), "> Answer: 8080");
}
