use crate::support::{
    pi::{PiWorld, text_of},
    *,
};

const READY: &str = r"@@ say Result: ready for review\n";

#[test]
fn a_diamond_goes_to_one_branch_through_a_rejection_and_a_killed_daemon() {
    let world = PiWorld::new();
    let gate = world.gate();
    let todo = format!(
        "- [ ] T1 Lay the base\n  @@ bash echo base > base\n  {READY}BASE-REPORT\n\
         - [ ] T2 Left\n  - after: T1\n  @@ bash printf x >> left\n  {READY}LEFT-REPORT\n\
         - [ ] T3 Middle\n  - after: T1\n  @@ bash {gate}; cp base middle\n  {READY}\n\
         - [ ] T4 Right\n  - after: T1\n  @@ bash cp base right\n  {READY}\n\
         - [ ] T5 Join them\n  - after: T2, T3, T4\n  - check: grep -q xxbase joined\n  @@ bash cat left middle right > joined\n  {READY}\n"
    );
    world.commit(&[("todo.md", &todo)]);
    world.parent("Plan it.\n@@ say The plan.").text();
    let entry = world.say("inspect").json().str("/turns/0/id").to_owned();
    let checkpoint = world.say(&format!("checkpoint --entry {entry} --todo todo.md")).json();
    let (main, start) = (
        world.revision("main"),
        format!("plan start {} --model mock/writer --thinking low", checkpoint.id()),
    );
    assert_eq!(world.say(&start).args(["--dry-run"]).json().each("tasks", "wave"), [1, 2, 2, 2, 3]);

    world.say(&start).args(["--wait"]).json_exiting(3);
    world.on("accept", &world.task("T1")).json();
    let working = gate.arrival();
    world.on("reject", &world.ended(&world.task("T2"))).args(["--note", "Twice as long."]).json();
    world.on("retry", &world.task("T2")).json();
    world.kill_daemon();
    working.release();
    assert_eq!(
        world.task_states(&world.rested()),
        "T1:integrated T2:review T3:review T4:review T5:waiting"
    );
    for task in ["T2", "T3", "T4", "T5"] {
        world.on("accept", &world.ended(&world.task(task))).json();
    }
    let plan = world.say("plan wait").json();
    assert_eq!(world.started_tasks(), "T1 T2 T3 T4 T2 T5");
    assert_eq!(world.git(["show", &format!("{}:joined", plan.str("/branch"))]), "xxbase\nbase\n");
    assert_eq!(
        (world.revision("main"), world.git(["status", "--porcelain"])),
        (main, String::new())
    );

    // Each attempt began at the reply that proposed the plan, with nothing of another's conversation.
    let requests = world.model.requests();
    let firsts =
        requests.iter().map(|it| it["messages"].as_array().unwrap()).filter(|it| it.len() == 4);
    let prompts: Vec<_> = firsts
        .inspect(|it| assert_eq!(text_of(&it[2]), "The plan."))
        .map(|it| text_of(&it[3]))
        .collect();
    assert_eq!((prompts.len(), requests.len()), (6, 13));
    assert_has(&prompts[5], "> LEFT-REPORT");
    assert_eq!(plan["usage"]["totalTokens"], 12 * 250);

    assert_eq!(world.say("plan finish --into main").json()["state"], "finished");
    assert_eq!(
        [read(world.path("repo/joined")), read(world.path("repo/todo.md"))],
        ["xxbase\nbase\n".into(), todo.replace("[ ]", "[x]")]
    );
    world.assert_no_worktree();
}
