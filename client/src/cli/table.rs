//! Tables that fit the terminal.

use super::output::{FAINT, Output, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: usize = 2;
/// A column is dropped sooner than cut narrower than this.
const LEAST_WIDTH: usize = 12;

/// What a column gives up when the terminal is narrow.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// Nothing: people copy from it.
    Whole,
    /// Its end.
    Cut,
    /// Itself.
    Drop,
}

pub fn print<const N: usize>(
    out: Output,
    columns: [(&str, Fit); N],
    rows: impl Iterator<Item = [Span; N]>,
) {
    let heading = columns.map(|(title, _)| Span::styled(title, FAINT));
    let rows: Vec<_> = std::iter::once(heading).chain(rows).collect();
    let mut widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].text.width()).max().unwrap_or(0)
    });
    if let Some(available) = out.width() {
        squeeze(&mut widths, &columns.map(|(_, fit)| fit), available);
    }
    for row in rows {
        let mut line = Vec::new();
        for (cell, &width) in row.into_iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            let text = cut(&cell.text, width);
            let padding = Span::plain(" ".repeat(width + GAP - text.width()));
            line.extend([Span { text, ..cell }, padding]);
        }
        out.spans(&line);
    }
}

/// A width of 0 drops the column.
fn squeeze(widths: &mut [usize], fits: &[Fit], available: usize) {
    let total =
        |widths: &[usize]| widths.iter().filter(|&&it| it > 0).map(|it| it + GAP).sum::<usize>();
    let least = |widths: &[usize]| {
        let narrowest = |(&width, &fit): (&usize, &Fit)| {
            if fit == Fit::Cut { width.min(LEAST_WIDTH) } else { width }
        };
        total(&widths.iter().zip(fits).map(narrowest).collect::<Vec<_>>())
    };
    for fit in [Fit::Drop, Fit::Cut, Fit::Whole] {
        for column in (1..widths.len()).rev().filter(|&column| fits[column] == fit) {
            if least(widths) > available + GAP {
                widths[column] = 0;
            }
        }
    }
    while total(widths) > available + GAP {
        let cuttable = (0..widths.len()).filter(|&it| fits[it] == Fit::Cut && widths[it] > 1);
        let Some(widest) = cuttable.max_by_key(|&column| widths[column]) else { return };
        widths[widest] -= 1;
    }
}

pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // Some sequences, such as an emoji with its selector, are wider than their characters.
    while kept.width() >= width && kept.pop().is_some() {}
    kept + "…"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_before_a_column_is_dropped() {
        let fits = [Fit::Whole, Fit::Drop, Fit::Cut];
        for (available, expected) in [
            (200, [8, 10, 50]),
            (40, [8, 10, 18]),
            (30, [8, 0, 20]),
            (15, [8, 0, 0]),
            (3, [8, 0, 0]),
        ] {
            let mut widths = [8, 10, 50];
            squeeze(&mut widths, &fits, available);
            assert_eq!(widths, expected, "at {available}");
        }
    }

    #[test]
    fn wide_characters_count_double() {
        assert_eq!(cut("日本語です", 6), "日本…");
        assert_eq!(cut("日本語", 6), "日本語");
        assert!(cut(&"❤\u{fe0f}".repeat(9), 6).width() <= 6);
    }
}
