//! A file of `NAME=value` lines. Its values are secrets, so no error quotes one.

use cwctl_protocol::{Environment, Error, Result};
use cwctl_system::input;
use std::{ffi::OsString, path::Path};

/// `base`, with the file's variables on top.
pub fn extend(base: &Environment, path: &Path) -> Result<Environment> {
    let own = parse(&input::read_text("the environment file", path)?)
        .map_err(|error| error.at(path.display()))?;
    let base = base.iter().map(|(name, value)| (OsString::from(name), value.into()));
    Ok(base.chain(own.into_iter().map(|(name, value)| (name.into(), value.into()))).collect())
}

fn parse(text: &str) -> Result<Vec<(String, String)>> {
    let lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let variable = |line: &str| {
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let (name, value) = (name.trim(), value.trim());
        let is_name = name.starts_with(|character: char| !character.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        // A shell would expand it, and passing it on as it stands would be a silent mistake.
        let expands = value.contains(['$', '`']) && !value.starts_with('\'');
        let value = match value.starts_with(['"', '\'']) {
            true => <[String; 1]>::try_from(shlex::split(value)?).ok().map(|[only]| only)?,
            false => value.split(" #").next()?.trim_end().to_owned(),
        };
        (is_name && !expands && !value.starts_with(['“', '‘'])).then(|| (name.to_owned(), value))
    };
    let hint = "Write NAME=value, on one line. Nothing is expanded: put a value with `$` in straight single quotes.";
    lines
        .map(|(number, line)| {
            variable(line).ok_or_else(|| {
                Error::invalid(format!("line {number} does not set a variable"), hint)
            })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_usual_forms_are_read_and_the_doubtful_ones_refused() {
        let read = parse("# keys\nexport A=1\n B = two words # why\nC=\"a \\\"b\\\"\"\nD='$x' # raw\nE=\nF=a#b=c").unwrap();
        let values: Vec<_> = read.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        assert_eq!(values, ["A:1", "B:two words", "C:a \"b\"", "D:$x", "E:", "F:a#b=c"]);
        for line in [
            "secret",
            "A=$HOME/secret",
            "A=\"secret",
            "1A=secret",
            "=secret",
            "A: secret",
            "A=“secret”",
        ] {
            assert_eq!(parse(line).unwrap_err().message, "line 1 does not set a variable");
        }
    }
}
