use crate::support::*;

/// Leaves the worker's `--tools` in a file.
const TELL_TOOLS: &str =
    r#"printf '%s\n' "${arguments[@]}" | sed -n '/^--tools$/{n;p}' > ../tools; finish"#;

fn start_in_role(world: &World, role: &str) -> Cmd {
    let candidates = json!([
        {"id": "plain", "provider": "mock", "model": "writer"},
        {"id": "browser", "provider": "mock", "model": "writer", "tools": ["web_search"]},
    ]);
    let pool = world.write("pool.json", json!({"candidates": candidates}).to_string());
    let start = world.cwctl(["start", "--wait", "--role", role, "--prompt", TELL_TOOLS]);
    start.flag("--checkpoint", world.checkpoint()).flag("--pool", pool)
}

fn write_role(world: &World, name: &str, text: &str) {
    world.checkpoint();
    world.write(format!("root/roles/{name}.md"), text);
}

#[test]
fn the_built_in_roles_set_the_mode_and_a_grant_alone_adds_no_tool() {
    let world = World::new();
    assert_eq!(
        world.say("roles").json().each("roles", "name"),
        ["implementation", "review", "research"]
    );
    for (role, mode, tools) in [
        ("implementation", "write", "read,bash,edit,write,grep,find,ls\n"),
        ("review", "read-only", "read,bash,grep,find,ls\n"),
        ("research", "read-only", "read,bash,grep,find,ls\n"),
    ] {
        let run = start_in_role(&world, role).flag("--candidate", "browser").json();
        assert_eq!((run.str("/mode"), &*read(world.path("tools"))), (mode, tools));
    }
    let slip = start_in_role(&world, "reveiw").flag("--candidate", "plain").json();
    assert_has(slip.warning("unknown-role"), "`review`");
}

#[test]
fn a_role_file_gives_mode_tools_candidate_and_instructions() {
    let world = World::new();
    let front =
        "description: Finds sources\nmode: read-only\ntools: read, web_search\ncandidate: browser";
    write_role(&world, "scout", &format!("---\n{front}\n---\nCite everything.\n"));
    let run = start_in_role(&world, "scout").json();
    assert_eq!((run.str("/mode"), run.str("/candidate")), ("read-only", "browser"));
    assert_eq!(read(world.path("tools")), "read,web_search\n");
    assert_has(read(run.path("/runDir").join("prompt.md")), "Cite everything.");
    assert_has(world.say("roles").text(), "Finds sources");

    let ungranted = start_in_role(&world, "scout").flag("--candidate", "plain");
    assert_has(ungranted.refused(2, "role-not-allowed"), r#""tools": ["web_search"]"#);
    world.start("finish").flag("--role", "scout").refused(2, "role-not-allowed");
}

#[test]
fn a_malformed_role_starts_nothing_even_where_a_built_in_one_has_its_name() {
    let world = World::new();
    for (text, kind) in [
        ("mode: read-only\ntools: read\n", "invalid-input"),
        ("---\nmode: read-only\ntool: read\n---\n", "invalid-input"),
        ("---\nmode: read-only\ntools: [read\n---\n", "invalid-input"),
        ("---\nmode: read-only\ntools: read, edit\n---\n", "role-not-allowed"),
    ] {
        write_role(&world, "review", text);
        assert_has(world.start("finish").flag("--role", "review").refused(2, kind), "review");
    }
    world.assert_nothing_started();
    write_role(&world, "review", "Review it.");
    assert_eq!(world.say("roles").json().each("warnings", "kind"), ["role-malformed"]);
    world.start("finish").args(["--wait"]).json();
}
