//! JSON-RPC on the socket, with no client library.

use crate::support::*;
use std::net::Shutdown;

#[test]
fn each_bad_message_gets_its_standard_code_and_the_connection_goes_on() {
    let world = World::new();
    let mut socket = world.socket();
    let call = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":7,{rest}}}"#).into_bytes();
    let deep = format!(
        r#""method":"run.start","params":{{"routing":{{"a":{}{}}}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    for (line, code, id, kind, detail) in [
        (b"{not json".into(), -32700, Value::Null, "invalid-input", "not valid JSON"),
        (b"\"\xff\"".into(), -32700, Value::Null, "invalid-input", "not valid JSON"),
        (b"7".into(), -32600, Value::Null, "invalid-input", "object"),
        (b"[]".into(), -32600, Value::Null, "invalid-input", "empty"),
        (br#"{"id":7,"method":"run.list"}"#.into(), -32600, json!(7), "invalid-input", "`jsonrpc`"),
        (call(r#""method":"run.list","param":{}"#), -32600, json!(7), "invalid-input", "`param`"),
        (call(r#""method":"run.stauts""#), -32601, json!(7), "not-found", "`run.status`"),
        (
            call(r#""method":"run.status""#),
            -32602,
            json!(7),
            "invalid-input",
            "missing field `run`",
        ),
        (
            call(r#""method":"run.status","params":["r1"]"#),
            -32602,
            json!(7),
            "invalid-input",
            "by name",
        ),
        (
            call(r#""method":"run.wait","params":{"runs":[],"timeout":1}"#),
            -32602,
            json!(7),
            "invalid-input",
            "`timeoutSeconds`",
        ),
        (
            call(r#""method":"daemon.status","params":{"x":1}"#),
            -32602,
            json!(7),
            "invalid-input",
            "`x`",
        ),
        (
            call(r#""method":"events.subscribe","params":{"afer":1}"#),
            -32602,
            json!(7),
            "invalid-input",
            "`after`",
        ),
        (
            call(r#""method":"session.inspect","params":{"session":"a.jsonl"}"#),
            -32602,
            json!(7),
            "invalid-input",
            "absolute",
        ),
        (
            call(r#""method":"run.status","params":{"run":"r9-bcd"}"#),
            -32000,
            json!(7),
            "not-found",
            "r9-bcd",
        ),
        (call(&deep), -32600, json!(7), "limit", "nested"),
        (vec![b'x'; 17 << 20], -32600, Value::Null, "limit", "16 MiB"),
        (format!("[{}]", ["1"; 257].join(",")).into(), -32600, Value::Null, "limit", "256 calls"),
    ] {
        let response = socket.send(line).receive();
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &id),
            "{response}"
        );
        assert_eq!(response.str("/error/data/kind"), kind, "{response}");
        assert_ne!(response.str("/error/data/hint"), "");
        assert_has(response, detail);
    }
    let response =
        socket.send("\r\n{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"run.list\"}\r").receive();
    assert_eq!(
        response,
        json!({"jsonrpc": "2.0", "id": "a", "result": {"runs": [], "next": null}})
    );
}

#[test]
fn a_batch_answers_each_call_and_no_notification() {
    let world = World::new();
    let mut socket = world.socket();
    let notification = json!({"jsonrpc": "2.0", "method": "run.list"});
    let call = |id: u8, method: &str| json!({"jsonrpc": "2.0", "id": id, "method": method});
    socket.send(notification.to_string()).send(json!([notification]).to_string());
    let batch = json!([
        call(1, "lease.list"),
        notification,
        5,
        call(2, "nothing"),
        call(3, "events.subscribe")
    ]);
    let responses = socket.send(batch.to_string()).receive();
    let outline: Vec<_> = responses
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["id"], it["error"]["code"]]))
        .collect();
    assert_eq!(json!(outline), json!([[1, null], [null, -32600], [2, -32601], [3, -32600]]));
}

#[test]
fn a_wait_delays_no_other_call_and_outlasts_a_half_close() {
    let world = World::new();
    let gate = world.gate();
    let run = world.start(&format!("{gate}; finish 'a\u{2028}b'")).json();
    let mut socket = world.socket();
    socket.request(1, "run.wait", json!({"runs": [run.id()]})).request(
        2,
        "run.status",
        json!({"run": run.id()}),
    );
    socket.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!(socket.receive()["id"], 2);
    gate.open();
    assert_eq!(socket.receive().str("/result/runs/0/state"), "finished-unreviewed");
    assert_eq!(socket.line(), "");

    let report = world.socket().request(1, "run.report", json!({"run": run.id()})).line();
    assert_has(report, concat!(r"a\u", "2028b"));
}

#[test]
fn a_start_goes_through_though_its_caller_hangs_up() {
    let world = World::new();
    let start = json!({"checkpoint": world.checkpoint(), "model": "mock/writer", "prompt": "finish", "env": {"PATH": world.path("bin")}});
    world.socket().request(1, "run.start", start);
    world.cwctl(["events", "--follow"]).spawn().await_line("finished-unreviewed");
}

#[test]
fn a_few_lines_of_python_start_a_run_with_their_own_environment() {
    let world = World::new();
    let host = r#"
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["CWCTL_ROOT"] + "/cwctld.sock")
stream = connection.makefile("rw")
def call(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=stream, flush=True)
    return json.loads(stream.readline())["result"]
run = call("run.start", checkpoint=sys.argv[1], model="mock/writer", prompt="finish $WHO")
call("run.wait", runs=[run["id"]])
print(call("run.report", run=run["id"])["text"], end="")
"#;

    assert_eq!(
        world.python().args(["-c", host, world.checkpoint()]).env("WHO", "host").text(),
        "host\n"
    );
}

#[test]
fn the_rust_client_reads_every_event_however_late() {
    use cwctl_client::{
        Client,
        protocol::{ErrorKind, build, run::GetStatus},
    };
    let world = World::new();
    let mut socket = world.socket();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client = Client::connect(&world.root).await.unwrap();
        let mut events = client.subscribe(None).await.unwrap();
        // More than jsonrpsee's client buffers.
        for _ in 0..1200 {
            socket.call("queue.set", json!({"agents": 4}));
            let missing = client.call(&build!(GetStatus { run: "r1-bcd".into() })).await;
            assert_eq!(missing.unwrap_err().kind, ErrorKind::NotFound);
        }
        for seq in 1..=1200 {
            assert_eq!(events.next().await.unwrap().seq, seq);
        }
    });
}

#[test]
fn a_client_that_reads_no_reply_holds_up_nobody_and_later_gets_them_all() {
    let world = World::new();
    let mut deaf = world.socket();
    // Their replies are many times what a socket holds.
    for id in 0..20 {
        deaf.request(id, "rpc.discover", json!({}));
    }
    assert_eq!(world.say("list").json()["runs"], json!([]));
    let mut ids = Vec::from_iter((0..20).map(|_| deaf.receive()["id"].as_u64().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..20));
}
