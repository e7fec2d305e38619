//! Keeps text from users and agents from acting as anything but text.

use std::{borrow::Cow, fmt::Write};

/// Characters that move a cursor, end a line or reorder what is shown.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, keeping line feeds and tabs.
pub fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, |character| is_active(character) && !matches!(character, '\n' | '\t'))
}

/// Spells out every control character, so that the text stays on one line.
pub fn printable_line(text: &str) -> Cow<'_, str> {
    spell_out(text, is_active)
}

fn spell_out(text: &str, needs_it: impl Fn(char) -> bool) -> Cow<'_, str> {
    replace(text, needs_it, |character, out| match character {
        '\n' | '\r' | '\t' => write!(out, "{}", character.escape_default()),
        ..='\u{ff}' => write!(out, "\\x{:02x}", u32::from(character)),
        _ => write!(out, "{}", character.escape_unicode()),
    })
}

/// Escapes what JSON allows raw in a string but terminals and line readers act on: Node's
/// `readline`, for one, splits at U+2028.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    // Every reply passes through here, and these two scans take many bytes at a time.
    if json.is_ascii() && !json.contains('\u{7f}') {
        return Cow::Borrowed(json);
    }
    replace(
        json,
        |character| character >= '\u{7f}' && is_active(character),
        |character, out| write!(out, "\\u{:04x}", u32::from(character)),
    )
}

fn replace(
    text: &str,
    needs_it: impl Fn(char) -> bool,
    spell: impl Fn(char, &mut String) -> std::fmt::Result,
) -> Cow<'_, str> {
    if !text.contains(&needs_it) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        if needs_it(character) {
            // Writing to a string cannot fail.
            let _ = spell(character, &mut out);
        } else {
            out.push(character);
        }
    }
    Cow::Owned(out)
}

/// The start of `text` on one line, at most `characters` long before the ellipsis.
pub fn excerpt(text: &str, characters: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    cut(words.flat_map(str::chars), characters)
}

fn cut(mut text: impl Iterator<Item = char>, characters: usize) -> String {
    let mut start: String = text.by_ref().take(characters).collect();
    if text.next().is_some() {
        start.push('…');
    }
    start
}

/// An [`excerpt`] that keeps spaces and spells line breaks out, or it would be of another command.
pub fn command_excerpt(command: &str, characters: usize) -> String {
    cut(printable_line(command.trim()).chars(), characters)
}

/// With cents, and for less than a dollar with up to two more digits, as in `$0.008`.
pub fn dollars(amount: f64) -> String {
    let precise = format!("${amount:.4}");
    match precise.strip_suffix("00").or(precise.strip_suffix('0')) {
        _ if amount >= 1.0 => format!("${amount:.2}"),
        shorter => shorter.unwrap_or(&precise).to_owned(),
    }
}

/// The first `most` items and how many more there are, as in `a, b and 3 more`.
pub fn some_of(items: impl IntoIterator<Item: std::fmt::Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// For a line or a table's cell of Markdown, in which it stays plain text.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable_line(&excerpt(text, usize::MAX)).chars() {
        escaped.extend("\\`*_[]<>|&~".contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

/// As in `4.2s`, `3m07s` or `1h02m`.
pub fn duration(from: jiff::Timestamp, to: jiff::Timestamp) -> String {
    let milliseconds = (to.as_millisecond() - from.as_millisecond()).max(0);
    match milliseconds / 1000 {
        ..10 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// "1 entry", "2 entries".
pub fn count(number: impl TryInto<u64>, one: &str, many: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {}", if number == 1 { one } else { many })
}

/// Such as `3.2 MiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1024) as usize).clamp(1, 4);
    format!(
        "{:.1} {}iB",
        bytes as f64 / 1024f64.powi(power as i32),
        ["K", "M", "G", "T"][power - 1]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(printable("\x1b[2Jé\r\n\t\u{9b}\u{202e}"), "\\x1b[2Jé\\r\n\t\\x9b\\u{202e}");
        assert_eq!(printable_line("a\nb"), "a\\nb");
    }

    #[test]
    fn inert_json_keeps_its_meaning() {
        let text = "a\u{2028}b\u{2029}\u{9b}\u{7f}é";
        let json = inert_json(&serde_json::to_string(text).unwrap()).into_owned();
        assert_eq!(json, concat!(r#""a\u"#, r"2028b\u", r"2029\u", r"009b\u", r#"007fé""#));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        assert_eq!(inert_json("\"\u{7f}\""), concat!(r#""\u"#, r#"007f""#));
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt("  one\n\ntwo ", 7), "one two");
        assert_eq!(excerpt("ééé ééé", 5), "ééé é…");
        assert_eq!(command_excerpt("echo 'a  b'\nls -l\n", 15), r"echo 'a  b'\nls…");
    }
}
