//! Real programs work under the guard as they do without it.

use super::*;
use crate::support::pi::TOOLS;
use std::process::Command;

/// Runs `script` as a worker on each system, with this machine's programs.
fn assert_works(sandbox: &str, prepare: impl Fn(&World), script: &str) {
    let path = |world: &World| format!("{}:/usr/bin:/bin", world.path("bin").display());
    for system in SYSTEMS {
        let world = lived_in();
        let _daemon = system.daemon(&world);
        prepare(&world);
        let start = world
            .isolated(&format!("(set -e; {script}) >&2; (($? == 0)) && finish"))
            .env("PATH", path(&world));
        let run = start.args(["--sandbox", sandbox, "--wait", "--json"]).run().json();
        assert_eq!(
            run.ending(),
            "finished-unreviewed",
            "{system:?}: {}",
            world.on("logs --stream stderr", &run).text()
        );
    }
}

fn link(world: &World, name: &str, program: impl AsRef<std::path::Path>) {
    std::os::unix::fs::symlink(program, world.path("bin").join(name)).unwrap();
}

/// A version manager's shim would not work under the scratch home.
fn output_of(program: &str, words: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(words).output().unwrap().stdout)
        .unwrap()
        .trim()
        .to_owned()
}

fn with_python(world: &World) {
    link(world, "python3", output_of("python3", &["-c", "import sys; print(sys.executable)"]));
}

fn with_node(world: &World, manager: &str) {
    link(world, "node", TOOLS.join("node/bin/node"));
    link(world, manager, TOOLS.join(manager).join("node_modules/.bin").join(manager));
}

#[test]
fn pnpm_installs_from_the_store_in_the_home_and_makes_none_in_the_worktree() {
    let prepare = |world: &World| {
        with_node(world, "pnpm");
        world.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    };
    let script = "echo {} > package.json; export npm_config_update_notifier=false
        pnpm --dir $HOME/../dep pack --pack-destination $TMPDIR; pnpm add --offline $TMPDIR/dep-1.0.0.tgz
        test -f node_modules/dep/package.json -a -d ~/.local/share/pnpm/store
        test \"$(git status --porcelain | tr -d '\\n')\" = '?? package.json?? pnpm-lock.yaml'";
    assert_works("guard", prepare, script);
}

#[test]
fn git_lfs_reads_the_users_files_and_stores_new_ones() {
    let world = lived_in();
    provide(&world, "git-lfs");
    let track = "git lfs install; git lfs track '*.bin'; echo old > old.bin; git add .gitattributes old.bin; git commit -qm Large";
    world.within(&world.repo, track);
    let run = world.work("rm old.bin; git checkout old.bin; cp old.bin own.bin; echo more >> own.bin; git add own.bin; git commit -qm Own; echo new > new.bin");
    world.land(&run);
    assert_eq!(
        world.within(&world.repo, "cat own.bin new.bin; git lfs ls-files -n"),
        "old\nmore\nnew\nnew.bin\nold.bin\nown.bin\n"
    );
    assert_has(world.git(["lfs", "fsck"]), "OK");
}

#[test]
fn npm_installs_a_package_whose_script_installs_hooks() {
    let prepare = |world: &World| {
        with_node(world, "npm");
        let install = "git config core.hooksPath .hooks && touch $(git rev-parse --git-common-dir)/hooks/pre-push";
        let package =
            json!({"name": "dep", "version": "1.0.0", "scripts": {"postinstall": install}});
        world.write("dep/package.json", package.to_string());
    };
    let script = "echo {} > package.json; export npm_config_update_notifier=false
        npm pack --pack-destination $TMPDIR $HOME/../dep; npm install --offline --no-audit $TMPDIR/dep-1.0.0.tgz
        test -f node_modules/dep/package.json -a -d ~/.npm/_cacache -a $(git config core.hooksPath) = .hooks";
    assert_works("guard", prepare, script);
}

#[test]
fn cargo_builds_and_tests_a_crate() {
    let prepare = |world: &World| {
        let tools =
            std::path::PathBuf::from(output_of("rustc", &["--print", "sysroot"])).join("bin");
        ["cargo", "rustc"].iter().for_each(|name| link(world, name, tools.join(name)));
    };
    assert_works(
        "guard",
        prepare,
        "cargo new --lib sum; cd sum; cargo test --offline --lib | grep '1 passed'",
    );
}

#[test]
fn pip_installs_a_wheel_for_the_user() {
    let script = r"mkdir -p w/dep-1.dist-info; cd w; touch dep.py dep-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > dep-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > dep-1.dist-info/WHEEL
        python3 -m zipfile -c ../dep-1-py3-none-any.whl *; cd ..
        PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --user --no-index dep-1-py3-none-any.whl; python3 -c 'import dep'";
    assert_works("guard", with_python, script);
}

#[test]
fn chromium_renders_a_page() {
    // Its own sandbox refuses to start for root, and needs user namespaces.
    let script = r#"echo '<script>document.write(6 * 7)</script>' > page.html
        chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
          $([[ $EUID != 0 ]] || echo --no-sandbox) --user-data-dir=$TMPDIR/profile --dump-dom file://$PWD/page.html | grep 42"#;
    assert_works("guard", |world| link(world, "chromium", on_path("chromium")), script);
}

#[test]
fn gpg_signs_and_zsh_and_python_share_memory_in_either_sandbox() {
    let prepare = |world: &World| {
        with_python(world);
        provide(world, "gpg gpgconf");
        let make = "gpg --batch --passphrase '' --quick-gen-key 'test <test@example.invalid>' ed25519 2>&1; gpgconf --kill all";
        world.within(&world.repo, &format!("{make}; git config commit.gpgSign true"));
    };
    let script = "git commit --allow-empty -m Signed; git verify-commit HEAD
        zsh -fc $'cat <<END\\nhere\\nEND' | grep here
        python3 -c 'import multiprocessing as m; assert m.Pool(1).map(abs, [-1]) == [1]'";
    ["guard", "workspace"].iter().for_each(|sandbox| assert_works(sandbox, prepare, script));
}
