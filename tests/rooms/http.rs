//! What the daemon takes and refuses, whatever the page offers.

use super::{secret, share};
use crate::support::*;
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

fn address(link: &str) -> &str {
    link.split('/').nth(2).unwrap()
}

fn send(link: &str, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address(link)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // It may be refused before all of it is written.
    let _ = stream.write_all(request.as_bytes());
    stream
}

fn answer(link: &str, request: &str) -> String {
    let mut answer = Vec::new();
    let _ = send(link, request).read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

fn head(line: &str, link: &str) -> String {
    format!(
        "{line} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n",
        address(link),
        secret(link)
    )
}

fn post(link: &str, body: &str) -> String {
    format!("{}Content-Length: {}\r\n\r\n{body}", head("POST /act", link), body.len())
}

/// The status code.
fn act(link: &str, action: &Value) -> u16 {
    answer(link, &post(link, &action.to_string()))[9..12].parse().unwrap()
}

/// Returns all up to a line that has `part`.
fn follow(link: &str, part: &str) -> (String, BufReader<TcpStream>) {
    let mut stream = BufReader::new(send(link, &(head("GET /follow", link) + "\r\n")));
    (read_on(&mut stream, part), stream)
}

#[track_caller]
fn read_on(stream: &mut BufReader<TcpStream>, part: &str) -> String {
    let mut read = String::new();
    while !read.lines().last().is_some_and(|it| it.contains(part)) {
        assert_ne!(stream.read_line(&mut read).unwrap(), 0, "{read}");
    }
    read
}

#[test]
fn each_action_needs_its_tier_and_a_run_of_its_own_room() {
    let world = World::new();
    let (run, other, shell) =
        (world.work("touch made"), world.work("touch other"), world.exec("", "sh").json());
    let (links, plan) = (share(&world, run.id()), share(&world, world.checkpoint()));
    let tree = &run["changes"]["tree"];
    for (links, action, expected) in [
        (&links, json!({"action": "feedback", "text": "Good."}), [403, 200, 200]),
        (&links, json!({"action": "follow-up", "run": run.id(), "text": "More."}), [403, 409, 409]),
        (
            &share(&world, shell.id()),
            json!({"action": "follow-up", "run": shell.id(), "text": "ls\n"}),
            [403, 409, 409],
        ),
        (&links, json!({"action": "allow", "run": run.id(), "question": 1}), [403, 403, 404]),
        (
            &links,
            json!({"action": "answer", "run": other.id(), "question": 1, "text": "A"}),
            [403; 3],
        ),
        (&links, json!({"action": "reject", "run": other.id()}), [403; 3]),
        (&plan, json!({"action": "reject", "run": run.id()}), [403; 3]),
        (&links, json!({"action": "reject", "run": other["runDir"]}), [403; 3]),
        (&links, json!({"action": "accept", "run": run.id()}), [403, 403, 400]),
        (
            &links,
            json!({"action": "accept", "run": run.id(), "tree": other["changes"]["tree"]}),
            [403, 403, 409],
        ),
        (&links, json!({"action": "reject", "run": run.id()}), [403, 403, 200]),
        (&links, json!({"action": "accept", "run": run.id(), "tree": tree}), [403, 403, 200]),
        (&links, json!({"action": "accept-plan", "branch": "new"}), [403; 3]),
        (&plan, json!({"action": "accept-plan", "branch": "--force"}), [403, 403, 400]),
        (&plan, json!({"action": "accept-plan", "branch": "a/../b"}), [403, 403, 400]),
        (&plan, json!({"action": "accept-plan", "branch": "main"}), [403, 403, 409]),
        (&plan, json!({"action": "accept-plan", "branch": "new", "check": "ls"}), [400; 3]),
    ] {
        assert_eq!(links.each_ref().map(|link| act(link, &action)), expected, "{action}");
    }
    assert_eq!(
        [&run, &other].map(|it| world.status(it).ending()),
        ["accepted", "finished-unreviewed"]
    );
    assert_eq!(world.say("goal list").json()["handoffs"], json!([]));
    assert_eq!(world.say("inbox").text().matches("says: Good.").count(), 2);
    let kept: String =
        crate::support::tree(&world.root).iter().filter(|it| it.is_file()).map(read).collect();
    links.iter().chain(&plan).for_each(|link| assert_lacks(&kept, secret(link)));
}

#[test]
fn a_foreign_oversized_or_malformed_request_is_refused() {
    let world = World::new();
    let [.., link] = share(&world, world.checkpoint());
    let feedback = post(&link, r#"{"action": "feedback", "text": "Good."}"#);
    let with = |header: &str| feedback.replacen("\r\n", &format!("\r\n{header}\r\n"), 1);
    for (request, status) in [
        (feedback.replace(address(&link), "localhost:1"), 200),
        (with(&format!("Origin: http://{}", address(&link))), 200),
        (feedback.replace(address(&link), "localhost.example.com"), 403),
        (with("Origin: http://127.0.0.1:1"), 403),
        (with("Origin: null"), 403),
        (feedback.replace(secret(&link), ""), 403),
        (format!("GET /follow?{} HTTP/1.1\r\nHost: localhost\r\n\r\n", secret(&link)), 403),
        (head("GET /../rooms", &link) + "\r\n", 404),
        (head("POST /act", &link) + "Content-Length: 1000000000\r\n\r\n", 413),
        (post(&link, &json!({"action": "feedback", "text": "x".repeat(5000)}).to_string()), 413),
        (post(&link, &format!("{{\"a\":{}", "[".repeat(5000))), 413),
        (post(&link, "{\"action\": \"feedback\""), 400),
        (with(&format!("Padding: {}", "x".repeat(17_000))), 431),
        ("\x16\x03\x01 no HTTP\r\n\r\n".to_owned(), 400),
    ] {
        assert_eq!(
            answer(&link, &request).get(9..12),
            Some(&*status.to_string()),
            "{:.200}",
            request
        );
    }
    let page = answer(&link, &(head("GET /", &link) + "\r\n"));
    ["referrer-policy: no-referrer", "default-src 'none'", "frame-ancestors 'none'"]
        .iter()
        .for_each(|it| assert_has(&page, it));
    assert_eq!(world.say("share list").json()["rooms"][0].each("feedback", "text"), ["Good."; 2]);
}

#[test]
fn a_stalled_guest_delays_nobody() {
    let world = World::new();
    let gate = world.gate();
    let run = world
        .exec("", format!("{gate}; yes \"$(printf %0999d 0)\" | head -c 12000000; echo THE-END"))
        .json();
    let [link, ..] = share(&world, run.id());
    let (_unread, _unfinished) = (follow(&link, "\"view\""), send(&link, "GET / HT"));
    let (_, mut reading) = follow(&link, "\"view\"");
    gate.open();
    read_on(&mut reading, "THE-END");
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    world.say(&format!("share close {}", run.id())).json();
    read_on(&mut reading, "The host has closed this room.");
}

#[test]
fn there_is_a_port_only_while_a_room_is_open() {
    let world = World::new();
    let listens = || {
        let own: Vec<_> = tree(format!("/proc/{}/fd", world.daemon_pid()).as_ref())
            .iter()
            .filter_map(|it| it.read_link().ok())
            .collect();
        let is_own = |inode: &str| own.contains(&format!("socket:[{inode}]").into());
        let table = read("/proc/net/tcp") + &read("/proc/net/tcp6");
        let rows = table.lines().map(|it| it.split_whitespace().collect::<Vec<_>>());
        Vec::from_iter(
            rows.filter(|it| it[3] == "0A" && is_own(it[9])).map(|it| it[1][..8].to_owned()),
        )
    };
    world.implement("--wait", "finish").json();
    world.say("share r9-bbb").refused(2, "not-found");
    assert_eq!((listens(), world.root.join("rooms").exists()), (vec![], false));
    let [.., link] = share(&world, world.checkpoint());
    assert_eq!(listens(), ["0100007F"]);

    world.say("daemon stop").json();
    let squatter = TcpListener::bind(address(&link)).unwrap();
    assert_has(world.say("share list").json().str("/rooms/0/problem"), "cannot listen on port");
    drop(squatter);
    assert_eq!(world.say("share --json list").run().json()["rooms"][0]["problem"], Value::Null);
    // A handoff from before the room is none of its business.
    assert_has(follow(&link, "\"plan\":").0, "taken up");
    assert_eq!(act(&link, &json!({"action": "accept-plan", "branch": "twice"})), 409);
    world.say(&format!("share close {}", world.checkpoint())).json();
    assert_eq!((listens(), world.root.join("rooms").exists()), (vec![], false));
}

#[test]
fn a_failure_to_share_the_fork_is_shown_and_does_not_hold_the_handoff_up() {
    let world = World::new();
    let ([link, ..], gate) = (share(&world, world.checkpoint()), world.gate());
    let (_, mut page) = follow(&link, "\"view\"");
    let handoff = world
        .implement("--context summary", "finish")
        .env("FAKE_SUMMARY", format!("{gate}; finish"))
        .json();
    world.write(format!("root/rooms/{}.json/in-the-way", handoff.id()), "");
    gate.open();
    assert_eq!(world.say("goal wait").json()["state"], "complete");
    read_on(&mut page, "could not be shared");
    assert_has(world.say("share list").text(), "could not be shared");
    assert_has(world.say("inbox").text(), "could not be shared");
}

#[test]
fn a_runs_attempts_have_one_room_which_any_of_them_closes() {
    let world = World::new();
    let first = world.run("exit 1");
    let ([link, ..], second) = (share(&world, first.id()), world.on("retry", &first).json());
    let (_, mut page) = follow(&link, second.id());
    share(&world, second.id());
    assert_eq!(world.say("share list").json().each("rooms", "subject"), [first.id()]);
    world.on("share close", &second).json();
    read_on(&mut page, "The host has closed this room.");
}
