//! The daemon dies at each durable write of background work, one at a time.

use crate::{
    crash_points::{answer, at_each_point},
    support::*,
};

#[test]
fn queued_members_run_once_in_order_and_their_group_completes_once() {
    let crashes = at_each_point(
        |world| {
            world.say("queue --commands 1").json();
            world.exec("--group g", "cat").json();
            for name in ["one", "two"] {
                world.exec("--group g", "echo $NAME >> ../ran").env("NAME", name).json();
            }
        },
        |world| {
            let ahead = &answer(world, "list --json").json()["runs"][2];
            world.on("stop", ahead).json();
            world.say("wait --all --group g").json_exiting(1);
            assert_eq!(read(world.path("ran")), "one\ntwo\n");
            world.await_event("group.completed", "g");
            assert_eq!(world.event_types("group."), ["group.completed"]);
        },
    );
    assert!(crashes >= 20, "only {crashes} crash points");
}

#[test]
fn a_message_is_delivered_once_or_was_never_on_record() {
    let crashes = at_each_point(
        |world| drop(world.exec("--run-dir ../cat", "cat").json()),
        |world| {
            let sent = world.say("send ../cat once --wait").run();
            let is_recorded = answer(world, "status ../cat --json").json()["messages"] != json!([]);
            assert!(is_recorded || sent.code == Some(4), "{sent:?}");
            while world.say("send ../cat --eof").run().code == Some(4) {}
            let printed = world.say("logs ../cat -f --stream stdout").text();
            assert_eq!(printed, if is_recorded { "once\n" } else { "" });
        },
    );
    assert!(crashes >= 10, "only {crashes} crash points");
}

#[test]
fn a_fire_starts_one_run_or_is_noted_as_missed() {
    let crashes = at_each_point(
        |world| {
            drop(
                world
                    .say("schedule add --in 1h --name job --shell")
                    .running(["echo >> ../ran"])
                    .json(),
            )
        },
        |world| {
            world.say("schedule edit job --in 1ms").run();
            if !answer(world, "events").stdout.contains("schedule.edited") {
                return;
            }
            let mut follower = world.say("events --follow").spawn();
            let is_outcome =
                |line: &String| line.contains("schedule.fired") || line.contains("schedule.missed");
            let line = std::iter::repeat_with(|| follower.line()).find(is_outcome).unwrap();
            let runs = answer(world, "list --json").json()["runs"].take();
            assert_eq!(runs.as_array().unwrap().len(), usize::from(line.contains("fired")));
            if runs[0].is_object() {
                assert_eq!(world.ended(&runs[0]).ending(), "finished-unreviewed");
                assert_eq!(read(world.path("ran")), "\n");
            }
        },
    );
    assert!(crashes >= 10, "only {crashes} crash points");
}
