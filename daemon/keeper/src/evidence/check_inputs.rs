//! Which of a run's changes alter what its check runs: the scripts that the check names, and the
//! scripts and test settings of the tools that it names.
//!
//! A shell command is read only roughly, and a file is matched by the end of its path. Both err
//! toward naming a file, which only makes the work wait for a review.

use cwctl_git::{Git, trees};
use cwctl_protocol::{ObjectId, evidence::Changes};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

/// How many scripts are read for one check.
const READ_SCRIPTS: usize = 20;
/// Words after which the real command follows.
const PREFIXES: &str = "if then else elif do while until ! { exec time env timeout nice nohup command xargs sudo cross-env \
    npx pnpx bunx uvx uv poetry pipenv hatch pdm bundle mise run dlx xvfb-run";
const INTERPRETERS: &str =
    "sh bash dash zsh . source python node tsx ts-node deno ruby perl php pwsh";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun";
/// A script that another one calls may be the very code under test. It counts only if it is named so.
const CHECKING_WORDS: [&str; 7] = ["test", "spec", "check", "lint", "verify", "valid", "ci"];

/// Tools, and the files that set them up. `*` stands for any text. After a `#` come the only keys
/// that count in a JSON or TOML file.
const SETTINGS: [(&str, &str); 25] = [
    (PACKAGE_MANAGERS, "package.json#scripts .npmrc bunfig.toml"),
    ("jest", "jest.config.* jest.setup.* package.json#jest"),
    ("vitest", "vitest.config.* vitest.workspace.* vitest.setup.* vite.config.*"),
    ("mocha ava c8 nyc", ".mocharc* ava.config.* .c8rc* .nycrc* package.json#mocha,ava,c8,nyc"),
    ("playwright cypress", "playwright.config.* cypress.config.*"),
    (
        "eslint biome prettier",
        "eslint.config.* .eslint* biome.json* .prettier* prettier.config.* package.json#eslintConfig",
    ),
    ("tsc", "tsconfig*.json"),
    ("deno", "deno.json*"),
    ("turbo nx", "turbo.json nx.json project.json package.json#scripts"),
    ("make gmake", "Makefile makefile GNUmakefile *.mk"),
    ("just task", "justfile Justfile .justfile Taskfile.*"),
    (
        "pytest py.test tox nox",
        "conftest.py pytest.ini .pytest.ini pytest.toml tox.ini setup.cfg .coveragerc pyproject.toml#tool.pytest,tool.coverage",
    ),
    (
        "tox nox hatch pdm poe",
        "tox.toml noxfile.py pyproject.toml#tool.tox,tool.hatch.envs,tool.pdm.scripts,tool.poe",
    ),
    (
        "ruff mypy flake8 pyright",
        "ruff.toml .ruff.toml mypy.ini .flake8 setup.cfg pyrightconfig.json pyproject.toml#tool.ruff,tool.mypy,tool.pyright",
    ),
    (
        "cargo",
        ".cargo/config* nextest.toml clippy.toml .clippy.toml rustfmt.toml \
      Cargo.toml#test,lib.test,lib.doctest,lib.harness,package.autotests,lints,workspace.lints,workspace.default-members,workspace.exclude",
    ),
    ("golangci-lint", ".golangci.*"),
    ("mvn mvnw", "pom.xml .mvn/*"),
    ("gradle gradlew", "build.gradle* settings.gradle* gradle.properties"),
    (
        "rake rspec rails rubocop",
        "Rakefile .rspec spec_helper.rb rails_helper.rb test_helper.rb .rubocop*",
    ),
    ("phpunit pest composer", "phpunit.xml* composer.json#scripts"),
    ("cmake ctest", "CMakeLists.txt CMakePresets.json CTest*"),
    ("dotnet mix", "*.runsettings test_helper.exs"),
    ("pre-commit pre_commit prek", ".pre-commit-config.y*ml"),
    ("lefthook call_lefthook", "lefthook*.y*ml .lefthook*"),
    (
        "lint-staged commitlint",
        ".lintstagedrc* lint-staged.config.* .commitlintrc* commitlint.config.* package.json#lint-staged,commitlint",
    ),
];

