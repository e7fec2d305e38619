use crate::support::{
    pi::{PiWorld, text_of},
    *,
};

#[test]
fn four_workers_write_in_parallel_from_one_checkpoint_and_are_reviewed_and_integrated() {
    let world = PiWorld::new();
    world.commit(&[("shared", "1\n\n2\n\n3\n\n4\n")]);
    let (checkpoint, gates) = (world.plan(), [(); 4].map(|()| world.gate()));
    let start = |(number, gate): (usize, &Gate)| {
        let commit = if number % 2 == 0 { "git add -A && git commit -qm Work" } else { "true" };
        let prompt = format!(
            "Do part {number}.\n@@ bash sed -i s/{number}/done/ shared; echo {number} > part{number}; {gate}; {commit}\n\
             @@ say Result: ready for review"
        );
        let start = world.start_from(&checkpoint, &prompt).args(["--isolation", "worktree"]);
        let owned =
            ["shared".to_owned(), format!("part{number}")].map(|it| format!("--owned-files={it}"));
        start
            .args(owned)
            .flag("--task-id", format!("T{number}"))
            .flag("--check", format!("grep -x {number} part*"))
            .json()
    };
    let runs: Vec<_> = (1..).zip(&gates).map(start).collect();
    let all_at_work = gates.each_ref().map(Gate::arrival);
    assert_eq!(world.cwctl(["worktree", "list"]).json().each("worktrees", "state"), ["active"; 4]);
    all_at_work.into_iter().for_each(|arrival| arrival.release());

    for (number, run) in (1..).zip(&runs) {
        let run = world.ended(run);
        assert_eq!(
            (&*run.ending(), run.str("/claim"), &run["warnings"]),
            ("finished-unreviewed", "ready", &json!([]))
        );
        let diff = world.on("diff", &run).json();
        assert_eq!(diff.each("files", "path"), [format!("part{number}"), "shared".to_owned()]);
        world.on("accept", &run).flag("--tree", diff.str("/tree")).text();
        world.on("integrate", &run).text();
        world.on("worktree remove", &run).text();
    }
    assert_eq!(
        world.within(&world.repo, "git status --porcelain; cat shared part*"),
        "done\n\ndone\n\ndone\n\ndone\n1\n2\n3\n4\n"
    );
    world.assert_no_worktree();
    for request in &world.model.requests()[1..] {
        assert_eq!(text_of(&request["messages"][2]), "The plan.");
        assert_has(text_of(&request["messages"][3]), "The project's root is now");
    }
}

#[test]
fn a_sandboxed_worker_commits_in_its_worktree_and_cannot_write_to_the_parent() {
    let world = PiWorld::new();
    world.commit(&[("file", "a\n")]);
    let prompt = format!(
        "@@ bash echo b > {}/file\n@@ bash echo b > file && git commit -am Work",
        world.repo.display()
    );
    let start = || world.start(&prompt).args(["--isolation", "worktree", "--wait"]);
    let run = start().flag("--sandbox", "workspace").json();
    assert_eq!(
        (run["changes"].each("commits", "subject"), &run["warnings"]),
        (vec![json!("Work")], &json!([]))
    );
    assert_eq!(read(world.repo.join("file")), "a\n");
    assert_has(world.on("logs", &run).text(), "Permission denied");

    assert_has(start().flag("--sandbox", "none").json().warning("parent-changed"), "file");
    assert_eq!(read(world.repo.join("file")), "b\n");
}

#[test]
fn the_trust_warning_comes_exactly_when_pi_skips_the_projects_settings() {
    let world = PiWorld::new();
    world.commit(&[(".pi/APPEND_SYSTEM.md", "The project's own rule.")]);
    let worktrees = world.root.join("worktrees");
    for (trusted, settings, is_loaded) in [
        (&world.repo, "", true),
        (&worktrees, "", false),
        (&world.repo, "worktree.dir = '.worktrees'", true),
    ] {
        world.settings_file(settings);
        world.write(
            "home/.pi/agent/trust.json",
            json!({trusted.to_str().unwrap(): true}).to_string(),
        );
        let run = world.isolated("@@ bash touch new").args(["--wait"]).json();
        let system = text_of(&world.model.requests().pop().unwrap()["messages"][0]);
        assert_eq!(system.contains("The project's own rule."), is_loaded);
        match is_loaded {
            true => assert_eq!(run["warnings"], json!([])),
            false => assert_has(
                run.warning("project-untrusted"),
                &format!("in {} and use /trust", world.repo.display()),
            ),
        }
    }
}
