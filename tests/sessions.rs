//! Reading sessions: which one, which turns, and what is refused.

use crate::support::{
    session::{text_block, tool_call},
    *,
};
use std::{
    fs,
    io::{BufWriter, Write},
    time::{Duration, SystemTime},
};

fn pin_text(world: &World, text: impl AsRef<[u8]>) -> Cmd {
    let source = world.write("session.jsonl", text);
    world
        .cwctl(["checkpoint", "--entry", "plan", "--dest", "../new/pinned"])
        .flag("--source", source)
}

#[test]
fn inspect_lists_the_last_fifty_turns_oldest_first() {
    let world = World::without_agent();
    let turns = 0..60;
    let session = turns.fold(Session::new(&world.repo), |session, it| {
        session.answer(&format!("a{it}"), &format!("Turn {it}."))
    });
    let source = world.write("session.jsonl", session.call("open").text() + "{\"type\":\"mess");
    let inspect = || world.cwctl(["inspect"]).args([&source]);

    let found = inspect().json();
    assert_eq!((found.each("turns", "id").len(), &found["total"]), (50, &json!(61)));
    let first = json!({"id": "a11", "timestamp": "2099-01-01T00:00:00Z", "preview": "Turn 11.", "complete": true});
    assert_eq!(found["turns"][0], first);
    assert_eq!(
        (found.str("/turns/49/preview"), &found["turns"][49]["complete"]),
        ("[calls bash]", &json!(false))
    );
    assert_eq!(found.each("warnings", "kind"), ["session-incomplete"]);
    assert_eq!(
        inspect().args(["--grep", "TURN 3", "--limit", "2"]).json().each("turns", "id"),
        ["a38", "a39"]
    );
}

#[test]
fn the_session_is_the_calling_agents_and_else_the_folders_newest() {
    let world = World::without_agent();
    assert_has(world.cwctl(["inspect"]).refused(2, "not-found"), world.repo.to_str().unwrap());

    let store = format!("sessions/--{}--", world.repo.to_str().unwrap()[1..].replace('/', "-"));
    let save = |path: String, cwd: &std::path::Path, age: u64| {
        let path = world.write(path, Session::planned(cwd).text());
        fs::File::open(&path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(age))
            .unwrap();
        path
    };
    let older = save(format!("home/.pi/agent/{store}/z.jsonl"), &world.repo, 300);
    let newer = save(format!("home/.selesai/agent/{store}/a.jsonl"), &world.repo, 200);
    save(format!("home/.pi/agent/{store}/of-another-folder.jsonl"), &world.path("home"), 100);
    let custom = save("custom/c.jsonl".into(), &world.repo, 0);

    let chosen = |command: Cmd| {
        let found = command.json();
        (found.path("/session").to_owned(), found.str("/chosenBy").to_owned())
    };
    let inspect = || world.cwctl(["inspect"]);
    assert_eq!(chosen(inspect()), (newer, "newest-in-folder".into()));
    assert_eq!(chosen(inspect().env("PI_SESSION_FILE", &older)), (older, "calling-agent".into()));
    assert_eq!(
        chosen(inspect().env("PI_CODING_AGENT_SESSION_DIR", world.path("custom"))).0,
        custom
    );
    assert_has(
        world.cwctl(["checkpoint", "--entry", "plan"]).text(),
        "a.jsonl (this folder's newest)",
    );
}