/// `folder` is where the check runs, from the top of the checkout.
pub fn of_check(git: &Git, check: &str, folder: &Path, changes: &Changes) -> Vec<String> {
    let mut reach = Reach::new(git, &changes.tree, folder);
    reach.follow(check, true);
    reach.changed_inputs(changes)
}

pub fn of_hooks(git: &Git, hooks: &str, changes: &Changes) -> Vec<String> {
    let mut reach = Reach::new(git, &changes.tree, Path::new(""));
    reach.follow(hooks, false);
    // A hook manager's script names its tool among words that only a shell could resolve.
    let is_mentioned = |tool: &&str| hooks.contains(tool);
    reach.tools.extend(
        ["pre_commit", "prek", "lefthook"].into_iter().filter(is_mentioned).map(str::to_owned),
    );
    reach.changed_inputs(changes)
}

/// All that a command leads to.
struct Reach<'a> {
    git: &'a Git,
    tree: &'a ObjectId,
    /// Those that a command may be in.
    folders: BTreeSet<PathBuf>,
    scripts: BTreeSet<PathBuf>,
    tools: BTreeSet<String>,
    read: BTreeSet<String>,
}

impl<'a> Reach<'a> {
    fn new(git: &'a Git, tree: &'a ObjectId, folder: &Path) -> Self {
        let (scripts, tools, read) = Default::default();
        Self {
            git,
            tree,
            folders: [folder.to_owned(), PathBuf::new()].into(),
            scripts,
            tools,
            read,
        }
    }

