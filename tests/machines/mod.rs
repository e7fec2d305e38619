//! Runs on other machines, over a real `sshd` and under a real Slurm.

mod runs;
