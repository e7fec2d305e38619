//! What a worktree is given besides its commit.

use crate::support::*;

#[test]
fn a_retry_in_a_kept_worktree_gets_the_included_files_and_the_setup_of_today() {
    let world = World::new();
    world.commit(&[(".gitignore", ".env\n*.local\n")]);
    world.within(
        &world.repo,
        "echo old > .env; echo mine > edited.local; echo '*.local' > .worktreeinclude",
    );
    let start = world.isolated("echo 1 > one; echo workers > edited.local; finish");
    let failed = start.flag("--check", "grep new .env").args(["--wait"]).json_exiting(1);
    world.write("repo/.worktreeinclude", ".env\n*.local\n");
    let stale = world.on("retry --wait", &failed).json_exiting(1);
    assert_eq!(read(stale.path("/cwd").join(".env")), "old\n");

    world.write("repo/.env", "new\n");
    let retry = world.on("retry --wait --prompt finish", &stale);
    let broken = retry.flag("--setup", "touch generated; test -e ../ready").json_exiting(1);
    assert_eq!(broken.ending(), "failed setup");
    world.write("root/worktrees/ready", "");
    let passed = world.on("retry --wait", &broken).json();
    assert_eq!(
        world.within(passed.path("/cwd"), "cat .env edited.local generated"),
        "new\nworkers\n"
    );
    assert!(passed.path("/runDir").join("setup.log").exists());
    assert_eq!(passed["changes"].each("files", "path"), ["one"]);
    let unchanged = world.on("retry --wait", &passed).json();
    assert!(!unchanged.path("/runDir").join("setup.log").exists());
    world.land(&unchanged);
    assert_eq!(world.git(["ls-files"]), ".gitignore\none\n");
}

#[test]
fn git_crypt_files_are_readable_in_a_worktree_and_land_encrypted() {
    let world = World::new();
    std::os::unix::fs::symlink(on_path("git-crypt"), world.path("bin/git-crypt")).unwrap();
    world.within(&world.repo, "git-crypt init");
    world.commit(&[
        (".gitattributes", "*.key filter=git-crypt diff=git-crypt\n"),
        ("a.key", "SECRET\n"),
    ]);
    let run = world.work("grep SECRET a.key && echo MORE >> a.key");
    world.land(&run);
    assert_eq!(read(world.repo.join("a.key")), "SECRET\nMORE\n");
    assert_has(world.git(["cat-file", "blob", "main:a.key"]), "GITCRYPT");
    world.on("worktree remove", &run).json();
    assert!(world.repo.join(".git/git-crypt/keys/default").exists());
}

#[test]
fn carrying_keeps_a_sparse_checkout_sparse() {
    let world = World::new();
    world.commit(&[
        ("in/edited", "old\n"),
        ("in/sub/deleted", ""),
        ("in/file", ""),
        ("out/far", ""),
    ]);
    let changes = "echo new > in/edited; rm -r in/sub in/file; mkdir in/file; touch in/file/inner";
    world.within(&world.repo, &format!("git sparse-checkout set in; {changes}"));
    let run = world.isolated("touch in/made; finish").args(["--carry", "--wait"]).json();
    let listing = world.within(run.path("/cwd"), "ls . in in/file; cat in/edited");
    assert_eq!(listing, ".:\nin\n\nin:\nedited\nfile\nmade\n\nin/file:\ninner\nnew\n");
    assert_eq!(run["changes"].each("files", "path"), ["in/made"]);
}
