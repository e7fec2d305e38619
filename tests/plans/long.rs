//! What a task costs does not grow with the tasks before it.

use crate::support::*;

#[test]
fn a_long_board_keeps_few_worktrees_and_each_task_takes_as_many_git_processes() {
    let world = World::new();
    let log = world.path("git-calls");
    let counted =
        format!("echo >> '{}'; exec '{}' \"$@\"", log.display(), on_path("git").display());
    std::fs::remove_file(world.path("bin/git")).unwrap();
    world.script("bin/git", &counted);
    let task = |n| {
        format!(
            "- [ ] T{n} Task\n  echo task {n} >> '{}'; echo {n} > file-{n}; finish\n",
            log.display()
        )
    };
    let todo = String::from_iter((1..=20).map(task));
    let board = world.board(&todo, "--accept-on-check --check true --wait").json();

    // A task takes 30. Three of them remove an old worktree, and may fall on either side of a mark.
    let calls = read(&log);
    let between = |first: u32| {
        let after = calls.split(&format!("task {first}\n")).nth(1).unwrap();
        after.split(&format!("task {}\n", first + 3)).next().unwrap().lines().count() - 2
    };
    assert!(between(11) <= 93 && between(17) <= 93, "{} and {}", between(11), between(17));
    assert!(world.git(["worktree", "list"]).lines().count() <= 11);
    assert_eq!(world.task("T1")["worktree"]["state"], "removed");
    assert_has(world.say("diff T1").text(), "+1\n");
    assert_eq!(world.on_branch(&board, "file-1").trim(), "1");
    world.say("plan finish").json();
    assert_eq!(read(world.path("repo/file-20")), "20\n");
}
