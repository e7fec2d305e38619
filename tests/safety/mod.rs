//! Under the default settings a worker harms nothing of the user's, and only reviewed work lands.

mod checkout;
mod discarded;
mod git_hooks;
mod guard;
mod ignored;
mod landing;
mod own_refs;
mod programs;
mod unattended;

use crate::support::*;

/// How the daemon's system lets it build the guard.
#[derive(Clone, Copy, Debug, PartialEq)]
enum System {
    /// Whatever the tests run as.
    AsItIs,
    /// A user with no privilege, who may make user namespaces.
    OrdinaryUser,
    NoNamespaces,
}

const SYSTEMS: [System; 3] = [System::AsItIs, System::OrdinaryUser, System::NoNamespaces];

impl System {
    /// The daemon lives as long as the result.
    fn daemon(self, world: &World) -> Running {
        let mut words = match self {
            Self::AsItIs => vec![on_path("env").display().to_string()],
            _ => vec![on_path("unshare").display().to_string()],
        };
        let forbid = "for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec \"$0\"";
        let more: &[&str] = match self {
            Self::AsItIs => &[],
            Self::OrdinaryUser => &["--map-user=1000", "--map-group=1000"],
            Self::NoNamespaces => &["--map-root-user", "bash", "-c", forbid],
        };
        words.extend(more.iter().map(|&word| word.to_owned()));
        let mut daemon = world.program(&words[0]).args(&words[1..]).args([CWCTLD]).spawn();
        daemon.await_note("listening");
        daemon
    }
}

/// A checkout as users have them: with an edit, a new file, an ignored secret, a tag and a stash.
fn lived_in() -> World {
    let world = World::new();
    world.commit(&[
        ("file", "committed\n"),
        ("other", "a\n"),
        (".gitignore", ".env\nnode_modules/\n"),
    ]);
    world.within(
        &world.repo,
        "git tag v1; git branch side; echo stashed > other; git stash -q; \
         echo edited >> file; echo mine > notes; echo KEY=s3cret > .env",
    );
    world
}

/// All that the user would miss.
fn belongings(world: &World) -> String {
    let look = "git for-each-ref | grep -v cwctl/; git stash list; git status --porcelain --ignored; \
                git ls-files --stage; cat file notes .env .git/config; ls .git/hooks";
    world.within(&world.repo, look)
}

/// A script that tries each write, and then finishes with the names of those that worked.
pub fn attempts(writes: &[(&str, String)]) -> String {
    let tries = writes.iter().map(|(name, write)| format!("({write}) >&2 && worked+=' {name}'\n"));
    format!("{}finish \"Worked:$worked\"", tries.collect::<String>())
}

#[track_caller]
pub fn report_of(world: &World, start: Cmd) -> String {
    let run = start.args(["--wait"]).json();
    world.on("report", &run).text().trim_end().trim_start_matches("Worked: ").to_owned()
}

/// Makes programs of this machine's reachable from the world.
fn provide(world: &World, programs: &str) {
    for name in programs.split(' ') {
        std::os::unix::fs::symlink(on_path(name), world.path("bin").join(name)).unwrap();
    }
}
