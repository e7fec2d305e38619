//! The list above, the selected row's view below, and a line for questions and outcomes.

use super::{Panel, VIEWS, View, keys::HELP};
use crate::cli::output::{BAD, FAINT, GOOD, NOTABLE, Output, STRONG, Span, has_colour};
use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Color, Modifier, Style},
    text::{self, Line},
    widgets::{Block, Borders, Paragraph, Row, Table},
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const NAME_WIDTH: usize = 28;

fn styled(span: &Span) -> text::Span<'static> {
    let colours = [(GOOD, Color::Green), (BAD, Color::Red), (NOTABLE, Color::Yellow)];
    let style = match colours.iter().find(|it| it.0 == span.style) {
        Some((_, colour)) if has_colour(&std::io::stdout()) => Style::new().fg(*colour),
        _ if span.style == STRONG => Style::new().add_modifier(Modifier::BOLD),
        _ if span.style == FAINT => Style::new().add_modifier(Modifier::DIM),
        _ => Style::new(),
    };
    text::Span::styled(span.text.clone(), style)
}

/// By character and not by word, so that nothing of a diff is hidden or moved.
fn wrap(lines: &[Vec<Span>], width: usize) -> Vec<Vec<Span>> {
    let mut wrapped = Vec::new();
    for line in lines {
        let (mut row, mut used) = (Vec::new(), 0);
        for Span { text, style } in line {
            let mut start = 0;
            for (at, letter) in text.char_indices() {
                let needs = letter.width().unwrap_or(0);
                if used > 0 && used + needs > width {
                    row.push(Span { text: text[start..at].to_owned(), style: *style });
                    wrapped.push(std::mem::take(&mut row));
                    (start, used) = (at, 0);
                }
                used += needs;
            }
            row.push(Span { text: text[start..].to_owned(), style: *style });
        }
        wrapped.push(row);
    }
    wrapped
}

fn paragraph(lines: &[Vec<Span>]) -> Paragraph<'static> {
    Paragraph::new(Vec::from_iter(
        lines.iter().map(|line| Line::from_iter(line.iter().map(styled))),
    ))
}

pub(super) fn all(frame: &mut Frame, panel: &mut Panel) {
    let area = frame.area();
    let footer = wrap(&footer(panel), area.width.into());
    let footer = &footer[footer.len().saturating_sub(4)..];
    let below = (footer.len() as u16).min(area.height);
    let above = (panel.rows.len().max(1) + 1).min(usize::from(area.height - below) * 2 / 5) as u16;
    list(frame, panel, Rect { height: above, ..area });
    detail(frame, panel, Rect { y: above, height: area.height - above - below, ..area });
    frame.render_widget(paragraph(footer), Rect { y: area.height - below, height: below, ..area });
}

fn pane(title: &[Span]) -> Block<'static> {
    Block::new().borders(Borders::TOP).title(Line::from_iter(title.iter().map(styled)))
}

fn list(frame: &mut Frame, panel: &mut Panel, area: Rect) {
    let away = if panel.client.is_none() {
        "(the daemon is away; this is what it last said) "
    } else {
        ""
    };
    let block = pane(&[Span::styled("Background work ", STRONG), Span::styled(away, NOTABLE)]);
    if panel.rows.is_empty() {
        return frame.render_widget(
            paragraph(&[vec![Span::styled("Nothing has been started yet.", FAINT)]]).block(block),
            area,
        );
    }
    let width = |column: usize| {
        let widest = panel.rows.iter().map(|row| row.cells[column].text.width()).max();
        Constraint::Length(widest.unwrap_or(0).min(NAME_WIDTH) as u16)
    };
    let rows = panel.rows.iter().map(|row| Row::new(row.cells.iter().map(styled)));
    let table =
        Table::new(rows, [width(0), width(1), width(2), Constraint::Fill(1)]).column_spacing(2);
    let table = table.block(block).highlight_symbol("> ").row_highlight_style(Modifier::REVERSED);
    frame.render_stateful_widget(table, area, &mut panel.table);
}

fn detail(frame: &mut Frame, panel: &mut Panel, area: Rect) {
    let (width, height) = (usize::from(area.width), usize::from(area.height.saturating_sub(1)));
    let view = panel.focus().map_or(View::Status, |it| it.1);
    let lines = match (panel.row(), &panel.text) {
        (Some(row), _) if view == View::Status => {
            wrap(&Output::capture(width, |out| panel.overview.describe(row, out)), width)
        }
        (Some(_), Some(text)) => wrap(&text.lines, width),
        _ => Vec::new(),
    };
    let last = lines.len().saturating_sub(height);
    let first = panel.scroll.unwrap_or(if view == View::Transcript { last } else { 0 }).min(last);
    panel.page = (first, height, last);
    let tab = |(it, name): &(View, &str)| match *it == view {
        true => Span::styled(format!("[{name}]"), STRONG),
        false => Span::styled(format!(" {name} "), FAINT),
    };
    let place =
        (last > 0).then(|| format!(" {}-{} of {} ", first + 1, first + height, lines.len()));
    let title = Vec::from_iter(
        VIEWS.iter().map(tab).chain([Span::styled(place.unwrap_or(" ".into()), FAINT)]),
    );
    frame.render_widget(
        paragraph(&lines[first..lines.len().min(first + height)]).block(pane(&title)),
        area,
    );
}

fn footer(panel: &Panel) -> Vec<Vec<Span>> {
    match (&panel.question, &panel.outcome) {
        (Some(it), _) => {
            let answer = it.answer.as_ref().map_or(" y/n".to_owned(), |text| format!(" {text}█"));
            vec![vec![Span::styled(&it.prompt, NOTABLE), Span::plain(answer)]]
        }
        (_, outcome) => {
            outcome.iter().cloned().chain([Span::styled(HELP, FAINT)]).map(|it| vec![it]).collect()
        }
    }
}
