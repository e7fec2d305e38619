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
    for said in ["later edits in other", "edited since: other"] {
        assert_has(world.on("restore", &run).refused(3, "conflict"), said);
        assert_eq!(read(world.repo.join("other")).matches("<<<<<<<").count(), 1);
    }
    assert_eq!(read(world.repo.join("file")), "users\n2\n3\n4\nworkers\n");
    ["later", "users"].iter().for_each(|line| assert_has(read(world.repo.join("other")), line));
    assert_lacks(&world.status(&run)["warnings"], "work-discarded");
    world.write("repo/other", "resolved\n");
    world.on("restore", &run).refused(3, "conflict");
    assert_eq!(read(world.repo.join("other")), "resolved\n");
}

#[test]
fn to_build_on_it_move_it_or_commit_it_is_not_to_discard_it() {
    let world = lived_in();
    let run = world
        .run("echo more >> file; mv notes moved; echo B=1 >> .env; git commit -qam Work; finish");
    assert_eq!(run.each("warnings", "kind"), ["uncommitted-committed", "carried-included"]);
    assert!(run.warning("uncommitted-committed").ends_with(": file"));
    world.on("restore", &run).refused(2, "not-found");
}

#[test]
fn a_move_of_the_users_that_the_worker_undid_comes_back() {
    for harm in ["git stash -q", "git reset -q --hard", "mv core src"] {
        let world = World::new();
        world.commit(&[("src/one", "1\n"), ("src/two", "2\n")]);
        world.git(["mv", "src", "core"]);
        let run = world.run(&format!("{harm}; finish"));
        assert_has(run.warning("work-discarded"), "core/one, core/two");
        world.on("restore", &run).text();
        assert_eq!(world.within(&world.repo, "ls; cat core/*"), "core\n1\n2\n", "{harm}");
    }
}

#[test]
fn restored_work_is_no_longer_said_to_be_discarded_and_outlasts_the_integration() {
    let world = lived_in();
    let run = world.run("echo workers > file; echo workers > notes; touch new; finish");
    assert_has(world.say("digest").text(), &format!("cwctl restore {}", run.id()));
    let restored = world.on("restore", &run).json();
    restored.warning("work-restored");
    assert_lacks(&restored["warnings"], "work-discarded");
    assert_lacks(world.say("digest").text(), "cwctl restore");
    world.land(&run);
    assert_eq!(world.git(["show", "main:notes"]), "workers\n");
    assert_eq!(world.within(&world.repo, "cat file notes"), "committed\nedited\nmine\n");
}

#[test]
fn a_second_restore_names_the_files_that_it_leaves_and_brings_back_one_that_was_moved_away() {
    for (harm, file) in [("rm notes", "notes"), ("echo workers > file", "file")] {
        let world = lived_in();
        let (path, run) = (world.repo.join(file), world.run(&format!("{harm}; finish")));
        world.on("restore", &run).text();
        let mine = read(&path);
        world.write(&path, "rewritten\n");
        assert_has(
            world.on("restore", &run).refused(3, "conflict"),
            &format!("edited since: {file}"),
        );
        assert_eq!(read(&path), "rewritten\n");
        std::fs::remove_file(&path).unwrap();
        world.on("restore", &run).text();
        assert_eq!(read(&path), mine);
    }
}

#[test]
fn discarded_work_is_told_of_and_kept_until_it_is_back_or_the_run_is_accepted() {
    for (ending, verdict) in
        [("exit 1", None), ("finish", Some("reject")), ("finish", Some("accept"))]
    {
        let world = lived_in();
        let run = world.run(&format!("rm notes; {ending}"));
        verdict.map(|verdict| world.on(verdict, &run).text());
        let remedies = || world.say("digest").json().each("attention", "remedy");
        if verdict != Some("accept") {
            assert_eq!(world.say("prune --older-than 0s").json()["keptUnreviewed"], 1);
            assert_eq!(remedies(), [format!("cwctl restore {}", run.id())]);
            world.on("restore", &run).text();
        }
        assert!(remedies().is_empty());
    }
}

#[test]
fn what_the_integration_of_carried_work_discards_is_named_and_comes_back() {
    let world = lived_in();
    world.write("repo/built-on", "mine\n");
    let script = "rm file; echo workers > notes; echo more >> built-on; finish";
    let run = world.ended(&world.isolated(script).args(["--carry"]).json());
    assert_lacks(world.on("restore", &run).refused(2, "not-found"), "archived");
    let landed = world.land(&run);
    assert_has(landed["integration"].warning("work-discarded"), ": file, notes. `cwctl restore");
    world.on("restore", &run).text();
    let files = world.within(&world.repo, "cat file notes built-on");
    assert_eq!(files, "committed\nedited\nmine\nmine\nmore\n");
}

