//! Tells a command from a sentence, since plans write both after `check:`.

use cwctl_protocol::Environment;
use cwctl_system::process;

/// The shell's own words, and programs that a worktree's setup may be the first to provide.
const PROGRAMS: &str = ": . ! [ [[ ( { cd exit export false for if set test true while \
    bash bazel biome bun bundle cargo cmake composer ctest dart deno diff docker dotnet eslint \
    flutter git go gradle grep jest just ls make mix mvn mypy node nox npm npx php pnpm poetry \
    pytest python python3 rake rspec ruby ruff sh swift task tox tsc uv vitest yarn zig";
/// As a plain argument of a command that has no flag, each of these makes it a sentence.
const PROSE: &str = "an and are be can does has have if is it its must no not of should still \
    sure that the there was when whether will with without";
/// A sentence may end so, after any command.
const OUTCOMES: &str =
    "clean compiles exists fails green pass passes passing succeed succeeds works";
/// A lone file with one of these endings is a script to run, and not a file to look at.
const SCRIPTS: [&str; 7] = ["sh", "bash", "py", "js", "mjs", "rb", "pl"];

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

pub fn code_spans(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).filter(|span| !span.trim().is_empty()).collect()
}

/// The command that one line of a check gives. None if it is a sentence.
pub fn command<'a>(line: &'a str, env: &Environment) -> Option<&'a str> {
    match code_spans(line)[..] {
        [] => Some(line).filter(|line| is_command(line, env)),
        [only] if line.starts_with('`') => {
            let remark = line.rsplit('`').next().unwrap_or_default().trim_matches([' ', '.']);
            let is_run = match remark {
                "" => !names_a_file(only),
                _ => expects_success(remark) && is_command(only, env),
            };
            is_run.then_some(only)
        }
        _ => None,
    }
}

/// As in "`make` passes", but not "`grep x` finds nothing".
fn expects_success(remark: &str) -> bool {
    let remark = remark.to_lowercase();
    let words: Vec<_> = remark.split(|letter: char| !letter.is_alphanumeric()).collect();
    let has = |listed: &str| words.iter().any(|word| is_among(listed, word));
    !has("fail fails failing no not nothing empty")
        && (has(OUTCOMES) || has("0 ok successfully") || remark.starts_with(['(', '-', '–', '—']))
}

fn names_a_file(text: &str) -> bool {
    let ending = std::path::Path::new(text).extension().and_then(|ending| ending.to_str());
    let is_script = |ending| SCRIPTS.contains(&ending) && text.contains('/');
    !text.contains(' ')
        && !text.starts_with("./")
        && ending.is_some_and(|ending| !is_script(ending))
}

fn is_command(text: &str, env: &Environment) -> bool {
    // What stands in quotes is an argument, whatever it says.
    let unquoted: String = text.split(['"', '\'']).step_by(2).collect();
    let words: Vec<_> = unquoted.split_whitespace().collect();
    let Some((&first, arguments)) = words.split_first() else { return false };
    let is_syntax = |word: &&str| {
        word.len() > 1 && word.starts_with(['-', '$']) && !word.starts_with("->")
            || ["&&", "||", "|"].contains(word)
    };
    let has_syntax = words.iter().any(is_syntax);
    let ends_as_sentence = arguments.last().is_some_and(|last| {
        let is_full_stop =
            last.strip_suffix('.').is_some_and(|rest| rest.ends_with(char::is_alphabetic));
        let is_argument = words[words.len() - 2].starts_with('-');
        is_full_stop || is_among(OUTCOMES, last) && !is_argument && *last != "clean"
    });
    let has_prose = !has_syntax && arguments.iter().any(|word| is_among(PROSE, word));
    let is_program = is_among(PROGRAMS, first)
        || first.starts_with(['(', '$'])
        || first.contains('=')
        || first.contains('/') && (first.starts_with(['.', '/', '~']) || !names_a_file(first))
        || process::on_path(env, first).is_some()
        || has_syntax && first.starts_with(char::is_lowercase) && !is_among(PROSE, first);
    is_program && !has_prose && !ends_as_sentence
}
