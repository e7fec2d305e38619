//! What a person sees.

use crate::support::*;
use std::io::Read;

const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}\u{202e}\r";

#[test]
fn escape_sequences_in_a_preview_task_or_report_are_shown_as_text() {
    let world = World::new();
    let checkpoint = world.pin(&Session::new(&world.repo).answer("plan", HOSTILE), "plan").json();
    let quoted = json!(format!("{HOSTILE}end")).to_string();
    let script = format!("echo '{HOSTILE}' >&2; finish '{}'; exit 1", quoted.trim_matches('"'));
    let run =
        world.ended(&world.start_from(checkpoint.id(), &script).flag("--task-id", HOSTILE).json());
    for words in [
        &["inspect", "../session.jsonl"][..],
        &["checkpoint", "--show", checkpoint.id()],
        &["status", run.id()],
        &["wait", run.id()],
        &["list"],
        &["report", run.id()],
        &["logs", run.id()],
        &["logs", run.id(), "--stream", "stderr"],
        &["status", HOSTILE],
    ] {
        for json in [&[][..], &["--json"]] {
            let Outcome { stdout, stderr, .. } = world.cwctl(words).args(json).run();
            let shown = stdout + &stderr;
            assert_has(&shown, "]0;owned");
            assert!(
                !shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r']),
                "{words:?}: {shown:?}"
            );
        }
    }
}

/// What a command shows on a terminal of this width.
fn on_terminal(mut command: Cmd, columns: u16) -> String {
    let size = nix::pty::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let status =
        command.command.env("TERM", "xterm").stdout(terminal.slave.try_clone().unwrap()).status();
    assert!(status.unwrap().success());
    // Other tests' children may hold the terminal open, so its end is marked instead of awaited.
    nix::unistd::write(&terminal.slave, b"\0").unwrap();
    let shown =
        std::io::BufReader::new(std::fs::File::from(terminal.master)).bytes().map(Result::unwrap);
    String::from_utf8(shown.take_while(|&byte| byte != 0).collect()).unwrap()
}

#[test]
fn tables_fit_the_terminal_and_colour_can_be_turned_off() {
    let world = World::new();
    let run =
        world.start("finish").args(["--wait", "--task-id", &"a long name ".repeat(20)]).json();
    assert_has(on_terminal(world.cwctl(["list"]), 80), "\x1b[32mfinished-unreviewed");
    for columns in [40, 60, 80, 120] {
        let table = on_terminal(world.cwctl(["list"]).env("NO_COLOR", "1"), columns);
        assert_lacks(&table, "\x1b");
        assert_has(&table, run.id());
        assert_has(&table, "finished-unreviewed");
        assert!(table.lines().all(|line| line.chars().count() <= columns.into()), "{table}");
    }
    assert_lacks(world.cwctl(["list"]).env("TERM", "xterm").text(), "\x1b");
}

#[test]
fn a_reader_that_has_had_enough_is_no_error_but_a_full_disk_is() {
    let world = World::new();
    let run = world.run("finish \"$(yes 'line\\n' | head -n 40000 | tr -d '\\n')\"");
    for words in [["report", run.id()], ["logs", run.id()]] {
        let mut command = world.cwctl(words).spawn();
        command.line();
        command.close_stdout();
        assert_eq!(command.finish().exits(0).stderr, "");
    }
    assert_has(
        world.shell(&format!("cwctl report {} > /dev/full", run.id())).run().exits(3).stderr,
        "No space left",
    );
}

#[test]
fn the_ending_under_a_transcript_has_a_line_of_its_own() {
    let world = World::new();
    let run = world.exec("--wait", "printf abc").json();
    assert_eq!(world.cwctl(["logs", run.id()]).text(), "abc\n[finished-unreviewed]\n");
    assert_eq!(world.cwctl(["logs", run.id(), "--stream", "stdout"]).text(), "abc");
}

