//! The demo's repository and planning conversation.

use crate::cli::show::quoted;
use jiff::Timestamp;
use serde_json::json;
use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

pub const REPOSITORY: &str = "greeter";
pub const STAND_INS: &str = "stand-ins";
/// From the repository.
pub const PULL_REQUEST: &str = "../pull-request.md";

pub const FIRST_COMMIT: &str = "git init -b main; git add .; git commit -m 'Greet the world'
git init --bare -b main ../remote.git; git remote add origin ../remote.git; git push -u origin main";
pub const SOMEONE_PUSHES: &str = "git clone ../remote.git ../theirs; cd ../theirs
echo \"echo 'Hi, world!'\" > greet.sh; git commit -am 'Say hi'; git push";

const GH: &str = r#"#!/bin/sh
[ "$1 $2" = "pr create" ] || exit 0
while [ "$1" != --body ]; do shift; done
printf '%s' "$2" > ../pull-request.md
echo https://example.invalid/greeter/pull/1
"#;

const PLAN: &str = "\
# Greet by name

`greet.sh NAME` greets NAME, and the world without one.

- [ ] T01 [P] Take the name from the first argument
- [ ] T02 [P] Describe the usage
- [ ] T03 Test what the usage promises
";
/// Each entry's id, parent, role and text.
const CONVERSATION: [(&str, Option<&str>, &str, &str); 4] = [
    ("0a6c13e2", None, "user", "How could greet.sh greet people by name?"),
    ("7be2905c", Some("0a6c13e2"), "assistant", "We could rewrite it in another language."),
    ("93c8d5f1", None, "user", "Plan the smallest change that greets people by name."),
    ("d41f7a90", Some("93c8d5f1"), "assistant", PLAN),
];

pub fn lay_out(scratch: &Path, cwctl: &Path) -> io::Result<()> {
    let write = |path: &Path, text: &str| {
        fs::create_dir_all(path.parent().unwrap_or(scratch))?;
        fs::write(path, text)
    };
    let repository = scratch.join(REPOSITORY);
    write(&repository.join("greet.sh"), "echo 'Hello, world!'\n")?;

    write(&repository.join("check.sh"), "sh greet.sh && { [ ! -f test.sh ] || sh test.sh; }\n")?;

    let agent =
        format!("#!/bin/sh\nexec {} stand-in -- \"$@\"\n", quoted(&cwctl.to_string_lossy()));
    for (name, script) in [("pi", &*agent), ("gh", GH)] {
        let program = scratch.join(STAND_INS).join(name);
        write(&program, script)?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
    }

    let timestamp = Timestamp::now();
    let header = json!({"type": "session", "version": 3, "id": "demo", "timestamp": timestamp, "cwd": repository.to_string_lossy()});
    let entries = CONVERSATION.map(|(id, parent, role, text)| {
        let message = json!({"role": role, "content": [{"type": "text", "text": text}], "stopReason": "stop", "provider": "stand-in", "model": "planner"});
        json!({"type": "message", "id": id, "parentId": parent, "timestamp": timestamp, "message": message})
    });
    let session: String = [header].iter().chain(&entries).map(|line| format!("{line}\n")).collect();
    write(&scratch.join("home/.gitconfig"), "[user]\nname = demo\nemail = demo@example.invalid\n")?;
    write(&scratch.join("home/.pi/agent/settings.json"), r#"{"sessionDir": "~/sessions"}"#)?;
    write(&scratch.join("home/sessions/planning.jsonl"), &session)
}
