//! Workers that print too much, or what is not text.

use crate::support::*;

/// Runs `flood` between two replies, and checks that the audit, the disk and the memory held.
fn survive(world: &World, flood: &str) -> Value {
    let gate = world.gate();
    let run = world.start(&format!("reply First toolUse; {flood}; {gate}; finish Last")).json();
    let arrival = gate.arrival();
    for pid in [&run["keeper"]["pid"], &world.daemon_pid()] {
        // Without the pages of the program itself, which a debug build has many of.
        let peak = process::figure(pid, "VmHWM") - process::figure(pid, "RssFile");
        assert!(peak < 25_000, "{peak} kB");
    }
    arrival.release();
    let run = world.ended(&run);
    assert_eq!(
        (&*run.ending(), &*world.cwctl(["report", run.id()]).text()),
        ("finished-unreviewed", "Last\n")
    );
    let stored: u64 =
        tree(run.path("/runDir")).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored < 36 << 20, "{stored} bytes");
    run
}

fn log(world: &World, run: &Value, stream: &str) -> String {
    world.cwctl(["logs", run.id(), "--stream", stream]).text()
}

#[test]
fn of_a_gigabyte_the_head_and_the_tail_are_kept() {
    let world = World::new();
    let event = r#""{\"type\":\"noise\",\"text\":\"$(head -c 50000 /dev/zero | tr '\0' x)\"}""#;
    let flood = format!(
        "yes {event} | head -n 20000; (echo opening; yes noise | head -c 100000000; echo closing) >&2"
    );
    let run = survive(&world, &flood);
    let events = log(&world, &run, "events");
    let (head, tail) = events.split_once(" bytes were dropped to cap the log's size]\n").unwrap();
    assert!(
        head.contains("First")
            && tail.ends_with("{\"type\":\"agent_settled\",\"aborted\":false}\n")
    );
    assert!(tail.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    let stderr = log(&world, &run, "stderr");
    assert!(
        stderr.starts_with("opening\n")
            && stderr.ends_with("closing\n")
            && stderr.contains("were dropped")
    );
}

#[test]
fn one_endless_line_is_kept_by_its_ends() {
    let world = World::new();
    let run = survive(&world, "printf opening; head -c 300000000 /dev/zero; echo closing");
    let line = pi::entries(run.path("/runDir").join("events.jsonl")).remove(1);
    assert_eq!((line.str("/type"), &line["bytes"]), ("cwctl_long_line", &json!(300_000_014)));
    assert!(line.str("/head").starts_with("opening") && line.str("/tail").ends_with("closing"));
}

#[test]
fn updates_that_repeat_the_whole_message_are_never_logged() {
    let world = World::new();
    let update = r#""{\"type\":\"message_update\",\"message\":\"$(head -c 100000 /dev/zero | tr '\0' x)\"}""#;
    let run = survive(&world, &format!("yes {update} | head -n 1000"));
    assert_eq!(log(&world, &run, "events").lines().count(), 3);
}

#[test]
fn invalid_utf8_is_shown_as_such_and_hides_no_event() {
    let world = World::new();
    let run = survive(&world, r"printf 'a\377b\n'; printf 'c\377d' >&2; reply $'e\377f' toolUse");
    assert_has(log(&world, &run, "transcript"), "[output] a\u{fffd}b\n[assistant]\n  e\u{fffd}f\n");
    assert_eq!((&*log(&world, &run, "stderr"), &run["usage"]["turns"]), ("c\u{fffd}d", &json!(3)));
}

#[test]
fn a_reply_too_long_for_the_stream_is_audited_in_the_saved_session() {
    let world = World::new();
    let long = r#"long=$(head -c 9000000 /dev/zero | tr '\0' x)"#;
    assert_eq!(
        world.run(&format!("{long}; reply Fine. toolUse; finish $long")).ending(),
        "finished-unreviewed"
    );
    assert_eq!(
        world.run(&format!("{long}; reply Fine.; reply $long length; settle")).ending(),
        "failed truncated"
    );
}
