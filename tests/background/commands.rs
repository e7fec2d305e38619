use crate::support::*;

#[test]
fn a_command_gets_its_words_as_they_are_and_a_shell_only_if_asked() {
    let world = World::new();
    let words = ["bash", "-c", r#"printf '[%s]' "$@""#, "-", "a b", "$HOME; touch x", "*", ""];
    let shown = world.say("exec --wait").running(words).text();
    assert_eq!(shown.split_once('\n').unwrap().1, "[a b][$HOME; touch x][*][]");
    let script = ["echo $((1 + 2)) | tr 3 x"];
    assert!(world.say("exec --wait --shell").running(script).text().ends_with("\nx\n"));
    let run = world.say("exec --wait").running(script).json_exiting(1);
    assert_eq!(run.ending(), "failed spawn");
    assert_has(run.str("/failure/message"), "--shell");
}

#[test]
fn a_bare_name_runs_the_program_that_a_shell_would_find() {
    let world = World::new();
    let printed = |path: &str, words: &[&str]| {
        let path = format!("{path}{}", world.path("bin").display());
        let shown = world.say("exec --wait").env("PATH", path).running(words).text();
        shown.split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(printed("", &["bash", "-c", "echo $0"]), "bash\n");
    world.executable("repo/tools/bash", "echo with no first line\n");
    let folder = world.repo.join("tools");
    for first in ["tools:", &format!("{}:", folder.display())] {
        assert_eq!(printed(first, &["bash"]), "with no first line\n");
    }
}

#[test]
fn waiting_for_a_silent_command_gives_its_id_its_ending_and_its_exit_code() {
    let world = World::new();
    for (script, code, ending) in [("true", 0, "finished"), ("exit 7", 1, "exit status 7")] {
        let Outcome { stdout, stderr, .. } = world.exec("--wait", script).run().exits(code);
        assert_eq!(stdout, format!("{}\n", world.say("list").json()["runs"][0].id()));
        assert_has(stderr, ending);
    }
}

#[test]
fn waiting_streams_both_outputs_and_a_non_zero_exit_fails() {
    let world = World::new();
    let gate = world.gate();
    let script = format!("echo early; echo grumble >&2; {gate}; printf 'late\\033[2J'; exit 7");
    let mut command = world.exec("--wait", script).spawn();
    let run = json!({"id": command.line()});
    assert_eq!(command.line(), "early");
    command.await_note("grumble");
    world.kill_daemon();
    gate.open();
    let Outcome { stdout, stderr, .. } = command.finish().exits(1);
    assert_eq!(stdout, "late\\x1b[2J");
    assert_has(stderr, "exit status 7");
    let run = world.status(&run);
    assert_eq!((&*run.ending(), &run["exit"]["code"]), ("failed exit-status", &json!(7)));
    assert_eq!(world.on("logs --stream stderr", &run).text(), "grumble\n");
}

#[test]
fn waiting_for_a_queued_command_streams_it_once_it_starts() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let ahead = world.exec("", "cat").json();
    let mut command = world.exec("--wait", "echo at last").spawn();
    command.line();
    command.await_note("waiting for a slot");
    world.on("stop", &ahead).json();
    assert_eq!(command.finish().exits(0).stdout, "at last\n");
}

#[test]
fn a_quick_command_answers_inline_and_a_slow_one_with_its_id() {
    let world = World::new();
    let quick = world.exec("--detach-after 600", "echo soon; exit 3").json_exiting(1);
    assert_eq!((&*quick.ending(), quick.str("/output")), ("failed exit-status", "soon\n"));
    assert!(world.exec("--detach-after 600", "echo soon").text().ends_with("\nsoon\n"));

    let gate = world.gate();
    let slow = world.exec("--detach-after 0.05", &gate).json();
    assert_eq!((&slow["endedAt"], &slow["output"]), (&Value::Null, &Value::Null));
    gate.open();
    assert_eq!(world.ended(&slow).ending(), "finished-unreviewed");
}

#[test]
fn matching_lines_raise_events_and_wake_a_waiter_who_asks() {
    let world = World::new();
    let script =
        "echo booting; printf 'listening '; echo on 80; read -r _; printf 'ERROR at the end' >&2";
    let run = world.exec("", script).flag("--notify-on", r"(?i)error|listening on \d+").json();
    let waited = world.on("wait --matches", &run).json_exiting(3);
    assert_eq!(waited.str("/attention/0/message"), "listening on 80");
    let again = world.on("wait 0 --matches", &run).flag("--after", waited["cursor"].to_string());
    again.json_exiting(124);

    world.kill_daemon();
    world.on("send", &run).args(["go", "--wait"]).json();
    world.ended(&run);
    let matched: Vec<_> = world.events("run.matched").iter().map(|it| it["text"].clone()).collect();
    assert_eq!(matched, ["listening on 80", "ERROR at the end"]);
}

#[test]
fn a_flood_of_matches_is_counted_in_few_events() {
    let world = World::new();
    world.exec("--wait --notify-on y", "yes | head -n 200000").json();
    let events = world.events("run.matched");
    let lines = events.iter().map(|event| {
        let more = event.str("/text").split_once("[and ").map(|it| it.1.split(' ').next().unwrap());
        1 + more.map_or(0, |count| count.parse::<usize>().unwrap())
    });
    assert_eq!(lines.sum::<usize>(), 200_000);
    assert!(events.len() < 100 + PATIENCE.as_secs() as usize, "{}", events.len());
}

#[test]
fn a_command_in_a_worktree_is_reviewed_and_integrated_like_a_worker() {
    let world = World::new();
    let run = world
        .exec("--wait --isolation worktree", "echo made > new")
        .flag("--check", "test -f new")
        .json();
    assert_eq!((run.str("/changes/files/0/path"), &run["check"]["passed"]), ("new", &json!(true)));
    assert_has(world.on("status", &run).text(), "then accept or reject it");
    world.land(&run);
    assert_eq!(read(world.repo.join("new")), "made\n");
    let untouched = world.exec("--wait --isolation worktree", "true").json();
    assert_eq!(untouched["worktree"]["removed"], true);
}

#[test]
fn a_command_ends_by_its_timeout_or_its_silence_with_all_it_started() {
    let world = World::new();
    let script = "setsid sleep 1000 & exec sleep 1000";
    assert_eq!(world.exec("--wait --timeout 0.2", script).json_exiting(1).ending(), "timed-out");
    assert_eq!(
        world.exec("--wait --idle-seconds 0.2", script).json_exiting(1).ending(),
        "failed idle"
    );
}

#[test]
fn a_live_log_is_paged_by_its_cursor() {
    let world = World::new();
    let run = world.exec("", "echo one; read -r _; echo two; read -r _").json();
    let mut socket = world.socket();
    let mut page = |cursor: &Value| {
        socket.call("run.logs", json!({"run": run.id(), "cursor": cursor, "timeoutSeconds": 100}))
    };
    let first = page(&Value::Null);
    world.on("send", &run).args([""]).json();
    let second = page(&first["cursor"]);
    assert_eq!(
        (first.str("/text"), second.str("/text"), &second["ended"]),
        ("one\n", "two\n", &json!(false))
    );
    world.await_matching(0, |event| event["progress"]["text"] == "two");
    assert_has(world.on("status", &run).text(), "latest      two");
}

#[test]
fn a_command_may_start_more_work_unless_it_is_sandboxed() {
    let world = World::new();
    let script = "cwctl exec --json -- true";
    world.exec("--wait", script).text();
    assert_has(
        world.exec("--wait --sandbox workspace", script).run().exits(1).stdout,
        "nested-launch",
    );
}

#[test]
fn bad_commands_are_refused_and_leave_nothing() {
    let world = World::new();
    for (flags, said) in [
        ("--notify-on (", "listening on"),
        ("--detach-after -1", "detach"),
        ("--detach-after soon", "such as 90"),
        ("--idle-seconds 0", "idleSeconds"),
        ("--queue", "--write"),
        ("--wait --detach-after 1", "cannot be used with"),
    ] {
        assert_has(world.exec(flags, "true").refused(2, "invalid-input"), said);
    }
    assert_has(world.say("exec").refused(2, "invalid-input"), "-- cargo test");
    assert_has(world.say("exec make test").refused(2, "invalid-input"), "-- ");
    world.assert_nothing_started();
}

#[test]
fn the_completion_hook_gets_the_status_of_every_ending() {
    let world = World::new();
    let gate = world.gate();
    world.settings_file(&format!("[hooks]\nRunEnd = \"cat > ../told; {gate}; exit 1\""));
    let told = || {
        let arrival = gate.arrival();
        let status = read_json(world.path("told"));
        arrival.release();
        status
    };
    let run = world.run("finish");
    assert_eq!(told(), run);

    let working = world.gate();
    let run = world.exec("", format!("{working}; exit 2")).json();
    world.say("daemon stop").text();
    working.open();
    process::await_exit(&run["keeper"]["pid"]);
    world.say("list").text();
    let status = told();
    assert_eq!((status.id(), &*status.ending()), (run.id(), "failed exit-status"));
}

#[test]
fn what_a_command_printed_goes_with_its_logs() {
    let world = World::new();
    world.exec("--wait", "echo $SECRET").env("SECRET", "hush").json();
    // The events of a stop come while its last line is known.
    let stopped = world.exec("", "echo $SECRET; exec sleep 1000").env("SECRET", "hush").json();
    world.cwctl(["logs", "-f", stopped.id()]).spawn().await_line("hush");
    world.on("stop", &stopped).json();
    world.say("prune --older-than 0").json();
    world.shell("grep -rq hush \"$CWCTL_ROOT\"").run().exits(1);
}

#[test]
fn input_that_is_not_passed_on_and_output_that_was_dropped_get_a_warning() {
    let world = World::new();
    world.within(world.path(""), "mkfifo fed");
    let piped =
        world.shell("{ echo hello; echo > ../fed; } | { read -r _ < ../fed; cwctl exec -- cat; }");
    assert_has(piped.run().exits(0).stderr, "--file - --eof");
    let run = world.exec("--wait", "yes | head -c 20000000").json();
    let Outcome { stdout, stderr, .. } = world.on("logs --stream stdout", &run).run();
    assert_has(stderr, "bytes were dropped");
    assert!(stdout.lines().all(|line| line == "y"));
}
