//! The control roots that releases have left, opened by a daemon that dies at any write.

use crate::{
    disk::{SimulatedDisk, Syncs},
    world::World,
};
use fastrand::Rng;
use serde_json::Value;
use std::{fs, path::Path};

#[test]
fn no_crash_costs_a_released_control_root_anything() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let releases = Vec::from_iter(paths.filter(|path| path.extension().unwrap() == "json"));
    assert!(!releases.is_empty());
    for release in releases {
        let stored: Value = serde_json::from_slice(&fs::read(release).unwrap()).unwrap();
        for seed in 0..20 {
            let mut rng = Rng::with_seed(seed);
            let disk = SimulatedDisk::new(rng.fork(), Syncs::ALL);
            for (name, file) in stored["files"].as_object().unwrap() {
                if let (true, Some(text)) = (name.starts_with("root/"), file["text"].as_str()) {
                    disk.contents().overwrite(&Path::new("/").join(name), Some(text.as_bytes()));
                }
            }
            let mut world = World::on(disk, rng);
            assert!(world.state().open_jobs().count() > 0 && !world.state().schedules.is_empty());
            (0..10).for_each(|_| world.live_and_crash());
            world.come_to_rest();
        }
    }
}
