//! Reads what people write: tolerant of how a file was saved, strict about what it says.

use crate::{Error, ErrorKind, Result, limits};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::DeserializeOwned;
use serde_json::error::Category;
use std::{
    borrow::Cow,
    io::Read,
    path::{Path, PathBuf},
};

/// All the bytes of an input file, up to [`limits::INPUT_FILE_BYTES`]. `what` is such as "the plan".
pub fn read_bounded(file: impl Read, what: &str, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limits::INPUT_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::io(&format!("read {what}"), path, &cause))?;
    if bytes.len() > limits::INPUT_FILE_BYTES {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("{what} {} is over {} MiB", path.display(), limits::INPUT_FILE_BYTES >> 20),
            "Check that this is the right file. Keep bulky material in files that it points to.",
        ));
    }
    Ok(bytes)
}

/// Text from UTF-8, or UTF-16 with a byte order mark, with every line ending as `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let text = decode_exactly(bytes)?;
    if text.contains('\0') {
        return Err(not_text("the text holds NUL bytes".to_owned()));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The same text, but with its byte order mark and its line endings as they are.
pub fn decode_exactly(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let encoding = encoding_of(bytes);
    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        let (lossy, _) = encoding.decode_without_bom_handling(bytes);
        let line = lossy
            .split(char::REPLACEMENT_CHARACTER)
            .take(1)
            .flat_map(|valid| valid.split('\n'))
            .count();
        not_text(format!("line {line} is not {}", encoding.name()))
    })
}

/// For text that is to replace the file's content `original`, in the same encoding.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    match encoding_of(original) {
        encoding if encoding == UTF_16LE => {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        encoding if encoding == UTF_16BE => {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        }
        _ => text.into(),
    }
}

fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding)
}

fn not_text(problem: String) -> Error {
    Error::invalid(problem, "Save the file as UTF-8 text.")
}

/// Parses one JSON object. An error names the field and the line.
pub fn parse_object<T: DeserializeOwned>(json: &str) -> Result<T> {
    if !json.trim_start().starts_with('{') {
        let found = match json.trim() {
            "" => "nothing".to_owned(),
            text => format!("`{}`", crate::text::excerpt(text, 12)),
        };
        return Err(Error::invalid(
            format!("expected a JSON object, but found {found}"),
            r#"Give the fields by name, as in {"name": "value"}, with no comment or code fence around them."#,
        ));
    }
    check_nesting(json)?;
    let mut parser = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| explain(&error.path().to_string(), error.inner()))?;
    parser.end().map_err(|error| explain(".", &error))?;
    Ok(value)
}

fn explain(field: &str, error: &serde_json::Error) -> Error {
    let said = error.to_string();
    if error.classify() != Category::Data {
        return Error::invalid(
            format!("not valid JSON: {said}"),
            "JSON needs straight double quotes, and allows no comments or trailing commas.",
        );
    }
    let unknown = said.strip_prefix("unknown field `").and_then(|rest| rest.split_once("`, "));
    if let Some((_, expected)) = unknown {
        let name = field.rsplit('.').next().unwrap_or(field);
        let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
        let hint = suggest(name, known.iter().copied()).unwrap_or_else(|| match known[..] {
            [] => "No field is expected here.".to_owned(),
            _ => format!("The fields are: {}.", known.join(", ")),
        });
        return Error::invalid(format!("unknown field `{field}` at line {}", error.line()), hint);
    }
    let said = said
        .replace("expected f64", "expected a number")
        .replace("expected u64", "expected a whole number")
        .replace("expected usize", "expected a whole number");
    let error = Error::invalid(said, "Correct that field, then try again.");
    if field == "." { error } else { error.at(format_args!("field `{field}`")) }
}

/// "Did you mean …?", if `word` is a slip of the fingers away from one of `known`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let word = plain(word);
    let distances = known.into_iter().map(|name| {
        let candidate = plain(name);
        let is_shortened = word.len() >= 5 && candidate.starts_with(&word);
        (if is_shortened { 1 } else { strsim::osa_distance(&word, &candidate) }, name)
    });
    let (distance, name) = distances.min()?;
    (distance <= (word.len() / 3).min(2)).then(|| format!("Did you mean `{name}`?"))
}

/// Refuses JSON nested deeper than [`limits::NESTING`], so that whatever is stored can be read back.
pub fn check_nesting(json: &str) -> Result<()> {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > limits::NESTING {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the JSON is nested more than {} levels deep", limits::NESTING),
                "Flatten it.",
            ));
        }
    }
    Ok(())
}

/// Such as `90s` or `1h30m`. A bare number is refused, since its unit would be a guess.
pub fn duration(text: &str) -> Option<std::time::Duration> {
    let span = text.trim().parse::<jiff::Span>().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Replaces a leading `~`, which no shell has expanded in a file or after `--flag=`.
pub fn expand_home(path: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Start;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let units = || "\u{feff}é\r\nb\r\n".encode_utf16();
        for saved in [
            "é\nb\n".into(),
            "\u{feff}é\r\nb\r\n".into(),
            "é\rb\r".into(),
            units().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
            units().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode(&saved).unwrap(), "é\nb\n");
        }
        assert_eq!(decode(b"a\ncaf\xe9").unwrap_err().message, "line 2 is not UTF-8");
        assert_eq!(decode(b"a\0b\0").unwrap_err().message, "the text holds NUL bytes");
    }

    #[test]
    fn a_misspelt_field_is_named_with_its_correction() {
        for name in ["timeoutSecond", "timeout_seconds", "timeout", "TimeoutSeconds"] {
            let error = parse_object::<Start>(&format!("{{\n\"{name}\": 1}}")).unwrap_err();
            assert_eq!(error.message, format!("unknown field `{name}` at line 2"));
            assert_eq!(error.hint, "Did you mean `timeoutSeconds`?");
        }
        let error = parse_object::<Start>(r#"{"colour": 1}"#).unwrap_err();
        assert!(error.hint.starts_with("The fields are: checkpoint, "), "{}", error.hint);
    }

    #[test]
    fn a_wrong_value_names_its_field() {
        let error = parse_object::<Start>(r#"{"mode": "readonly"}"#).unwrap_err();
        assert!(error.message.starts_with("field `mode`: "), "{}", error.message);
        assert!(error.message.contains("`read-only`"), "{}", error.message);
    }

    #[test]
    fn only_one_whole_object_is_accepted() {
        for json in ["", "[]", "{} {}", r#"{"role":"a","role":"b"}"#, r#"{"role":"a",}"#] {
            assert_eq!(parse_object::<Start>(json).unwrap_err().kind, ErrorKind::InvalidInput);
        }
    }

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        assert_eq!(check_nesting(&format!(r#"{{"a":"\"{}"}}"#, "[".repeat(99))), Ok(()));
        assert_eq!(check_nesting(&"[".repeat(33)).unwrap_err().kind, ErrorKind::Limit);
    }
}
