use crate::support::*;

fn texts(inbox: &Value) -> Vec<String> {
    inbox.each("items", "text").iter().map(|it| it.as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_consumer_gets_each_ending_until_it_acknowledges_it_whatever_crashes() {
    let world = World::new();
    let (good, bad) = (world.work("touch made"), world.exec("--wait", "exit 3").json_exiting(1));
    let first = world.say("inbox one --limit 1").json();
    assert_eq!(
        (texts(&first), &first["more"]),
        (
            vec![format!(
                "run {} (task unnamed) ended as finished-unreviewed, and claims to be ready",
                good.id()
            )],
            &json!(true)
        )
    );
    assert_has(first.str("/items/0/next"), "cwctl diff");
    assert_has(world.say("inbox one --limit 1").run().stderr, "There is more");
    world.land(&good);
    world.kill_daemon();
    assert_eq!(world.say("inbox one").json().each("items", "handled"), [true, false]);

    let rest = world.say(&format!("inbox one --ack --ack-through {}", first["cursor"])).json();
    assert_eq!(rest.each("items", "run"), [bad.id()]);
    world.kill_daemon();
    world.fill_journal();
    world
        .say("inbox one --ack-through 1 --limit 1")
        .json()
        .each("items", "run")
        .iter()
        .for_each(|it| assert!(it != good.id() && it != bad.id()));
    assert_eq!(world.say("inbox two --limit 2").json().each("items", "run"), [good.id(), bad.id()]);
    world.say("inbox one --ack-through 99999").refused(2, "invalid-input");
}

#[test]
fn an_agent_waits_for_its_own_work_across_a_restart() {
    let world = World::new();
    let (gate, as_agent) = (world.gate(), |it: Cmd| it.env("CLAUDE_CODE_SESSION_ID", "mine"));
    let run = as_agent(world.start(&format!("{gate}; finish"))).json();
    world.exec("--wait", "true").json();
    assert_eq!(as_agent(world.say("inbox --wait 0")).json_exiting(124)["consumer"], "mine");
    let (waiter, arrival) =
        (as_agent(world.say("inbox --wait 100 --ack --json")).spawn(), gate.arrival());
    world.kill_daemon();
    arrival.release();
    assert_eq!(waiter.finish().exits(0).json().each("items", "run"), [run.id()]);
    assert_has(as_agent(world.say("inbox")).text(), "Nothing new.");
}

#[test]
fn a_board_and_a_goal_speak_for_their_runs() {
    let world = World::new();
    let next = || texts(&world.say("inbox --wait 100 --ack").json());
    let plan = world.board("- [ ] A1 One\n  touch one; finish\n", "").json();
    assert_eq!(next(), [format!("plan {}, task A1: it awaits your review", plan.id())]);
    world.on("reject", &world.task("A1")).json();
    world.say("inbox --wait 0").json_exiting(124);
    world.on("retry", &world.task("A1")).json();
    assert_eq!(next().len(), 1);
    world.on("accept", &world.task("A1")).json();
    assert_eq!(next(), [format!("plan {}: every task is integrated", plan.id())]);
    world.say("plan finish --check true").json();

    let goal = world
        .implement("--execution goal --location worktree", "printf x >> count; finish")
        .flag("--check", "grep xx count")
        .json();
    let told = next();
    assert_eq!(
        told,
        [format!(
            "handoff {} is complete, as run {}",
            goal.id(),
            world.say("goal status").json().str("/run")
        )]
    );
}

#[test]
fn a_lost_keeper_and_a_matching_line_are_news() {
    let world = World::new();
    let run = world.exec("--notify-on listening", "echo listening; exec sleep 1000").json();
    assert_eq!(world.say("inbox --wait 100 --ack").json().each("items", "kind"), ["matched"]);
    world.lose_keeper(&run);
    assert_has(world.say("inbox").json().str("/items/0/next"), "cwctl recover");
    world.on("recover --kill", &run).json();
}

#[test]
fn the_example_host_hears_once_across_its_own_crash_and_the_daemons() {
    let world = World::new();

    let (gate, example) =
        (world.gate(), concat!(env!("CARGO_MANIFEST_DIR"), "/integrations/host.py"));
    let host = |model| {
        world.python().args(["-I", example, world.checkpoint(), model, &format!("{gate}; finish")])
    };
    let (started, arrival) = (host("mock/writer").spawn().line(), gate.arrival());
    let mut again = host("mock/writer").spawn();
    assert_eq!(again.line(), started);
    world.kill_daemon();
    arrival.release();
    assert_eq!(again.finish().exits(0).stdout.matches("ended as finished-unreviewed").count(), 1);
    assert_eq!(host("mock/writer").text().trim(), started);
    assert_has(
        host("writer").run().exits(1).stderr,
        "invalid-input: the model `writer` has no provider",
    );
}

#[test]
fn one_owners_items_are_acknowledged_alone_and_seen_only_by_its_own_wait() {
    let world = World::new();
    let of = |owner, it: Cmd| it.env("CLAUDE_CODE_SESSION_ID", owner);
    // A run that has ended before its start replies is seen by its owner there.
    let [theirs, mine] = ["theirs", "mine"].map(|owner| {
        let gate = world.gate();
        let run = of(owner, world.exec("", gate.to_string())).json();
        gate.open();
        world.ended(&run)
    });
    of("mine", world.on("wait --all", &mine).args([theirs.id()])).json();
    assert_eq!(world.say("inbox all --owner mine --ack").json().each("items", "run"), [mine.id()]);
    assert_has(world.say("inbox all --owner mine").text(), "Nothing new.");
    assert_eq!(world.say("inbox all").json().each("items", "seen"), [false, true]);
}
