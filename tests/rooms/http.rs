//! What the daemon takes and refuses, whatever the page offers.

use super::{address, secret, share};
use crate::support::*;
use sha2::{Digest, Sha256};
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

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

fn request(link: &str, line: &str, token: &str, body: &str) -> String {
    let (host, length) = (address(link), body.len());
    format!(
        "{line} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}

fn body_of(answer: &str) -> Value {
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What the daemon said, and the token.
pub fn shake_hands(link: &str) -> (Value, String) {
    let (key, nonce) = (digest(secret(link)), digest("any"));
    let hello = json!({"nonce": nonce, "proof": digest(&format!("page {nonce} {key}"))});
    let said = body_of(&answer(link, &request(link, "POST /hello", "", &hello.to_string())));
    let mask = digest(&format!("mask {} {key}", said.str("/salt")));
    let digits = secret(link).chars().zip(mask.chars());
    let token = digits
        .filter_map(|(a, b)| char::from_digit(a.to_digit(16)? ^ b.to_digit(16)?, 16))
        .collect();
    (said, token)
}

pub fn status_with_token(link: &str, token: &str) -> u16 {
    answer(link, &request(link, "POST /act", token, "{}"))[9..12].parse().unwrap()
}

fn signed(link: &str, line: &str, body: &str) -> String {
    request(link, line, &shake_hands(link).1, body)
}

fn post(link: &str, body: &str) -> String {
    signed(link, "POST /act", body)
}

/// The status code.
fn act(link: &str, action: &Value) -> u16 {
    answer(link, &post(link, &action.to_string()))[9..12].parse().unwrap()
}

fn ask(link: &str, reading: Value) -> Value {
    body_of(&answer(link, &signed(link, "POST /read", &reading.to_string())))
}

/// Returns all up to a line that has `part`.
fn follow(link: &str, part: &str) -> (String, BufReader<TcpStream>) {
    let mut stream = BufReader::new(send(link, &signed(link, "POST /follow", "{}")));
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
    let work = ask(&links[0], json!({"read": "work", "run": run.id()}));
    let tree = &work["tree"];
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
            json!({"action": "accept", "run": run.id(), "tree": work["base"]}),
            [403, 403, 409],
        ),
        (&links, json!({"action": "retry", "run": other.id()}), [403; 3]),
        (&links, json!({"action": "finish", "tree": tree}), [403; 3]),
        (&links, json!({"action": "accept", "run": run.id(), "tree": tree}), [403, 403, 200]),
        (&links, json!({"action": "reject", "run": run.id()}), [403, 403, 409]),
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
    let token = shake_hands(&link).1;
    let with = |header: &str| feedback.replacen("\r\n", &format!("\r\n{header}\r\n"), 1);
    for (request, status) in [
        (feedback.replace(address(&link), "localhost:1"), 200),
        (with(&format!("Origin: http://{}", address(&link))), 200),
        (feedback.replace(address(&link), "localhost.example.com"), 403),
        (with("Origin: http://127.0.0.1:1"), 403),
        (with("Origin: null"), 403),
        (feedback.replace(&token, ""), 403),
        (feedback.replace(&token, secret(&link)), 403),
        (feedback.replace(&token, &digest(secret(&link))), 403),
        (format!("POST /follow?{} HTTP/1.1\r\nHost: localhost\r\n\r\n", secret(&link)), 403),
        (signed(&link, "GET /../rooms", ""), 404),
        (post(&link, "").replace("Length: 0", "Length: 1000000000"), 413),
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
    let page = answer(&link, &signed(&link, "GET /", ""));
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

#[test]
fn a_guest_reads_only_what_the_rooms_run_has_changed() {
    let world = World::new();
    world.commit(&[("private", "PRIVATE\n"), ("was-file", "1\n"), ("old", "a\nb\nc\nd\n")]);
    let work = r"rm was-file; mkdir was-file; echo INNER > was-file/in; mv old new; echo e >> new; echo ODD > $'*\xff'";
    let (run, other) = (world.work(work), world.work("touch other"));
    let [link, ..] = share(&world, run.id());
    let work = ask(&link, json!({"read": "work", "run": run.id()}));
    let trees = json!([work["base"], work["tree"]]);
    let listed = ask(&link, json!({"read": "files", "run": run.id(), "trees": trees}));
    assert_eq!(listed.each("files", "oldPath"), ["*\u{fffd}", "old", "was-file", "was-file/in"]);
    assert_eq!(
        listed.each("files", "lines"),
        [[1, 0], [1, 0], [0, 1], [1, 0]].map(|lines| json!(lines))
    );
    let patch = |trees: &Value, key: &Value| {
        ask(&link, json!({"read": "patch", "run": run.id(), "trees": trees, "key": key}))
    };
    for (key, end) in
        listed.each("files", "key").iter().zip(["+ODD\n", " d\n+e\n", "-1\n", "+INNER\n"])
    {
        let patch = patch(&trees, key)["patch"].take();
        assert!(
            patch.str("").ends_with(end) && patch.str("").matches("diff --git").count() == 1,
            "{patch}"
        );
    }
    let (private, empty) =
        (json!(["private", "private"]), "4b825dc642cb6eb9a060e54bf8d69288fbee4904");
    assert_eq!(patch(&trees, &private)["patch"], "");
    assert_eq!(patch(&json!([empty, work["tree"]]), &private)["error"]["kind"], "forbidden");
    for what in ["work", "check"] {
        assert_eq!(
            ask(&link, json!({"read": what, "run": other.id()}))["error"]["kind"],
            "forbidden"
        );
    }
}

#[test]
fn links_do_not_follow_a_room_to_another_port() {
    let world = World::new();
    let [old, ..] = share(&world, world.checkpoint());
    world.say("daemon stop").json();
    let _squatter = TcpListener::bind(address(&old)).unwrap();
    let moved = world.cwctl(["share", world.checkpoint(), "--port", "0", "--tier", "view"]).json();
    assert_eq!(moved.each("links", "tier"), ["view"]);
}

#[test]
fn a_room_shows_and_judges_a_run_on_another_machine() {
    let world = World::new();
    let (_far, gate) = (far::Far::new(&world, ""), world.gate());
    let run =
        world.start(&format!("echo $MACHINE > made; {gate}; finish")).args(["--on", "big"]).json();
    let arrival = gate.arrival();
    let [view, _, owner] = share(&world, run.id());
    let work = ask(&view, json!({"read": "work", "run": run.id()}));
    let trees = json!([work["base"], work["tree"]]);
    assert_has(ask(&view, json!({"read": "files", "run": run.id(), "trees": trees})), "made");
    arrival.release();
    world.ended(&run);
    let tree = &ask(&view, json!({"read": "work", "run": run.id()}))["tree"];
    assert_eq!(act(&owner, &json!({"action": "accept", "run": run.id(), "tree": tree})), 200);
    assert_eq!(world.status(&run)["state"], "accepted");
}