    /// `is_named` says that the user wrote this text as the check.
    fn follow(&mut self, text: &str, is_named: bool) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '&', '|', '(', ')', '`'])) {
            let unquoted =
                || command.replace(['"', '\''], "").split_whitespace().map(str::to_owned).collect();
            let words = shlex::split(command).unwrap_or_else(unquoted);
            self.command(&words, is_named);
        }
    }

    fn command(&mut self, words: &[String], is_named: bool) {
        let is_before_program = |word: &String| {
            is_in(PREFIXES, word)
                || word.contains('=')
                || word
                    .starts_with(|character: char| character == '-' || character.is_ascii_digit())
        };
        let (before, words) =
            words.split_at(words.iter().take_while(|word| is_before_program(word)).count());
        self.tools.extend(before.iter().cloned());
        let Some((program, arguments)) = words.split_first() else { return };
        // In a Makefile, `@` only silences a command.
        let program = program.trim_start_matches('@');
        let name = program.rsplit('/').next().unwrap_or_default();
        let name = if name.starts_with("python") { "python" } else { name };
        self.tools.insert(name.to_owned());
        if program.contains('/') {
            self.script(program, is_named);
        }
        match name {
            "cd" | "pushd" => self.folders.extend(arguments.first().map(|folder| relative(folder))),
            "make" | "gmake" => self.read_script("Makefile"),
            "just" => self.read_script("justfile"),
            _ if is_in(INTERPRETERS, name) => self.interpreter(arguments, is_named),
            _ if is_in(PACKAGE_MANAGERS, name) => self.package_scripts(arguments),
            _ => {}
        }
    }

    fn interpreter(&mut self, arguments: &[String], is_named: bool) {
        let mut rest = arguments;
        while let [word, after @ ..] = rest {
            match &**word {
                "-m" => return self.command(after, is_named),
                "-c" | "-lc" | "-ec" => return self.follow(&after.join(" "), is_named),
                // The files after it are tests, which a task is meant to write.
                "--test" | "test" => return,
                "-o" | "-r" | "--import" | "--require" | "-euo" => {
                    rest = after.get(1..).unwrap_or_default()
                }
                _ if word.starts_with('-') || word == "run" => rest = after,
                _ => return self.script(word, is_named),
            }
        }
    }

    fn script(&mut self, word: &str, is_named: bool) {
        let path = relative(word);
        let text = path.to_string_lossy().to_lowercase();
        let mut words = text.split(|character: char| !character.is_ascii_alphabetic());
        let is_checking = words.any(|word| {
            CHECKING_WORDS.iter().any(|stem| word.starts_with(stem) || word.ends_with(stem))
        });
        if path != Path::new("") && (is_named || is_checking) {
            if path.extension().is_none_or(|extension| extension == "sh" || extension == "bash") {
                self.read_script(&path.to_string_lossy());
            }
            self.scripts.insert(path);
        }
    }

    fn read_script(&mut self, name: &str) {
        for text in self.read_once(name, name) {
            self.follow(&text, false);
        }
    }

    fn package_scripts(&mut self, arguments: &[String]) {
        for text in self.read_once(&arguments.join(" "), "package.json") {
            let package: Value = serde_json::from_str(&text).unwrap_or_default();
            let names = arguments.iter().map(|name| if name == "t" { "test" } else { name });
            let names =
                names.flat_map(|name| ["pre", "", "post"].map(|when| format!("{when}{name}")));
            for script in names.filter_map(|name| package["scripts"][name].as_str()) {
                self.follow(script, false);
            }
        }
        // As in `pnpm exec vitest`.
        self.tools.extend(arguments.iter().cloned());
    }

    /// The file of this name in each folder. Nothing if it was read for that `purpose` before.
    fn read_once(&mut self, purpose: &str, name: &str) -> Vec<String> {
        if self.read.len() >= READ_SCRIPTS || !self.read.insert(purpose.to_owned()) {
            return Vec::new();
        }
        let read = |folder: &PathBuf| trees::file(self.git, self.tree, &folder.join(name)).ok();
        self.folders
            .iter()
            .take(READ_SCRIPTS)
            .filter_map(read)
            .filter_map(|text| String::from_utf8(text).ok())
            .collect()
    }

    fn changed_inputs(&self, changes: &Changes) -> Vec<String> {
        let is_used = |tools: &str| tools.split(' ').any(|tool| self.tools.contains(tool));
        let settings = SETTINGS.iter().filter(|(tools, _)| is_used(tools));
        let settings: Vec<_> = settings.flat_map(|(_, files)| files.split_whitespace()).collect();
        let is_input = |path: &&String| {
            self.scripts.iter().any(|script| Path::new(path).ends_with(script))
                || settings.iter().any(|setting| match setting.split_once('#') {
                    Some((name, keys)) => {
                        is_named(path, name) && self.has_changed_keys(changes, path, keys)
                    }
                    None => is_named(path, setting),
                })
        };
        changes.files.iter().map(|file| &file.path).filter(is_input).cloned().collect()
    }

    fn has_changed_keys(&self, changes: &Changes, path: &str, keys: &str) -> bool {
        let [before, after] = [&changes.base_tree, &changes.tree].map(|tree| {
            let Ok(bytes) = trees::file(self.git, tree, path.as_ref()) else {
                return Some(Value::Null);
            };
            let text = cwctl_protocol::input::decode(&bytes).ok()?;
            if path.ends_with(".toml") {
                toml::from_str(&text).ok()
            } else {
                serde_json::from_str(&text).ok()
            }
        });
        let Some((before, after)) = before.zip(after) else { return true };
        let mut pointers = keys.split(',').map(|key| format!("/{}", key.replace('.', "/")));
        pointers.any(|pointer| before.pointer(&pointer) != after.pointer(&pointer))
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// The end of a path that does not depend on where the command is, or on a variable.
fn relative(word: &str) -> PathBuf {
    let parts = Path::new(word).components().rev().map_while(|part| match part {
        Component::Normal(name) if !name.to_string_lossy().contains(['$', '}']) => Some(name),
        _ => None,
    });
    parts.collect::<Vec<_>>().into_iter().rev().collect()
}

/// Whether the path's last parts match `pattern`, which has at most two `*`.
fn is_named(path: &str, pattern: &str) -> bool {
    let parts = pattern.matches('/').count() + 1;
    let start = path.rmatch_indices('/').nth(parts - 1).map_or(0, |(at, _)| at + 1);
    let (name, pieces) = (&path[start..], pattern.split('*').collect::<Vec<_>>());
    match pieces[..] {
        [first, ref middle @ .., last] => {
            (name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)))
                .is_some_and(|between| middle.iter().all(|piece| between.contains(piece)))
        }
        _ => name == pattern,
    }
}
