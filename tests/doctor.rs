use crate::support::*;
use std::{fs, os::unix::fs::PermissionsExt};

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

#[track_caller]
fn assert_problem(report: &Value, name: &str, fix: &str) {
    assert_eq!(check(report, name)["health"], "problem", "{report:#}");
    assert_has(check(report, name).str("/fix"), fix);
}

#[test]
fn each_fault_comes_with_its_fix() {
    let world = World::new();
    let run = world.start("hang").json();
    world.lose_keeper(&run);
    fs::remove_file(world.path("bin/git")).unwrap();
    world.script("bin/sai", "echo --print");
    let report = world.cwctl(["doctor"]).json_exiting(3);
    let names =
        ["root", "daemon", "git", "agent sai", "agent pi", "settings", "sandbox", "leases", "disk"];
    assert_eq!(report.each("checks", "name"), names);
    assert_problem(&report, "git", "Install Git");
    assert_problem(&report, "agent sai", "upgrade it");
    assert_problem(&report, "leases", &format!("cwctl recover {}", run.id()));
    assert!(
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["fix"].is_null() == (it["health"] == "ok"))
    );

    world.cwctl(["recover", run.id(), "--kill"]).text();
    world.script("bin/git", "echo git version 2.9.5");
    let report = world.cwctl(["doctor"]).env("SELESAI_CLI", "/nowhere").json_exiting(3);
    assert_problem(&report, "git", "2.38");
    assert_problem(&report, "agent", "SELESAI_CLI");
    assert_eq!(check(&report, "leases")["health"], "ok");
}

#[test]
fn an_unsafe_root_is_diagnosed_without_a_daemon() {
    let world = World::new();
    fs::create_dir(&world.root).unwrap();
    fs::set_permissions(&world.root, fs::Permissions::from_mode(0o755)).unwrap();
    assert_problem(&world.cwctl(["doctor"]).json_exiting(3), "root", "chmod 700");
}
