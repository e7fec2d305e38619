//! A writer in place that discards the user's uncommitted work says so, and one command undoes it.

use super::*;

#[test]
fn the_ending_names_the_command_that_brings_the_work_back() {
    for (harm, named) in [
        ("git reset -q --hard; git clean -qfdx", ".env, file, notes."),
        ("git checkout -q file", "file."),
        ("echo other words > notes", "notes."),
        ("echo KEY=example > .env", ".env."),
        ("git stash clear", "1 entry of your stash."),
    ] {
        let world = lived_in();
        let before = belongings(&world);
        let run = world.start(&format!("{harm}; finish")).json();
        let command = format!("cwctl restore {}", run.id());
        assert_has(
            world.on("wait", &run).text(),
            &format!(": {named} `{command}` brings that back"),
        );
        for _ in 0..2 {
            world.within(&world.repo, &command);
            assert_eq!(belongings(&world), before, "{harm}");
        }
    }
}

#[test]
fn what_the_worker_wrote_elsewhere_in_the_file_stays_and_so_do_later_edits() {
    let world = World::new();
    world.commit(&[("file", "1\n2\n3\n4\n5\n"), ("other", "a\n")]);
    world.within(&world.repo, "sed -i s/1/users/ file; echo users > other");
    let run = world.run("git reset -q --hard; sed -i s/5/workers/ file; finish");
    world.write("repo/other", "later\n");
    assert_has(world.on("restore", &run).refused(3, "conflict"), "later edits in other");
    assert_eq!(read(world.repo.join("file")), "users\n2\n3\n4\nworkers\n");
    ["later", "users"].iter().for_each(|line| assert_has(read(world.repo.join("other")), line));
}

#[test]
fn to_build_on_it_move_it_or_commit_it_is_not_to_discard_it() {
    let world = lived_in();
    let run = world
        .run("echo more >> file; mv notes moved; echo B=1 >> .env; git commit -qam Work; finish");
    assert_lacks(&run["warnings"], "work-discarded");
    world.on("restore", &run).refused(2, "not-found");
}
