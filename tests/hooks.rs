use crate::support::*;

#[test]
fn hooks_are_told_of_each_worktree_that_comes_and_goes() {
    let world = World::new();
    let gate = world.gate();
    let tell = "{ echo $SECRET $CWCTL_BRANCH; cat; } >> ../told";
    world.settings_file(&format!(
        "[hooks]\nWorktreeCreate = \"{tell}; {gate}\"\nWorktreeRemove = \"{tell}; {gate}\""
    ));
    let told = || {
        gate.open();
        let text = read(world.path("told"));
        let lines: Vec<_> = text.lines().rev().take(2).collect();
        let input: Value = serde_json::from_str(lines[0]).unwrap();
        assert_eq!(lines[1], format!("hush {}", input.str("/worktree/branch")));
        format!("{} {}", input.str("/hook"), input.str("/run"))
    };
    let run = world.isolated("touch new; finish").env("SECRET", "hush").args(["--wait"]).json();
    assert_eq!(told(), format!("WorktreeCreate {}", run.id()));
    for (verb, hook) in
        [("worktree remove --archive", "WorktreeRemove"), ("worktree restore", "WorktreeCreate")]
    {
        world.on(verb, &run).env("SECRET", "hush").text();
        assert_eq!(told(), format!("{hook} {}", run.id()));
    }
    assert_lacks(world.within(&world.root, "cat state/*/request.json journal/*"), "hush");
    let events = world.cwctl(["events"]).json();
    let of_worktrees = events["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it.str("/type").starts_with("worktree."));
    let of_worktrees: Vec<_> = of_worktrees.map(|it| (it.str("/type"), it.str("/run"))).collect();
    assert_eq!(
        of_worktrees,
        ["worktree.created", "worktree.removed", "worktree.created"].map(|kind| (kind, run.id()))
    );
}

#[test]
fn a_hook_that_fails_or_hangs_is_logged_and_the_run_is_unaffected() {
    let world = World::new();
    let gate = world.gate();
    world.settings_file(&format!(
        "[hooks]\ntimeoutSeconds = 3\nWorktreeCreate = 'echo no veto >&2; exit 1'\n\
         WorktreeRemove = \"echo $PPID > ../runner; {gate}\""
    ));
    let start = world.isolated("finish").args(["--wait", "--json"]).spawn();
    let _hanging = gate.arrival();
    let run = start.finish().exits(0).json();
    assert_eq!(
        (run.each("warnings", "kind"), &run["worktree"]["removed"]),
        (vec![json!("no-changes")], &json!(true))
    );
    world.kill_daemon();
    process::await_exit(read(world.path("runner")));
    let log = world.on("logs", &run).flag("--stream", "supervisor").text();
    assert_has(&log, "the WorktreeCreate hook failed. no veto");
    assert_has(&log, "the WorktreeRemove hook failed. it did not finish within 3 seconds");
}

#[test]
fn a_hook_is_told_once_of_what_happened_while_no_daemon_ran() {
    let world = World::new();
    let (working, removed) = (world.gate(), world.gate());
    world.settings_file(&format!(
        "[hooks]\nWorktreeCreate = 'echo >> ../created'\nWorktreeRemove = \"{removed}\""
    ));
    let run = world.isolated(&format!("{working}; finish")).json();
    world.cwctl(["daemon", "stop"]).text();
    working.open();
    process::await_exit(&run["keeper"]["pid"]);
    world.cwctl(["list"]).text();
    let _still_going = removed.arrival();
    assert_eq!(read(world.path("created")), "\n");
}
