use crate::support::*;

#[test]
fn a_group_is_awaited_for_any_or_all_and_completes_with_one_event() {
    let world = World::new();
    let member = |script| world.exec("--group g", script).json();
    let (good, bad) = (member("cat"), member("cat; exit 4"));
    world.exec("", "cat").json();
    assert_has(
        world.say("wait 0 --group g").run().exits(124).stdout,
        "cwctl wait 600 --group g --after",
    );

    world.on("send --eof", &good).json();
    let first = world.say("wait --group g").json();
    assert_eq!(
        (first.each("runs", "id"), first.each("pending", "id")),
        (vec![good["id"].clone()], vec![bad["id"].clone()])
    );
    let all = world.say("wait --group g --all").spawn();
    let late = world.start("finish").flag("--group", "g").json();
    let second = world.say("wait --group g").flag("--after", first["cursor"].to_string()).json();
    assert_eq!(second.each("runs", "id"), [late.id()]);
    assert_eq!(world.event_types("group."), [""; 0]);

    world.on("send --eof", &bad).json();
    let shown = all.finish().exits(1).stdout;
    for (run, result) in
        [(&good, "finished-unreviewed"), (&bad, "exit status 4"), (&late, "claims ready")]
    {
        let lines: Vec<_> = shown.lines().filter(|line| line.contains(run.id())).collect();
        assert_eq!(lines.len(), 1, "{shown}");
        assert_has(lines[0], result);
    }
    assert_has(shown, "group g  complete  1 failed, 2 finished-unreviewed");
    world.say("daemon restart").text();
    assert_eq!(world.event_types("group."), ["group.completed"]);
}

#[test]
fn a_group_with_a_size_is_not_complete_before_its_last_member() {
    let world = World::new();
    world.say("group set g --size 2").json();
    world.exec("--wait --group g", "true").json();
    assert_has(world.say("wait 0 --all --group g").run().exits(124).stdout, "1 to come");
    world.exec("--group g", "true").json();
    assert_eq!(world.say("wait --all --group g").json()["group"]["members"], 2);
    assert_eq!(world.event_types("group.c"), ["group.changed", "group.completed"]);
}

#[test]
fn stopping_a_group_starts_none_of_its_queued_members_and_spares_the_rest() {
    let world = World::new();
    world.say("queue --commands 2").json();
    let bystander = world.exec("", "cat").json();
    world.exec("--group g", "cat").json();
    (0..3).for_each(|_| drop(world.exec("--group g", "touch ../ran").json()));
    let group = world.say("stop --group g").json();
    assert_eq!((&group["states"], &group["complete"]), (&json!({"stopped": 4}), &json!(true)));
    assert!(!world.path("ran").exists());
    assert_eq!(world.status(&bystander)["state"], "running");
    assert_eq!(world.say("list --group g").json().each("runs", "state"), ["stopped"; 4]);
}

#[test]
fn a_retry_stands_in_for_its_attempt() {
    let world = World::new();
    let run = world.start("exit 1").args(["--group", "g", "--wait"]).json_exiting(1);
    let again = world.on("retry", &run).flag("--prompt", "finish").json();
    assert_eq!(world.say("wait --all --group g").json().each("runs", "id"), [again.id()]);
}

#[test]
fn a_group_is_remembered_after_its_runs_are_archived_and_goes_with_them() {
    let world = World::new();
    world.say("group set g --budget-usd 10").json();
    world.start("finish").args(["--group", "g", "--wait"]).json();
    world.fill_journal();
    world.say("daemon restart").text();
    world.start("finish").args(["--group", "g", "--wait"]).json();
    let group = world.say("group set g --budget-tokens 500").json();
    assert_eq!((&group["members"], &group["usage"]["costUsd"]), (&json!(2), &json!(0.5)));
    assert_eq!(group["budget"], json!({"tokens": 500, "usd": 10.0}));
    world.say("prune --older-than 0 --unreviewed").json();
    assert_eq!(world.say("group list").json()["groups"], json!([]));
}

#[test]
fn an_unknown_group_or_member_is_an_error_and_never_a_hang() {
    let world = World::new();
    world.exec("--group nightly", "cat").json();
    let stranger = world.exec("", "cat").json();
    for verb in ["wait --group", "stop --group", "list --group", "resume --group", "group show"] {
        assert_has(world.say(verb).args(["nightyl"]).refused(2, "not-found"), "`nightly`");
    }
    assert_has(world.on("wait --group nightly", &stranger).refused(2, "not-found"), "not a member");
    world.say("wait --group nightly r99-bcd").refused(2, "not-found");
    world.say("group set empty --budget-usd 1").json();
    world.say("wait --group empty").refused(2, "not-found");
}

#[test]
fn a_groups_name_stays_text() {
    let world = World::new();
    let name = "../../a b/$(x)";
    world.exec("", "cat").flag("--group", name).json();
    let shown = world.say("wait 0").flag("--group", name).run().stdout;
    assert_has(shown, "--group '../../a b/$(x)'");
    world.say("stop").flag("--group", name).json();
    world.fill_journal();
    assert_eq!(world.say("group list").json().each("groups", "name"), [name]);
}

#[test]
fn a_group_that_was_stopped_short_of_its_size_is_no_success() {
    let world = World::new();
    world.say("group set g --size 3").json();
    world.exec("--wait --group g", "true").json();
    world.say("stop --group g").json();
    assert_has(world.say("wait --all --group g").run().exits(1).stdout, "2 never came");
    world.say("group set typo").refused(2, "invalid-input");
}