#[test]
fn errors_say_what_is_wrong_and_what_to_do() {
    let world = World::new();
    let mut shown = String::new();
    for line in [
        "strat",
        "start --modle x",
        "start --timeout-seconds inf",
        "start",
        "status",
        "status nothing",
        "status c-bcdfghjk",
        "wait r1-bcd 60",
        "wait 5s r1-bcd",
        "wait --timeout 5 r1-bcd",
        "wait p-bcdfgh",
        "exec",
        "checkpoint",
        "checkpoint d41f7a90",
        "prune --older-than 7",
        "inspect gone.jsonl",
        "daemon",
    ] {
        let Outcome { code, stdout, stderr } = world.cwctl(line.split(' ')).run();
        shown += &format!("$ cwctl {line}\n{stdout}{stderr}[{}]\n\n", code.unwrap());
        world.cwctl(line.split(' ')).json_exiting(2).str("/error/hint");
    }
    insta::assert_snapshot!(shown.replace(world.path("").to_str().unwrap(), "/"));
}

#[test]
fn a_list_shows_an_unnamed_command_by_its_words() {
    let world = World::without_agent();
    world.cwctl(["exec", "--wait", "--", "sh", "-c", "exit 0"]).text();
    world.cwctl(["exec", "--wait", "--task-id", "lint", "--", "sh", "-c", ": named"]).text();
    world.cwctl(["exec", "--wait", "--shell", "--", "cd / && true"]).text();
    let table = world.cwctl(["list"]).text();
    assert_has(&table, " cd / && true ");
    assert_has(&table, " sh -c 'exit 0' ");
    assert_has(&table, " lint ");
    let runs = world.cwctl(["list"]).json();
    let status =
        |at: usize| world.cwctl(["status", runs["runs"][at]["id"].as_str().unwrap()]).text();
    assert_has(status(1), " command lint: sh -c ': named'\n");
    assert_has(status(2), " command: sh -c 'exit 0'\n");
}

#[test]
fn a_line_break_in_a_command_is_never_shown_as_a_space() {
    let (world, script) = (World::without_agent(), "true\ncat\n");
    let run = world.cwctl(["exec", "--write", "--check", script, "--shell", "--", script]).text();
    let run = run.lines().next().unwrap();
    world.cwctl(["schedule", "add", "--cron", "0 0 1 1 *", "--shell", "--", script]).text();
    assert_has(world.say("lease list").text(), r"-c 'true\ncat\n'");
    world.cwctl(["send", run, "--eof"]).text();
    assert_eq!(world.cwctl(["wait", run]).text().matches(r"true\ncat").count(), 2);
    for view in ["list", "inbox me", "schedule list"] {
        assert_has(world.say(view).text(), r"true\ncat");
    }
}

#[test]
fn a_status_and_a_schedule_show_all_that_will_run() {
    let world = World::without_agent();
    let script = format!("cat; : {} last", "long".repeat(40));
    let status = world.on("status", &world.exec("--check true", &script).json()).text();
    assert_has(&status, &script);
    assert_has(&status, "\ncheck       true\n");
    assert_has(
        world.say("schedule add --in 1h --write --timeout 5 --check make -- true").text(),
        "\noptions     check \"make\", timeoutSeconds 5.0, write true\n",
    );
}

#[test]
fn the_demo_needs_no_agent_and_cleans_up() {
    let world = World::without_agent();
    let shown = world.cwctl(["demo"]).text();
    for part in [
        "scripted stand-ins: no model is called",
        "Wave 1, side by side",
        "finished  4 of 4 tasks",
        "failed: the check ended with exit status 2",
        "Blocking: USAGE.md:1: It does not say how to give a name.",
        "in the pull request https://example.invalid/greeter/pull/1",
        "| merge-1 | Merge origin/main | passed | accepted by the reviewer stand-in/planner |",
        "+echo \"Hi, ${1:-world}!\"",
        "(HEAD -> main, origin/main) Greet the world",
    ] {
        assert_has(&shown, part);
    }
    assert_eq!((tree(&world.path("tmp")).len(), world.root.exists()), (0, false));
}
