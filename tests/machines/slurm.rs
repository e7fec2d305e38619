//! Runs as the jobs of a real Slurm.

use crate::support::{
    cluster::Cluster,
    far::{Far, files_with},
    *,
};
use std::path::PathBuf;

const WHOLE_NODE: &str = "slurm = ['--partition', 'cpu', '--cpus-per-task', '2']";

#[test]
fn a_board_runs_as_jobs_on_both_nodes_and_a_third_waits_for_one() {
    let world = World::new();
    let far = Far::new(&world, &format!("{WHOLE_NODE}\npassEnv = ['TOKEN']"));
    let cluster = Cluster::behind(&far);
    let gates = [(); 2].map(|()| world.gate());
    let task = |(place, gate)| {
        format!(
            "- [ ] Task\n  echo $SLURMD_NODENAME ${{#TOKEN}} ${{OTHER-unset}} > on-{place}; {gate}; finish\n"
        )
    };
    let todo = String::from_iter(gates.iter().enumerate().map(task));
    let secretly =
        |command: Cmd| command.env("TOKEN", "SECRET-TOKEN").env("OTHER", "SECRET-OTHER").json();
    secretly(world.board(&todo, "--on big --side-by-side"));
    let arrivals = gates.each_ref().map(Gate::arrival);
    assert_eq!(files_with(&world.path(""), "SECRET-"), [] as [PathBuf; 0]);
    far.running(&world.task("T01"));
    assert_has(world.say("diff T01").text(), "12 unset");

    let third = secretly(world.exec("--on big", world.counted()));
    world.await_matching(0, |event| {
        event["subject"] == third["id"]
            && event["text"].as_str().is_some_and(|text| text.contains("is pending"))
    });
    assert_has(world.on("status", &third).text(), "is pending");
    assert_eq!(world.on("stop", &third).json().ending(), "stopped");
    arrivals.into_iter().for_each(|arrival| arrival.release());
    for task in ["T01", "T02"] {
        world.say(&format!("wait {task}")).json();
        world.say(&format!("accept {task}")).json();
    }
    world.rested();
    world.say("plan finish").json();
    let mut seen = ["on-0", "on-1"].map(|file| read(world.repo.join(file)));
    seen.sort();
    assert_eq!(seen, ["n1 12 unset\n", "n2 12 unset\n"]);
    assert_eq!((cluster.jobs().len(), &*world.count()), (3, ""));
}

#[test]
fn a_job_is_written_to_outlasts_its_link_and_is_stopped() {
    let world = World::new();
    let far = Far::new(&world, "slurm = []");
    let cluster = Cluster::behind(&far);
    let run = far.running(&world.exec("--on big", format!("{}; cat", world.counted())).json());
    let mut log = world.on("logs -f --stream stdout", &run).spawn();
    world.on("send", &run).args(["before"]).json();
    assert_eq!(log.line(), "before");
    far.cut_link();
    world.await_event("run.unreachable", run.id());
    world.on("send --timeout 0", &run).args(["meanwhile"]).json();
    world.kill_daemon();
    far.mend_link();
    assert_eq!(log.line(), "meanwhile");
    assert_eq!(world.on("stop", &run).json().ending(), "stopped");
    log.finish();
    assert_eq!((cluster.jobs().len(), world.count().lines().count()), (1, 1));
}

/// `end` has Slurm end the job, whose id it gets.
fn a_job_ends_as(kind: &str, end: impl Fn(&str) -> String) {
    let world = World::new();
    let (far, gate) =
        (Far::new(&world, "slurm = ['--requeue', '--cpus-per-task', '2']"), world.gate());
    let cluster = Cluster::behind(&far);
    let detached = world.path("tmp/detached");
    let script = format!(
        "{}; touch half; setsid sleep 1000 & echo $! > {}; {gate}; hang",
        world.counted(),
        detached.display()
    );
    let run = far.running(&world.start(&script).args(["--on", "big"]).json());
    gate.open();
    let job = cluster.jobs()[0].split(' ').next().unwrap().to_owned();
    far.shell(&end(&job)).text();
    let run = world.ended(&run);
    assert_eq!(run.ending(), format!("failed {kind}"));
    assert_has(&run["failure"]["message"], &format!("Slurm job {job}"));
    assert_eq!(run["changes"].each("files", "path"), ["half"]);
    assert!(!process::is_alive(read(detached)) && !process::is_alive(&run["worker"]["pid"]));
    assert!(cluster.jobs().iter().all(|line| *line != format!("{job} PENDING")));
    assert_eq!(world.count().lines().count(), 1);
}

#[test]
fn a_job_that_is_cancelled_ends_under_that_name() {
    a_job_ends_as("slurm-cancelled", |job| format!("scancel {job}"));
}

#[test]
fn a_job_that_is_preempted_ends_under_that_name_and_is_not_requeued() {
    a_job_ends_as("slurm-preempted", |_| {
        "sbatch --wait -p urgent -N 2 -c 2 -o /dev/null --wrap true".to_owned()
    });
}

#[test]
fn a_job_that_times_out_ends_under_that_name() {
    a_job_ends_as("slurm-timeout", |job| format!("scontrol update job {job} EndTime=now+1"));
}

#[test]
fn arguments_that_slurm_refuses_are_named_before_a_board_starts() {
    let world = World::new();
    let far = Far::new(&world, "slurm = ['--partition', 'gpu']");
    let cluster = Cluster::behind(&far);
    assert_has(
        world.board(super::TODO, "--on big").refused(2, "invalid-input"),
        "nvalid partition",
    );
    assert_has(world.say("machine check big").run().exits(3).stdout, "nvalid partition");
    assert_eq!(world.exec("--on big --wait", "true").json_exiting(1).ending(), "failed spawn");
    assert_eq!(cluster.jobs(), [""; 0]);
}

#[test]
fn on_the_cluster_itself_no_ssh_is_needed() {
    let world = World::new();
    let far = Far::unlisted(&world, "login");
    let cluster = Cluster::behind(&far);
    let script = "git init -q -b main repo && cd repo && git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m Begin
        cwctl machine add cluster --slurm '' >&2 && cwctl exec --on cluster --write --wait --json -- sh -c 'echo $SLURM_JOB_ID > job'";
    let run = far.shell(script).run().exits(0).json();
    assert_eq!(run["changes"].each("files", "path"), ["job"]);
    assert_eq!(cluster.jobs().len(), 1);
}

#[cfg(debug_assertions)]
#[test]
fn a_job_is_submitted_once_wherever_the_login_node_dies() {
    let world = World::new();
    let far = Far::new(&world, "slurm = []");
    let cluster = Cluster::behind(&far);
    let (mark, runs) = (far.path("struck"), std::cell::Cell::new(0));
    let crashes = sweep(|point| {
        eprintln!("crash point {point}");
        let _ = std::fs::remove_file(&mark);
        let mark = mark.display();
        far.wrap_cwctld(&format!("[[ -e {mark} ]] || export CWCTL_TEST_CRASH_AT={point} CWCTL_TEST_CRASH_MARK={mark}\nexec $CWCTLD \"$@\""));
        let run = world
            .exec("--on big --write --wait", format!("{}; touch made", world.counted()))
            .json();
        runs.set(runs.get() + 1);
        assert_eq!(run["changes"].each("files", "path"), ["made"]);
        assert_eq!((world.count().lines().count(), cluster.jobs().len()), (runs.get(), runs.get()));
        far.path("struck").exists()
    });
    assert!(crashes >= 12, "only {crashes} crash points");
}
