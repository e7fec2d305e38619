//! A checkpoint's folder, and what may change between pinning and launch.

use crate::support::*;
use std::{fs, os::unix::fs::MetadataExt};

const PLAN: &str = "# Plan\n\nParse the café.\n";
const TODO: &str = "# Tasks\n\n- [ ] T01 Add the lexer\n- [ ] T02 Add the parser\n  - after: T01\n";

fn pin_with_files(world: &World, dest: &str) -> Value {
    world.write("repo/plan.md", PLAN);
    world.write("repo/todo.md", TODO);
    let session =
        Session::planned(&world.repo).user("later", "More.").from("ask").answer("sibling", "No.");
    world
        .pin(&session, "plan")
        .args(["--plan", "plan.md", "--todo", "todo.md"])
        .flag("--dest", world.path(dest))
        .json()
}

#[test]
fn the_folder_holds_read_only_copies_bound_by_their_hashes() {
    let world = World::without_agent();
    let checkpoint = pin_with_files(&world, "control/pinned");
    let dir = world.path("control/pinned");

    let files =
        ["checkpoint.json", "checkpoint.jsonl", "plan.md", "todo.md"].map(|name| dir.join(name));
    assert_eq!(tree(&world.path("control"))[1..], files);
    assert!(files.iter().all(|file| file.metadata().unwrap().mode() & 0o777 == 0o400));
    assert_eq!(read_json(&files[0]), checkpoint);
    assert_eq!(
        files[1..].iter().map(read).collect::<Vec<_>>(),
        [&Session::planned(&world.repo).text(), PLAN, TODO]
    );
    for (field, file) in
        ["checkpointSha256", "planSha256", "todoSha256"].into_iter().zip(&files[1..])
    {
        assert_eq!(checkpoint[field], sha256(file));
    }
    assert_eq!(checkpoint["sourceSha256"], sha256(world.path("session.jsonl")));
    assert_eq!(
        [checkpoint.path("/cwd"), checkpoint.path("/plan")],
        [&world.repo, &world.repo.join("plan.md")]
    );
    assert_eq!(checkpoint["warnings"], json!([]));
    for reference in [checkpoint.id(), "../control/pinned", files[0].to_str().unwrap()] {
        assert_eq!(world.cwctl(["checkpoint", "--show", reference]).json(), checkpoint);
    }
}

#[test]
fn a_destination_that_exists_is_never_touched() {
    let world = World::without_agent();
    fs::create_dir(world.path("empty")).unwrap();
    world.write("file", "mine");
    std::os::unix::fs::symlink("nowhere", world.path("dangling")).unwrap();
    for dest in ["empty", "file", "dangling"] {
        world
            .pin(&Session::planned(&world.repo), "plan")
            .flag("--dest", world.path(dest))
            .refused(2, "exists");
    }
    assert_eq!((tree(&world.path("empty")).len(), &*read(world.path("file"))), (0, "mine"));
}

#[test]
fn of_many_checkpoints_for_one_destination_exactly_one_appears() {
    let world = World::without_agent();
    let pin = |_| {
        world.pin(&Session::planned(&world.repo), "plan").args(["--json", "--dest", "../pinned"])
    };
    let racers: Vec<_> = (0..8).map(pin).collect();
    let racers: Vec<_> = racers.into_iter().map(Cmd::spawn).collect();
    let replies = racers.into_iter().map(|racer| racer.finish().json());
    let won: Vec<_> = replies.filter(|reply| reply["error"]["kind"] != "exists").collect();
    assert_eq!(won, [read_json(world.path("pinned/checkpoint.json"))]);
    assert_eq!(tree(&world.root.join("checkpoints")).len(), 1);
}

#[test]
fn a_plan_modified_after_the_turn_gets_a_warning_that_its_runs_repeat() {
    let world = World::new();
    world.write("repo/plan.md", PLAN);
    let source =
        world.write("old.jsonl", Session::planned(&world.repo).text().replace("2099", "2020"));
    let checkpoint = world
        .cwctl(["checkpoint", "--entry", "plan", "--plan", "plan.md"])
        .flag("--source", source)
        .json();
    assert_eq!(checkpoint.each("warnings", "kind"), ["plan-modified-after-turn"]);
    let run = world.ended(&world.start_from(checkpoint.id(), "touch new; finish").json());
    assert_eq!(run["warnings"], checkpoint["warnings"]);
}

