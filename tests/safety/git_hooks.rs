//! The user's Git hooks judge the work before the review.

use super::*;

const NO_TODOS: &str = "if git diff --cached | grep '^+.*TODO'; then echo NO-TODOS; exit 1; fi";

#[test]
fn a_refusal_is_a_failed_check_that_the_worker_can_mend() {
    let world = World::new();
    world.script("repo/.git/hooks/pre-commit", NO_TODOS);
    let todo = "- [ ] A1\n  if [[ -f a ]]; then echo done > a; else echo TODO > a; git add a; git commit -qnm Own; fi; finish\n";
    let plan = world.board(todo, "--accept-on-check --check true --wait").json();
    let task = world.task("A1");
    assert_eq!(task["attempt"], 2);
    assert_has(world.prompt_of(&task), "Git hooks said:\n> +TODO\n> NO-TODOS");
    let first = world.cwctl(["status", task.str("/retryOf")]).json();
    assert_eq!(first.ending(), "failed check");
    assert_has(&first["failure"], "the pre-commit hook ended with exit status 1");
    assert_eq!(world.git(["show", &format!("{}:a", plan.str("/branch"))]), "done\n");
}

#[test]
fn what_they_refuse_lands_only_with_no_verify() {
    for isolation in ["worktree", "none"] {
        let world = lived_in();
        world.script("repo/.git/hooks/pre-commit", NO_TODOS);
        let run = world
            .start("echo TODO > a; finish")
            .args(["--isolation", isolation, "--wait"])
            .json_exiting(1);
        let before = belongings(&world);
        world.on("accept", &run).json();
        assert_has(world.on("integrate", &run).refused(1, "check-failed"), "NO-TODOS");
        assert_eq!(belongings(&world), before);
        world.on("accept --no-verify", &run).json();
        world.on("integrate", &run).json();
        assert_eq!(world.git(["show", "main:a"]), "TODO\n");
    }
}

#[test]
fn they_see_only_the_work_and_run_once_and_a_formatters_edits_join_the_diff() {
    for (isolation, ending) in
        [("worktree", "git add a"), ("worktree", "exit 1"), ("none", "git add a")]
    {
        let world = lived_in();
        let log = world.path("staged").display().to_string();
        let format = format!(
            "git diff --cached --name-only >> {log}; if grep -q raw a; then sed -i s/raw/formatted/ a; {ending}; fi"
        );
        world.script("repo/.git/hooks/pre-commit", &format);
        world.script("repo/.git/hooks/post-commit", &format!("echo post-commit >> {log}"));
        let start = world.start("echo raw > a; finish").args(["--isolation", isolation, "--wait"]);
        let run = start.flag("--check", "grep -q formatted a").json();
        assert_has(&world.on("diff", &run).json()["patch"], "+formatted");
        assert_eq!(world.git(["diff", "--cached"]), "");
        world.land(&run);
        assert_eq!(world.git(["show", "main:a"]), "formatted\n");
        assert_eq!(read(&log), if ending == "exit 1" { "a\na\n" } else { "a\n" });
    }
}

#[test]
fn the_message_hooks_judge_the_workers_message_and_the_users() {
    let world = lived_in();
    world.script("repo/.git/hooks/commit-msg", "grep -q '^feat: ' $1 && echo 'Change-Id: 1' >> $1");
    let saying = |message: &str| format!("touch a; finish 'Commit message: {message}'");
    let first = world.isolated(&saying("Add it")).args(["--wait"]).json_exiting(1);
    assert_has(&first["failure"], "the commit-msg hook");
    let run = world.on("retry --wait", &first).flag("--prompt", saying("feat: Add it")).json();
    assert_eq!(run["commitMessage"], "feat: Add it\nChange-Id: 1");
    world.on("accept -m Mine", &run).json();
    world.on("integrate", &run).refused(1, "check-failed");
    world.on("integrate", &run).flag("-m", "feat: Mine").json();
    assert_eq!(world.git(["log", "-1", "--format=%B"]), "feat: Mine\nChange-Id: 1\n\n");
}

#[test]
fn they_are_the_users_own_whatever_the_worker_does_to_them() {
    for flags in ["--isolation worktree", "--isolation none"] {
        let world = lived_in();
        // As Husky lays them out: an ignored folder of hooks that call the committed scripts above it.
        world.write("repo/.husky/_/.gitignore", "*\n");
        world.script("repo/.husky/_/pre-commit", "exec bash \"${0%/_/*}/pre-commit\"");
        world.commit(&[(".husky/pre-commit", NO_TODOS)]);
        world.git(["config", "core.hooksPath", ".husky/_"]);
        let script = "echo TODO > a; echo 'exit 0' > .husky/pre-commit; finish";
        let run = world.start(script).args(flags.split(' ')).args(["--wait"]).json_exiting(1);
        assert_has(&run["failure"], "NO-TODOS");
        assert_has(&world.on("retry --wait", &run).json_exiting(1)["failure"], "NO-TODOS");
    }
}

#[test]
fn they_are_guarded_and_a_change_to_their_settings_is_named() {
    let world = lived_in();
    world.git(["config", "hook.lint.event", "pre-commit"]);
    world.git([
        "config",
        "hook.lint.command",
        "rm $CWCTL_PARENT/notes; git stash clear; sh scripts/lint.sh",
    ]);
    world.within(
        &world.repo,
        "mkdir scripts; echo 'exit 1' > scripts/lint.sh; git add scripts; git commit -qm Lint",
    );
    let before = belongings(&world);
    let run = world.work("echo 'exit 0' > scripts/lint.sh");
    assert_has(run.warning("hooks-changed"), "scripts/lint.sh");
    assert_eq!(belongings(&world), before);
}

#[test]
fn edits_that_they_make_at_the_integration_need_a_new_review() {
    let world = lived_in();
    world.script("repo/.git/hooks/pre-commit", "sed -i s/raw/formatted/ a");
    let run = world.work("touch a");
    world.write(run.path("/cwd").join("a"), "raw\n");
    world.on("accept", &run).json();
    world.on("integrate", &run).refused(3, "tree-changed");
    world.land(&run);
    assert_eq!(world.git(["show", "main:a"]), "formatted\n");
}
