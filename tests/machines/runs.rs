//! A run on another machine is handled as one here.

use crate::support::{far::Far, *};

#[test]
fn a_command_runs_there_on_what_the_checkout_has() {
    let world = World::new();
    world.commit(&[("kept", "committed\n"), (".gitignore", ".env\n")]);
    world.write("repo/kept", "uncommitted\n");
    world.write("repo/.env", "SECRET-FILE");
    let far = Far::new(&world, "");
    let before = world.repo_state();
    let script = "echo $MACHINE ${PRIVATE-unset} $(cat kept); echo complaint >&2; exit 3";
    let run = world.exec("--on big --wait", script).env("PRIVATE", "SECRET-VALUE").json_exiting(1);
    assert_eq!(
        (&*run.ending(), run.str("/machine"), &run["exit"]["code"]),
        ("failed exit", "big", &json!(3))
    );
    assert_eq!(world.on("logs", &run).text(), "big unset uncommitted\n");
    assert_eq!(world.on("logs --stderr", &run).text(), "complaint\n");
    assert_has(world.on("status", &run).text(), "big");
    assert_eq!(far.files_with("SECRET-"), [] as [std::path::PathBuf; 0]);
    assert_eq!(world.repo_state(), before);
}

#[test]
fn a_workers_commits_and_files_come_back_and_land() {
    let world = World::new();
    world.commit(&[("old", "old\n"), ("gone", "gone\n")]);
    let far = Far::new(&world, "");
    let script =
        "echo $MACHINE > made; git add made; git commit -qm 'Made there'; echo new > old; rm gone
        printf '\\0\\377' > 'bin äry'; chmod +x old; ln -s old link; finish";
    let run = world.start(script).args(["--on", "big", "--wait"]).json();
    assert_eq!((&*run.ending(), run.str("/machine")), ("finished-unreviewed", "big"));
    assert_has(world.on("report", &run).text(), "ready for review");

    // Nothing from here on needs the machine.
    far.cut_link();
    assert_has(world.on("diff", &run).text(), "+big");
    assert_eq!(
        world.within(run.path("/worktree/path"), "git log -1 --format='%s by %an'"),
        "Made there by test\n"
    );
    world.land(&run);
    let files = world.within(&world.repo, "cat made old link; test -x old; test ! -e gone");
    assert_eq!(files, "big\nnew\nnew\n");
    assert_eq!(std::fs::read(world.repo.join("bin äry")).unwrap(), b"\0\xff");
    world.assert_no_worktree();

    far.mend_link();
    world.say("prune --older-than 0s").json();
    for folder in ["worktrees", "state", "runs", "projects", "files", "inputs"] {
        assert_eq!(far.holds(folder), [""; 0], "{folder}");
    }
}
