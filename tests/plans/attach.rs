//! `cwctl attach`, with a script in the part of the agent's interface.

use crate::support::*;

fn attach(world: &World, run: &Value, script: &str) -> Cmd {
    world
        .on("attach", run)
        .env("SELESAI_CLI", world.script(&format!("interface-{}/pi", fastrand::u64(..)), script))
}

#[test]
fn it_holds_the_runs_lease_and_passes_on_no_identity() {
    let world = World::new();
    let (run, gate) = (world.work("touch made"), world.gate());
    let script = format!("echo \"$PWD [$PI_SESSION_ID] $*\"; {gate}; touch more; exit 7");
    let attached = attach(&world, &run, &script).env("PI_SESSION_ID", "parent").spawn();
    let talking = gate.arrival();
    assert_eq!(world.leases()[0]["path"], run["cwd"]);
    world.on("retry", &run).refused(3, "lease-held");
    world.on("accept", &run).refused(3, "lease-held");
    talking.release();
    assert_has(
        attached.finish().exits(7).stdout,
        &format!("{} [] --session {}", run.str("/cwd"), run.str("/sessionFile")),
    );
    assert_eq!(world.say("worktree list").json().each("worktrees", "run"), [run.id()]);
    assert_eq!(world.land(&run)["changes"].each("files", "path"), ["made", "more"]);
}

#[test]
fn a_worktree_that_went_untouched_is_made_again() {
    let world = World::new();
    let run = world.work("true");
    assert_eq!(run["worktree"]["removed"], true);
    attach(&world, &run, "true").text();
    world.assert_no_worktree();
    attach(&world, &run, "touch decided").text();
    assert_eq!(world.status(&run)["worktree"]["state"], "kept");
    assert_eq!(world.land(&run)["changes"].each("files", "path"), ["decided"]);
}

#[test]
fn only_a_worker_with_a_conversation_can_be_attached_to() {
    let world = World::new();
    let (going, command) = (world.start("hang").json(), world.exec("--wait", "true").json());
    let queued = world.start("finish").args(["--queue"]).json();
    assert_has(world.on("attach", &queued).refused(3, "wrong-state"), "still queued");
    assert_eq!(world.status(&going)["state"], "running");
    assert_has(world.on("attach", &command).refused(2, "not-found"), "not a worker");
    let unsaved = world.ended(&world.start_reader("rm \"$session\""));
    assert_has(world.on("attach", &unsaved).refused(2, "not-found"), "no conversation");
}
