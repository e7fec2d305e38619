use crate::support::{pi::PiWorld, *};

#[test]
fn the_levels_are_those_that_pi_reports_for_each_model() {
    let world = PiWorld::new();
    let settings = read(world.path("home/.pi/agent/settings.json"));
    let catalog = world.cwctl(["catalog"]).json();
    assert_eq!(read(world.path("home/.pi/agent/settings.json")), settings);
    assert_eq!(catalog.each("models", "model"), ["planner", "writer", "plain", "lab/deep"]);
    for model in &catalog["models"].as_array().unwrap()[1..] {
        assert_eq!([model.str("/agent"), model.str("/provider")], ["pi", "mock"]);
        let pi = world
            .program(world.path("bin/pi"))
            .args("--mode rpc --no-session --provider mock".split(' '));
        let asked = pi
            .flag("--model", model.str("/model"))
            .stdin("{\"type\":\"get_available_thinking_levels\"}\n");
        assert_eq!(model["thinkingLevels"], asked.run().json()["data"]["levels"], "{model}");
    }
}

#[test]
fn a_pi_whose_node_is_missing_fails_closed() {
    let world = PiWorld::new();
    std::fs::remove_file(world.path("bin/node")).unwrap();
    assert_has(world.cwctl(["catalog"]).refused(2, "agent-missing"), "node");
    world.start("Go.").refused(2, "agent-missing");
    world.assert_nothing_started();
}
