//! An update of the user's checkout is all or nothing.

use super::*;

const WORK: &str = "sed -i s/1/one/ lines; echo new > other; rm gone; rm -r folder; touch folder; \
                    rm plain; mkdir -p plain/deep; echo new > plain/deep/z.big; ln -s other link; echo a > ignored; git add -f ignored";

/// With an edit of the user's in a file that the work changes too.
fn accepted(world: &World) -> Value {
    let names = ["other", "gone", "folder/inner", "plain"].map(|name| (name, "old\n"));
    world.commit(
        &[&names[..], &[("lines", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"), (".gitignore", "ignored\n")]]
            .concat(),
    );
    world.within(&world.repo, "sed -i s/9/users/ lines");
    world.on("accept", &world.work(WORK)).json()
}

#[track_caller]
fn assert_landed(world: &World) {
    let look = "git status --porcelain --ignored; git rev-list --count main; head -1 lines; tail -1 lines; cat link plain/deep/z.big; ls -d .git/.cwctl* 2>&1 | grep -c No";
    assert_eq!(world.within(&world.repo, look), " M lines\n3\none\nusers\nnew\nnew\n1\n");
}

#[test]
fn a_failing_filter_changes_nothing() {
    let world = World::new();
    let run = accepted(&world);
    world.write("repo/.git/info/attributes", "*.big filter=big\n");
    for (name, value) in [("clean", "cat"), ("smudge", "false"), ("required", "true")] {
        world.git(["config", &format!("filter.big.{name}"), value]);
    }
    let before = world.repo_state();
    assert_has(world.on("integrate", &run).refused(3, "git"), "Nothing was changed");
    assert_eq!(world.repo_state(), before);
    world.git(["config", "filter.big.smudge", "cat"]);
    world.on("integrate", &run).json();
    assert_landed(&world);
}

#[test]
fn files_that_are_in_place_go_back_if_the_index_cannot_be_written() {
    let world = World::new();
    let run = accepted(&world);
    let before = world.repo_state();
    world.write("repo/.git/index.lock", "");
    assert_has(world.on("integrate", &run).refused(3, "git"), "index.lock");
    assert_eq!(world.repo_state(), before);
}

#[test]
fn an_edit_that_git_was_told_to_overlook_is_in_the_way() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let world = World::new();
        let run = accepted(&world);
        world.within(&world.repo, &format!("git update-index {flag} other; echo hidden > other"));
        assert_has(world.on("integrate", &run).refused(3, "conflict"), "in the way: other");
        assert_eq!(read(world.repo.join("other")), "hidden\n");
    }
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let world = World::new();
    world.commit(&[("in/file", "a\n"), ("out/file", "a\n")]);
    let run = world.work("echo b > in/file; echo b > out/file; touch out/new");
    world.git(["sparse-checkout", "set", "in"]);
    world.land(&run);
    assert_eq!(
        world
            .within(&world.repo, "git status --porcelain; ls; cat in/file; git show HEAD:out/file"),
        "in\nb\nb\n"
    );
}

#[test]
fn a_full_disk_changes_nothing() {
    let world = World::new();
    provide(&world, "mount unshare");
    let checkpoint = world.checkpoint().to_owned();
    world.say("daemon stop").text();
    // The repository's objects are compressed, and fit where the file itself does not.
    let script = format!(
        "set -e; mkdir ../small; mount -t tmpfs -o size=16m tmpfs ../small; cd ../small; trap 'cwctl daemon stop >&2' EXIT
         head -c 14M /dev/zero > ballast; mkdir repo; cd repo
         git init -q -b main; echo old > a; echo old > z; git add -A; git commit -qm Begin
         cwctl start --checkpoint {checkpoint} --model mock/writer --cwd . --isolation worktree --wait \
           --prompt 'echo new > a; yes | head -c 4M > z; finish' >&2
         cwctl accept r1 >&2; if cwctl integrate r1; then exit 1; fi
         git status --porcelain; cat a z
         rm ../ballast; cwctl integrate r1 >&2; git status --porcelain; cat a"
    );
    let shown = world
        .program(on_path("unshare"))
        .args(["--map-root-user", "--mount", "bash", "-c", &script])
        .text();
    assert_eq!(shown, "old\nold\nnew\n");
}

#[test]
#[cfg(debug_assertions)]
fn wherever_its_keeper_dies_the_same_command_finishes_it() {
    let dies_at = |point: &usize| {
        let world = World::new();
        let run = accepted(&world);
        let keepers = crate::crash_points::DyingKeepers::at(*point, &world);
        world.on("integrate", &run).run();
        let died = keepers.end();
        assert_has(read(world.repo.join("lines")), "users");
        world.on("integrate", &run).json();
        assert_landed(&world);
        died
    };
    assert!(sweep(dies_at) >= 18);
}