#[test]
fn any_change_to_the_checkpoint_or_the_plan_refuses_the_launch() {
    let world = World::new();
    for (number, (file, from, to, kind, detail)) in [
        ("checkpoint.jsonl", "The plan.", "The plot.", "checkpoint-changed", "checkpoint.jsonl"),
        (
            "checkpoint.json",
            "\"entry\": \"plan\"",
            "\"entry\": \"ask\"",
            "checkpoint-changed",
            "checkpoint.json ",
        ),
        ("checkpoint.json", "{", "", "checkpoint-changed", "checkpoint.json "),
        ("plan.md", "Parse", "Erase", "checkpoint-changed", "plan.md"),
        ("todo.md", "[ ]", "[x]", "checkpoint-changed", "todo.md"),
        ("../repo/plan.md", "Parse", "Erase", "plan-changed", "repo/plan.md has changed at line 3"),
        (
            "../repo/todo.md",
            "after: T01",
            "after: T09",
            "plan-changed",
            "\"T02 Add the parser\" has changed at line 4",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let checkpoint = pin_with_files(&world, &format!("pinned{number}"));
        let file = checkpoint.path("/dir").join(file);
        world.write(&file, read(&file).replace(from, to));
        assert_has(world.start_from(checkpoint.id(), "finish").refused(3, kind), detail);
    }
    let checkpoint = pin_with_files(&world, "pinned");
    fs::remove_file(world.repo.join("plan.md")).unwrap();
    assert_has(
        world.start_from(checkpoint.id(), "finish").refused(3, "plan-changed"),
        "Restore it from",
    );
    world.assert_nothing_started();
}

#[test]
fn ticks_notes_other_line_endings_and_a_move_are_no_change() {
    let world = World::new();
    pin_with_files(&world, "pinned");
    fs::rename(world.path("pinned"), world.path("moved")).unwrap();
    fs::remove_file(world.path("session.jsonl")).unwrap();
    let resaved = |text: &str| {
        format!("\u{feff}{}", text.trim_end().replace('\n', " \r\n").replace('é', "e\u{301}"))
    };
    world.write("repo/plan.md", resaved(PLAN));
    world.write("repo/todo.md", resaved(&TODO.replace("- [ ]", "* [X]")));
    let launch = || world.start_from("../moved", "touch new-$$; finish").args(["--wait"]).json();

    let run = launch();
    assert_eq!(run["warnings"], json!([]));
    assert_has(
        read(run.path("/runDir").join("prompt.md")),
        &format!("Pinned todo: {}\n", world.path("moved/todo.md").display()),
    );
    world.write("repo/todo.md", format!("{TODO}\nT01 went well.\n"));
    assert_eq!(launch().each("warnings", "kind"), ["todo-notes-changed"]);
}

#[test]
fn a_checklist_inside_the_plan_may_be_ticked_but_its_prose_is_held() {
    let world = World::new();
    let both = format!("{PLAN}\n{TODO}");
    world.write("repo/plan.md", &both);
    let pin = world.pin(&Session::planned(&world.repo), "plan");
    let checkpoint = pin.args(["--plan", "plan.md", "--todo", "plan.md"]).json();
    world.write("repo/plan.md", both.replace("[ ]", "[x]"));
    world.start_from(checkpoint.id(), "finish").args(["--wait"]).text();
    world.write("repo/plan.md", both.replace("Parse", "Erase"));
    world.start_from(checkpoint.id(), "finish").refused(3, "plan-changed");
}

#[test]
fn a_change_between_admission_and_launch_is_caught_by_the_keeper() {
    let world = World::new();
    let (checkpoint, gate) = (pin_with_files(&world, "pinned"), world.gate());
    // The keeper asks Git about the checkout before it validates again.
    let path = world.git_that_first(" status ", &gate);
    let start =
        world.start_from(checkpoint.id(), "touch ran").env("PATH", path).args(["--json"]).spawn();
    let arrival = gate.arrival();
    world.write("repo/plan.md", "Another plan.");
    arrival.release();

    let run = start.finish().exits(1).json();
    assert_eq!((&*run.ending(), &run["worker"]), ("failed plan-changed", &Value::Null));
    assert!(!world.repo.join("ran").exists());
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_plan_that_changes_while_the_worker_runs_is_a_warning() {
    let world = World::new();
    let checkpoint = pin_with_files(&world, "pinned");
    let run =
        world.start_from(checkpoint.id(), "echo More. >> plan.md; finish").args(["--wait"]).json();
    assert_eq!(run.each("warnings", "kind"), ["plan-changed", "carried-included"]);
}