#[test]
fn only_a_completed_text_turn_can_be_pinned() {
    let world = World::without_agent();
    let session = Session::planned(&world.repo)
        .user("u", "More.")
        .reply("failed", "error", text_block("Half"))
        .reply("aborted", "aborted", tool_call("c"))
        .reply("cut", "length", text_block("Half"))
        .reply("blank", "stop", text_block(" \n"))
        .reply("thought", "stop", json!([{"type": "thinking", "thinking": "Hm."}]))
        .answer("after-broken-replies", "Fine.")
        .reply("stop-with-call", "stop", tool_call("d"))
        .answer("unanswered", "Too early.")
        .user("v", "Go on.")
        .call("call")
        .result("result", "call", "ok")
        .answer("after-an-earlier-open-call", "Fine.");
    for (entry, reason) in [
        ("u", "not a reply"),
        ("result", "not a reply"),
        ("failed", "error"),
        ("aborted", "`aborted`"),
        ("cut", "output limit"),
        ("blank", "no text"),
        ("thought", "no text"),
        ("call", "calls a tool"),
        ("stop-with-call", "calls a tool"),
        ("unanswered", "never answered"),
    ] {
        assert_has(world.pin(&session, entry).refused(2, "not-a-completed-turn"), reason);
    }
    for entry in ["after-broken-replies", "after-an-earlier-open-call"] {
        assert_eq!(world.pin(&session, entry).json()["entry"], entry);
    }
    assert_has(world.pin(&session, "pla").refused(2, "not-found"), "Did you mean `plan`?");
}