#[test]
fn files_keep_the_line_endings_that_the_user_saved_them_with() {
    let world = World::new();
    let lines = "1\n2\n3\n4\n5\n";
    world.commit(&[
        (".gitattributes", "* text=auto\n"),
        (".gitignore", ".env\n"),
        ("edited", lines),
    ]);
    let mine = lines.replace('1', "mine").replace('\n', "\r\n");
    let files = [("edited", &*mine), ("new", "a\r\n"), (".env", "A=1\r\n"), ("unix", "a\n")];
    let files =
        files.map(|(name, content)| (world.write(format!("repo/{name}"), content), content));
    let run = world.run("git reset -q --hard; git clean -qfx; finish");
    world.on("restore", &run).text();
    for (file, content) in files {
        assert_eq!(read(file), content);
    }
    world.land(&world.work("sed -i s/5/five/ edited"));
    assert_eq!(read(world.repo.join("edited")), mine.replace('5', "five"));
    assert_eq!(world.git(["show", "main:edited"]), lines.replace('5', "five"));
}

#[test]
fn what_the_user_wrote_between_two_attempts_comes_back_too() {
    for harm in ["git checkout -q other", "sed -i /later/d other"] {
        let world = lived_in();
        let first = world.run("printf '1\\n2\\n3\\n' >> other; finish");
        world.within(&world.repo, "echo later >> other");
        let retry =
            world.on("retry --wait", &first).flag("--prompt", format!("{harm}; finish")).json();
        assert_has(retry.warning("work-discarded"), ": other.");
        world.on("restore", &retry).text();
        assert_eq!(read(world.repo.join("other")), "a\n1\n2\n3\nlater\n", "{harm}");
    }
}

#[test]
fn a_retry_and_its_acceptance_tell_of_work_that_is_still_not_back() {
    let world = lived_in();
    let first = world.run("rm notes; finish");
    let retry = world.on("retry --wait", &first).flag("--prompt", "touch new; finish").json();
    assert_has(world.on("accept", &retry).json()["verdict"].warning("work-discarded"), ": notes.");
    assert_lacks(world.on("restore", &retry).json(), "work-discarded");
    assert_eq!(read(world.repo.join("notes")), "mine\n");

    let world = lived_in();
    let first = world.run("rm notes; finish");
    world.on("restore", &first).text();
    world.within(&world.repo, "rm notes");
    let retry = world.on("retry --wait", &first).flag("--prompt", "touch new; finish").json();
    assert_has(
        world.on("restore", &retry).refused(2, "not-found"),
        &format!("restore {}", first.id()),
    );
}

#[test]
fn the_last_attempt_brings_back_the_ignored_files_and_the_stash_that_the_first_discarded() {
    for harm in ["rm .env", "echo KEY=example > .env"] {
        let world = lived_in();
        let before = belongings(&world);
        let mut run = world.run(&format!("{harm}; git stash clear; exit 1"));
        for script in ["rm notes; finish", "finish"] {
            run = world.on("retry --wait", &run).flag("--prompt", script).json();
            assert_has(run.warning("work-discarded"), ": .env, notes; 1 entry of your stash.");
        }
        world.say("prune --older-than 0s").json();
        world.on("restore", &run).text();
        assert_eq!(belongings(&world), before, "{harm}");
    }
}

#[test]
fn an_edit_between_attempts_neither_hides_a_loss_nor_is_lost_to_its_restore() {
    let world = lived_in();
    world.write("repo/long", "1\n2\n3\n");
    world.within(&world.repo, "git add long; git commit -qm Long; echo mine >> long");
    let mut run = world.run("git checkout -q long; rm .env notes; exit 1");
    world.within(&world.repo, "sed -i '1i top' long; echo NEW=1 > .env; echo mine > notes");
    for _ in 0..2 {
        run = world.on("retry --wait", &run).flag("--prompt", "touch new; finish").json();
        assert_has(run.warning("work-discarded"), ": .env, long. ");
    }
    assert_has(world.on("restore", &run).refused(3, "conflict"), "later edits in .env");
    assert_eq!(read(world.repo.join("long")), "top\n1\n2\n3\nmine\n");
    assert_has(read(world.repo.join(".env")), "\nNEW=1\n=======\nKEY=s3cret\n");
}

#[test]
fn what_the_user_restores_and_edits_before_a_retry_is_not_the_runs_work() {
    let world = lived_in();
    let first = world.run("git reset -q --hard; git clean -qfx; echo 1 > work; finish");
    world.on("restore", &first).text();
    world.within(&world.repo, "echo later >> notes; echo later >> file");
    let retry = world.on("retry --wait", &first).flag("--prompt", "echo 2 >> work; finish").json();
    assert_eq!(retry["warnings"], json!([]));
    world.land(&retry);
    assert_eq!(world.git(["show", "--name-status", "--format=", "main"]), "A\twork\n");
    assert_eq!(read(world.repo.join("notes")), "mine\nlater\n");
}
