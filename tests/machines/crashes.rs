//! The link is cut, or one side dies, at one step after another. Only debug builds have the hook.

use crate::{
    crash_points::answer,
    support::{far::Far, *},
};
use std::os::unix::process::ExitStatusExt;

/// A run is carried out once, and all of its work arrives.
fn carry_out(world: &World) {
    let script = format!(
        "{}; echo made > made; git add made; git commit -qm Made; touch loose; echo said >&2; finish",
        world.counted()
    );
    let run = world.start(&script).args(["--on", "big", "--wait"]).json();
    assert_eq!((&*run.ending(), &*world.count()), ("finished-unreviewed", "big\n"));
    assert_eq!(run["changes"].each("files", "path"), ["loose", "made"]);
    assert_eq!(
        world.within(run.path("/worktree/path"), "git log -1 --format=%s; git status --porcelain"),
        "Made\n?? loose\n"
    );
    assert_eq!(answer(world, &format!("logs --stream stderr {}", run.id())).stdout, "said\n");
    assert_eq!(answer(world, "list --json").json().each("runs", "id").len(), 1);
    assert_eq!(answer(world, "lease list --json").json()["leases"], json!([]));
}

#[test]
fn a_run_happens_once_wherever_the_daemon_dies() {
    let crashes = sweep(|point| {
        eprintln!("crash point {point}");
        let world = World::new();
        let _far = Far::new(&world, "");
        world.say("daemon stop").text();
        let mut daemon = world.cwctld().env("CWCTL_TEST_CRASH_AT", point.to_string()).spawn();
        daemon.await_note_or_end("listening");
        carry_out(&world);
        let died =
            daemon.child.try_wait().unwrap().is_some_and(|status| status.signal() == Some(9));
        world.say("daemon stop").run();
        died
    });
    assert!(crashes >= 20, "only {crashes} crash points");
}

/// `script` stands in for the far side's `cwctld` until it has made the file `$MARK`.
fn strikes(script: String) -> bool {
    let world = World::new();
    let far = Far::new(&world, "");
    let mark = far.path("struck");
    far.wrap_cwctld(&format!(
        "MARK={}; [[ -e $MARK ]] && exec $CWCTLD \"$@\"\n{script}",
        mark.display()
    ));
    carry_out(&world);
    mark.exists()
}

#[test]
fn a_run_happens_once_wherever_the_far_side_dies() {
    let crashes = sweep(|point| {
        eprintln!("crash point {point}");
        strikes(format!(
            "CWCTL_TEST_CRASH_AT={point} CWCTL_TEST_CRASH_MARK=$MARK exec $CWCTLD \"$@\""
        ))
    });
    assert!(crashes >= 20, "only {crashes} crash points");
}

#[test]
fn a_run_happens_once_wherever_its_link_is_cut() {
    const BYTES_PER_POINT: usize = 100;
    for pipeline in ["cut | $CWCTLD \"$@\"", "$CWCTLD \"$@\" | cut"] {
        let cuts = sweep(|point| {
            let (dd, bytes) = (on_path("dd"), point * BYTES_PER_POINT);
            eprintln!("{pipeline}, after {bytes} bytes");
            let pass_on = format!(
                "{} bs=1 count={bytes} 2>&1 >&3 | grep -q '^{bytes}+0 records out'",
                dd.display()
            );
            strikes(format!(
                "cut() {{ {{ {pass_on}; }} 3>&1 && touch $MARK && kill -9 $PPID; }}\n{pipeline}"
            ))
        });
        assert!(cuts >= 20, "only {cuts} cuts");
    }
}
