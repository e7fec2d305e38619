//! A real Slurm of two nodes on loopback, whose login node is a [`Far`].

use super::{Running, far::Far, on_path, process, read};
use nix::sys::signal::Signal;
use std::{net::TcpListener, os::unix::fs::symlink};

pub struct Cluster<'a> {
    far: &'a Far<'a>,
    daemons: Vec<Running>,
}

impl<'a> Cluster<'a> {
    /// Each node has two CPUs. A job in the partition `urgent` preempts those in `cpu`.
    pub fn behind(far: &'a Far<'a>) -> Self {
        for program in ["sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"] {
            symlink(on_path(program), far.path("bin").join(program)).unwrap();
        }
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller, first, second] = listeners.map(|it| it.local_addr().unwrap().port());
        let (folder, host) = (far.path("slurm"), read("/proc/sys/kernel/hostname"));
        let (host, own) = (host.trim().split('.').next().unwrap(), folder.display());
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
        let settings = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\n\
             SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={own}/munge.sock\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
             StateSaveLocation={own}/state\nSlurmdSpoolDir={own}/%n\n\
             SlurmctldPidFile={own}/controller.pid\nSlurmdPidFile={own}/%n.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nSlurmdParameters=config_overrides\n\
             SchedulerParameters=batch_sched_delay=0\nMailProg=/bin/true\nKillWait=20\n\
             PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n\
             NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={first} CPUs=2\n\
             NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={second} CPUs=2\n\
             PartitionName=cpu Nodes=ALL Default=YES PriorityTier=1\n\
             PartitionName=urgent Nodes=ALL PriorityTier=2\n"
        );
        std::fs::create_dir(&folder).unwrap();
        far.world.write(far.path("slurm.conf"), settings);
        let daemon = |words: String| {
            let enter =
                far.world.program(far.path("enter")).env("SLURM_CONF", far.path("slurm.conf"));
            enter.env("HOME", far.path("home")).args(format!("/usr/sbin/{words}").split(' '))
        };
        daemon(format!("mungekey -c -k {own}/munge.key")).text();
        let mut munge = daemon(format!(
            "munged -F -f --key-file {own}/munge.key --socket {own}/munge.sock --pid-file {own}/munge.pid --seed-file {own}/munge.seed"
        ))
        .spawn();
        munge.await_note("Created");
        let mut controller = daemon("slurmctld -D".to_owned()).spawn();
        controller.await_note("Running as primary");
        let mut daemons = vec![munge, controller];
        for node in ["n1", "n2"] {
            let mut node = daemon(format!("slurmd -D -N {node}")).spawn();
            node.await_note("started on");
            daemons.push(node);
        }
        Self { far, daemons }
    }

    /// Each job that Slurm remembers, as in `1 RUNNING`.
    pub fn jobs(&self) -> Vec<String> {
        let listed =
            self.far.shell("squeue --noheader --states=all --sort=i --format='%i %T'").text();
        listed.lines().map(str::to_owned).collect()
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.far.world.say("daemon stop --runs").run();
        }
        // A job's supervisor leaves its node's daemon, and ends a moment after the job.
        let is_supervisor = |(_, words): &(i32, String)| words.starts_with("slurmstepd");
        for (pid, _) in self.far.processes().into_iter().filter(is_supervisor) {
            if !std::thread::panicking() {
                process::await_exit(pid);
            }
        }
        for daemon in self.daemons.iter_mut().rev() {
            process::signal(daemon.child.id(), Signal::SIGTERM);
            daemon.child.wait().unwrap();
        }
    }
}