#[test]
fn a_broken_session_is_refused_naming_the_line_and_leaves_nothing() {
    let world = World::without_agent();
    let good = || Session::planned(&world.repo);
    let versioned = |version: &str| good().text().replace(r#""version":3"#, version);
    for (text, code, kind, detail) in [
        (
            good().from("y").user("x", "").user("y", "").text(),
            2,
            "invalid-input",
            "line 4 is in a cycle",
        ),
        (good().from("x").user("x", "").text(), 2, "invalid-input", "line 4 is in a cycle"),
        (
            good().user("ask", "").text(),
            2,
            "invalid-input",
            "line 4 duplicates the id `ask` of line 2",
        ),
        (
            good().from("gone").user("x", "").text(),
            2,
            "invalid-input",
            "line 4 names the parent `gone`, which is missing",
        ),
        (
            good().line("{\"id\":\"x").from("x").user("y", "").text(),
            2,
            "invalid-input",
            "(line 4 breaks off)",
        ),
        (
            good().line("").line("garbage").user("x", "").text(),
            2,
            "invalid-input",
            "line 5 is not a JSON entry",
        ),
        (good().line("[]").text(), 2, "invalid-input", "line 4 is not a JSON entry"),
        (good().line("{}").text(), 2, "invalid-input", "line 4 has no usable id"),
        (good().text() + &good().text(), 2, "invalid-input", "line 4 is a second session header"),
        (
            good().text() + r#"{"type":"mess"#,
            3,
            "session-incomplete",
            "line 4 is only partly written; retry",
        ),
        (
            good().text()[..20].into(),
            3,
            "session-incomplete",
            "line 1 is only partly written; retry",
        ),
        (String::new(), 3, "session-incomplete", "empty"),
        (versioned(r#""version":2"#), 2, "session-version", "version 2"),
        (versioned(r#""version":4"#), 2, "session-version", "version 4"),
        (versioned(r#""other":3"#), 2, "session-version", "version 1"),
        ("# Notes\n".into(), 2, "invalid-input", "not a session of Pi"),
    ] {
        assert_has(pin_text(&world, &text).refused(code, kind), detail);
        assert_eq!(read(world.path("session.jsonl")), text);
    }
    assert_eq!(tree(&world.root.join("checkpoints")).len(), 0);
    assert_lacks(format!("{:?}", tree(&world.path(""))), "staging-");
    assert!(!world.path("new").exists());
}

#[test]
fn a_line_that_a_crash_tore_and_the_agent_wrote_past_is_skipped_with_a_warning() {
    let world = World::without_agent();
    let session = Session::new(&world.repo)
        .user("ask", "Plan.")
        .line(r#"{"type":"mess"#)
        .answer("plan", "Yes.");
    let checkpoint = pin_text(&world, session.text()).json();
    assert_eq!(
        (checkpoint.each("warnings", "kind"), &checkpoint["entries"]),
        (vec!["torn-line".into()], &json!(2))
    );
}

#[test]
fn odd_but_valid_lines_are_copied_byte_for_byte() {
    let world = World::without_agent();
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let novel = format!(
        r#"{{ "parentId" : "ask", "id":"novel", "type":"novel", "n":1.50e400, "deep":{deep} }}"#
    );
    let session = Session::new(&world.repo)
        .user("ask", "BYTES")
        .line(&novel)
        .from("novel")
        .answer("plan", "a\u{2028}b LONE");
    let text = session.text().replace("LONE", concat!(r"\u", "d83d!"));
    let (before, after) = text.split_once("BYTES").unwrap();
    let bytes = [before.as_bytes(), b"\xff\xfe", after.as_bytes()].concat();

    let checkpoint = pin_text(&world, &bytes).json();
    assert!(fs::read(checkpoint.path("/dir").join("checkpoint.jsonl")).unwrap() == bytes);
    assert!(checkpoint.str("/preview").starts_with("a b \u{fffd}"), "{checkpoint}");
}

/// A session is copied in chunks before its tree is known.
#[test]
fn a_long_history_is_exact_wherever_the_session_departs_from_it() {
    const CHUNK: usize = 256 << 10;
    let world = World::without_agent();
    let opening = |padding| Session::new(&world.repo).user("first", &"x".repeat(padding));
    let aside = opening(0).user("aside", &"y".repeat(CHUNK)).lines.pop().unwrap();
    for length in [CHUNK - 1, CHUNK, CHUNK + 1, CHUNK + 2, CHUNK * 5 / 2] {
        let start = opening(length - opening(0).text().len());
        let history = start.clone().user("ask", &"z".repeat(CHUNK * 2)).answer("plan", "The plan.");
        let (whole, head) = (history.text(), start.text());
        let rest = &whole[head.len()..];
        for source in [
            whole.clone(),
            whole.trim_end().to_owned(),
            history.clone().user("later", &"y".repeat(CHUNK * 2)).text(),
            format!("{head}{aside}\n{rest}"),
            format!("{head}\n{rest}"),
            format!("{}\r\n{rest}", head.trim_end()),
            format!("\u{feff}{whole}"),
        ] {
            let pinned = pin_text(&world, &source).json();
            let copy = pinned.path("/dir").join("checkpoint.jsonl");
            assert!(read(&copy) == whole, "{} bytes after an opening of {length}", source.len());
            assert_eq!(pinned["checkpointSha256"], sha256(copy));
            fs::remove_dir_all(pinned.path("/dir")).unwrap();
        }
    }
}

#[test]
fn a_session_of_600_mb_with_a_16_mb_line_is_pinned_in_bounded_memory() {
    let world = World::without_agent();
    let source = world.path("huge.jsonl");
    let mut file = BufWriter::new(fs::File::create(&source).unwrap());
    let entry = |id: &str, parent: &str| {
        Session::new(&world.repo).from(parent).result(id, "call", "TEXT").lines.remove(1)
    };
    file.write_all(Session::new(&world.repo).user("e0", "Plan.").text().as_bytes()).unwrap();
    let (usual, longest) =
        ("a line of output\\n".repeat(3400), "a line of output\\n".repeat(940_000));
    for number in 1..=10_000 {
        let line = entry(&format!("e{number}"), &format!("e{}", number - 1));
        let (before, after) = line.split_once("TEXT").unwrap();
        writeln!(file, "{before}{}{after}", if number == 5000 { &longest } else { &usual })
            .unwrap();
    }
    writeln!(
        file,
        "{}",
        Session::new(&world.repo).from("e10000").answer("plan", "The plan.").lines[1]
    )
    .unwrap();
    file.flush().unwrap();

    // What is there before is mostly the code of a debug build.
    let idle = process::figure(world.daemon_pid(), "VmHWM");
    let checkpoint =
        world.cwctl(["checkpoint", "--entry", "plan"]).flag("--source", &source).json();
    assert!(checkpoint["sourceBytes"].as_u64() > Some(600_000_000));
    assert_eq!(checkpoint["checkpointSha256"], checkpoint["sourceSha256"]);
    let peak = process::figure(world.daemon_pid(), "VmHWM");
    assert!(peak - idle < 30_000, "the daemon grew from {idle} to {peak} kB");
}
