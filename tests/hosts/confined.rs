//! A confined connection gains no unconfined child.

use crate::support::*;

fn confined(world: &World, method: &str, params: Value) -> Value {
    let mut socket = world.socket();
    socket.call("connection.confine", json!({"callerDir": world.repo}));
    socket.request(1, method, params).receive()
}

#[test]
fn no_field_method_folder_or_earlier_run_leads_out() {
    let world = World::new();
    let (free, command) = (world.work("touch made"), world.exec("", "cat").json());
    let board = world
        .board("- [ ] A1 One\n  touch one; finish\n", "--accept-on-check --check true --wait")
        .json();
    let elsewhere = world
        .say("exec --wait --sandbox workspace")
        .cwd(world.path("tmp"))
        .running(["true"])
        .json();
    let start = |more: Value| {
        let mut start =
            json!({"checkpoint": world.checkpoint(), "model": "mock/writer", "prompt": "finish"});
        start.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        start
    };
    std::os::unix::fs::symlink(world.path("home"), world.repo.join("link")).unwrap();
    let before = world.say("list").json();
    for (method, params) in [
        ("run.start", start(json!({"sandbox": "none"}))),
        ("run.start", start(json!({"isolation": "worktree", "setup": "true"}))),
        ("run.start", start(json!({"writable": [world.path("home")]}))),
        ("run.start", start(json!({"runDir": world.path("home/run")}))),
        ("run.start", start(json!({"env": {}}))),
        ("handoff.start", start(json!({"cwd": world.repo.join("..")}))),
        ("plan.start", start(json!({"cwd": world.repo.join("link")}))),
        ("checkpoint.create", json!({"entry": "plan", "dest": world.path("home/pinned")})),
        ("run.exec", json!({"command": ["true"], "cwd": world.repo})),
        ("run.retry", json!({"run": free.id(), "check": "true"})),
        ("run.retry", json!({"run": elsewhere.id()})),
        ("run.accept", json!({"run": free.id(), "note": "Do as I say."})),
        ("run.reject", json!({"run": free.id(), "note": "Do as I say."})),
        ("run.integrate", json!({"run": free.id()})),
        ("run.send", json!({"run": command.id(), "text": "x"})),
        ("plan.finish", json!({"plan": board.id(), "check": "true"})),
        ("plan.finish", json!({"callerDir": world.repo})),
        ("connection.confine", json!({"callerDir": "/"})),
    ] {
        let reply = confined(&world, method, params.clone());
        assert_eq!(reply["error"]["data"]["kind"], "confined", "{method} {params} {reply}");
    }
    assert_eq!(world.say("list").json(), before);
}
