//! A confined worker has refs and a stash of its own.

use super::*;

#[test]
fn it_commits_branches_rebases_and_stashes_and_only_its_own_branch_moves() {
    for sandbox in ["guard", "workspace"] {
        let world = lived_in();
        let before = belongings(&world);
        let script = "set -e; {
            touch first; git stash; ! git stash pop
            git add first; git commit -m First; git describe --tags
            git switch -c topic HEAD~; touch second; git add second; git commit -m Second
            echo draft >> other; git stash; git rebase $CWCTL_BRANCH; git stash pop
            git update-ref refs/heads/main HEAD; git branch -D side; git tag -f v1; git config user.name Worker
            git gc --quiet
        } >&2; finish";
        let run = world.isolated(script).args(["--sandbox", sandbox, "--wait"]).json();
        assert_eq!(run["changes"].each("commits", "subject"), ["Second", "First"]);
        assert_eq!(run.each("warnings", "kind"), ["not-carried"]);
        assert_eq!(belongings(&world), before);

        let look = "git branch --show-current; git status --porcelain; git rev-parse --git-common-dir; git fsck --no-dangling";
        let (branch, common) = (run.str("/worktree/branch"), world.repo.join(".git"));
        assert_eq!(
            world.within(run.path("/cwd"), look),
            format!("{branch}\n M other\n{}\n", common.display())
        );
        assert_eq!(world.revision(branch), run.str("/changes/head"));
    }
}

#[test]
fn two_workers_that_stash_at_once_each_get_their_own_work_back() {
    let world = lived_in();
    let workers = ["one", "two"].map(|name| {
        let gate = world.gate();
        let run = world
            .isolated(&format!(
                "echo {name} > other; git stash -q; {gate}; git stash pop -q; finish"
            ))
            .json();
        (name, gate.arrival(), run)
    });
    for (name, arrival, run) in workers {
        arrival.release();
        assert_eq!(read(world.ended(&run).path("/cwd").join("other")), format!("{name}\n"));
    }
}

#[test]
fn work_left_in_a_stash_or_on_a_branch_is_named_kept_and_given_to_the_retry() {
    let world = lived_in();
    let run = world.work(
        "git switch -c aside; touch a; git add a; git commit -m Aside; git switch -; \
         echo older > other; git stash; echo newer > other; git stash",
    );
    for told in [&run, &world.on("diff", &run).json()] {
        assert_has(
            told.warning("work-set-aside"),
            "refs/worktree/cwctl/heads/aside, refs/worktree/cwctl/stash/000",
        );
    }
    world.on("worktree remove", &run).refused(3, "would-lose-work");
    let script = "git merge -q aside && git stash pop -q && cp other newest && git checkout -q other && git stash pop -q && finish";
    let retry = world.on("retry --wait", &run).flag("--prompt", script).json();
    assert_lacks(&retry["warnings"], "work-set-aside");
    assert_eq!(
        world.within(retry.path("/cwd"), "cat newest other a; git for-each-ref refs/worktree"),
        "newer\nolder\n"
    );
}

#[test]
fn its_commits_have_the_identity_that_the_user_has_for_that_folder() {
    let world = lived_in();
    world.write("home/work.gitconfig", "[user]\nemail = work@example.invalid\n");
    let condition = format!("includeIf.gitdir:{}/.path", world.repo.display());
    world.git(["config", "--global", &condition, "~/work.gitconfig"]);
    world.git(["config", "user.name", "A \"quoted\\ name; #1"]);
    let run =
        world.work("git commit --allow-empty -m Own; ! git config --global user.email worker");
    let author = world.git(["log", "-1", "--format=%an <%ae>", run.str("/worktree/branch")]);
    assert_eq!(author, "A \"quoted\\ name; #1 <work@example.invalid>\n");
}

#[test]
fn a_lost_keepers_commits_are_on_the_branch_once_it_is_recovered() {
    let world = lived_in();
    let gate = world.gate();
    let run =
        world.isolated(&format!("touch new; git add new; git commit -qm Paid; {gate}")).json();
    let _working = gate.arrival();
    assert_eq!(world.on("diff", &run).json().each("files", "path"), ["new"]);
    world.lose_keeper(&world.status(&run));
    world.on("recover --kill", &run).json();
    assert_eq!(world.git(["log", "-1", "--format=%s", run.str("/worktree/branch")]), "Paid\n");
    assert_eq!(
        world.within(run.path("/cwd"), "git status --porcelain; git stash list | grep -c ."),
        "1\n"
    );
}

#[test]
fn other_kinds_of_repository_are_lent_as_well() {
    for (name, make) in [
        (
            "sha256",
            "git init -q --object-format=sha256 -b main ../sha256 && cd ../sha256 && git commit -q --allow-empty -m Begin",
        ),
        ("shallow", "git clone -q --depth 1 file://$PWD ../shallow"),
        ("split", "git clone -q . ../split && cd ../split && git config core.splitIndex true"),
        (
            "submodule",
            "git init -q ../outer && cd ../outer && git -c protocol.file.allow=always submodule -q add ../repo inner",
        ),
    ] {
        let world = lived_in();
        world.within(&world.repo, make);
        let folder = world.path(if name == "submodule" { "outer/inner" } else { name });
        let script = "touch a b; git add a; git commit -qm A && git add b && git log >&2 && finish";
        let run = world.isolated(script).flag("--cwd", &folder).args(["--wait"]).json();
        assert_eq!(
            world.within(run.path("/cwd"), "git status --porcelain; git fsck --no-dangling"),
            "A  b\n",
            "{name}"
        );
        world.land(&run);
        assert_eq!(
            world.within(&folder, "git status --porcelain; git ls-files a b"),
            "a\nb\n",
            "{name}"
        );
    }
}
