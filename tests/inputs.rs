//! Files as people save them.

use crate::support::*;

type Saver = fn(&str) -> Vec<u8>;

const WAYS: [(&str, Saver); 5] = [
    ("clean", |text| text.into()),
    ("bom and crlf", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
    ("blank lines", |text| format!("\n{}", text.replace('\n', "\n \n")).into()),
    ("no final newline", |text| text.trim_end().into()),
    ("utf-16", |text| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
];

#[test]
fn every_kind_of_file_works_however_it_was_saved_and_wherever_it_lies() {
    let world = World::new();
    let session = Session::planned(&world.repo).text();
    for (way, save) in WAYS {
        let folder = format!("mes plans d'été/{way}");
        let write =
            |name: &str, text: &str| world.write(format!("home/{folder}/{name}"), save(text));
        let pretty = |value: Value| format!("{value:#}\n");
        // Agents write their sessions in UTF-8, and read no other.
        world.write(
            format!("home/{folder}/séance.jsonl"),
            if way == "utf-16" { session.clone().into() } else { save(&session) },
        );
        write("plan.md", "# Plan\n");
        write("todo.md", "* [X] T01 Déjà fait\n");
        write("prompt.md", "said=Voilà\nfinish $said\n");
        write("pool.json", &pretty(json!({"candidates": [{"id": "a", "model": "mock/writer"}]})));
        let config = json!({"source": "séance.jsonl", "entry": "plan", "plan": "./plan.md", "todo": format!("~/{folder}/todo.md")});
        let request = json!({"checkpoint": "épinglé/checkpoint.json", "pool": "pool.json", "candidate": "a", "promptFile": "prompt.md"});

        let checkpoint = world.cwctl(["checkpoint"]).args([write("config.json", &pretty(config))]);
        let checkpoint = checkpoint.args([format!("--dest=~/{folder}/épinglé")]).json();
        assert_eq!(read(checkpoint.path("/dir").join("checkpoint.jsonl")), session, "{way}");
        let run =
            world.cwctl(["start", "--wait"]).args([write("request.json", &pretty(request))]).json();
        assert_eq!(world.cwctl(["report", run.id()]).text(), "Voilà\n", "{way}");
    }
}

#[test]
fn a_prompt_can_come_from_a_pipe() {
    let world = World::new();
    let start = format!(
        "cwctl start --json --wait --checkpoint {} --model mock/writer --prompt-file",
        world.checkpoint()
    );
    for script in [format!("echo finish | {start} -"), format!("{start} <(echo finish)")] {
        assert_eq!(world.shell(&script).run().exits(0).json()["claim"], "ready");
    }
}

#[test]
fn what_is_not_a_text_file_is_refused_and_never_hangs() {
    let world = World::new();
    world.shell("mkfifo ../pipe").text();
    for (file, kind, detail) in [
        (
            world.write("latin1.md", b"ok\ncaf\xe9"),
            "invalid-input",
            "latin1.md: line 2 is not UTF-8",
        ),
        (world.write("huge.md", vec![b'x'; (2 << 20) + 1]), "limit", "over 2 MiB"),
        (world.path("pipe"), "invalid-input", "not a regular file"),
        ("/dev/zero".into(), "invalid-input", "not a regular file"),
    ] {
        let start =
            world.cwctl(["start", "--checkpoint", world.checkpoint(), "--model", "mock/writer"]);
        assert_has(start.flag("--prompt-file", &file).refused(2, kind), detail);
        assert_has(
            world
                .pin(&Session::planned(&world.repo), "plan")
                .flag("--plan", &file)
                .refused(2, kind),
            detail,
        );
    }
    let broken = world.write("request.json", "{\n  \"role\": \"review\",\n}");
    assert_has(
        world.cwctl(["start"]).args([broken]).refused(2, "invalid-input"),
        "request.json: not valid JSON: trailing comma at line 3",
    );
    world.assert_nothing_started();
}
