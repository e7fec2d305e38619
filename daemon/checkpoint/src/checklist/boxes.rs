//! A list item's box, in the ways that people type and tick it.

use std::ops::Range;

/// Whether this mark between the brackets means done.
pub fn is_tick(mark: &str) -> bool {
    ["x", "X", "✓", "✔", "✔\u{fe0f}", "✅"].contains(&mark.trim())
}

/// Where the mark between a line's first brackets is, and the title that follows them.
pub fn locate(line: &str) -> Option<(Range<usize>, &str)> {
    let start = line.find('[')? + 1;
    let end = start + line[start..].find(']')?;
    let title = &line[end + 1..];
    // Kiro marks an optional task with a star.
    let without_star = ["* ", "\\* "].iter().find_map(|star| title.strip_prefix(star));
    Some((start..end, without_star.unwrap_or(title)))
}

/// The bullet and the title, if the line is a list item with a box.
fn parts(line: &str) -> Option<(&str, &str)> {
    let (mark, title) = locate(line)?;
    let (bullet, mark) = (&line[..mark.start - 1], line[mark].trim());
    let is_bullet =
        match bullet.trim().trim_start_matches(|character: char| character.is_ascii_digit()) {
            "-" | "*" | "+" => true,
            "." | ")" => bullet.trim().len() > 1,
            _ => false,
        };
    // A letter is a label, as in `[P]`, and a digit is a footnote.
    let is_symbol = mark.chars().count() <= 2 && !mark.contains(char::is_alphanumeric);
    let is_link = title.starts_with(['(', '[']);
    (is_bullet && (is_symbol || is_tick(mark)) && !is_link).then_some((bullet, title))
}

pub fn is_box(line: &str) -> bool {
    parts(line).is_some()
}

/// Rewrites a box to `[ ]`, in whichever way it was typed or ticked.
pub fn untick(line: &str) -> String {
    match parts(line) {
        Some((bullet, title)) => {
            format!("{} [ ] {}", bullet.trim_end(), title.trim_start_matches([' ', '\u{a0}']))
        }
        None => line.to_owned(),
    }
}

/// `text` with the boxes on these lines, from 0, ticked. No other byte changes.
pub fn tick(text: &str, lines: &[usize]) -> String {
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let mut all: Vec<_> = text.split_inclusive(ending).map(str::to_owned).collect();
    for &at in lines {
        let Some(line) = all.get_mut(at) else { continue };
        if let Some((mark, _)) = locate(line).filter(|(mark, _)| !is_tick(&line[mark.clone()])) {
            line.replace_range(mark, "x");
        }
    }
    all.concat()
}
