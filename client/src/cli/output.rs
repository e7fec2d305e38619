//! All that `cwctl` prints passes through here, where text from elsewhere is made harmless.

use anstyle::{AnsiColor, Style};
use cwctl_protocol::{
    Error,
    status::Warning,
    text::{inert_json, printable, printable_line},
};
use serde_json::value::RawValue;
use std::{
    cell::RefCell,
    env,
    io::{self, IsTerminal, Write},
    process::ChildStdin,
    sync::OnceLock,
};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// The first failure to write to stdout.
static LOST_STDOUT: OnceLock<io::Error> = OnceLock::new();

thread_local! {
/// While [`Output::capture`] runs: the width, and the lines so far.
static CAPTURED: RefCell<Option<(usize, Vec<Vec<Span>>)>> = const { RefCell::new(None) };
/// The input of a pager that stands in for stdout.
static PAGER: RefCell<Option<ChildStdin>> = const { RefCell::new(None) };
}

/// A piece of one line.
#[derive(Clone, Default)]
pub struct Span {
    pub text: String,
    pub style: Style,
}

impl Span {
    pub fn styled(text: impl ToString, style: Style) -> Self {
        Self { text: printable_line(&text.to_string()).into_owned(), style }
    }

    pub fn plain(text: impl ToString) -> Self {
        Self::styled(text, Style::new())
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
    is_aside: bool,
    is_quiet: bool,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, is_aside: false, is_quiet: false }
    }

    /// Puts its text for people on stderr, while stdout is a command's.
    pub fn aside(self) -> Self {
        Self { is_aside: true, ..self }
    }

    /// Drops notes and warnings, while the terminal is drawn on.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// The lines that `print` would have shown at this width.
    pub fn capture(width: usize, print: impl FnOnce(Self)) -> Vec<Vec<Span>> {
        CAPTURED.set(Some((width, Vec::new())));
        print(Self::new(false));
        CAPTURED.take().unwrap_or_default().1
    }

    /// Prints the reply itself under `--json`, and else what `for_people` prints.
    pub fn reply(self, raw: &RawValue, for_people: impl FnOnce()) {
        if self.is_json {
            write_stdout(&format!("{}\n", inert_json(raw.get())))
        } else {
            for_people()
        }
    }

    /// Like [`Self::reply`], for a result that is put together here.
    pub fn own_reply(self, value: &impl serde::Serialize, for_people: impl FnOnce()) {
        let raw = serde_json::value::to_raw_value(value);
        self.reply(raw.as_deref().unwrap_or(RawValue::NULL), for_people);
    }

    pub fn spans(self, spans: &[Span]) {
        if CAPTURED
            .with_borrow_mut(|it| it.as_mut().map(|(_, lines)| lines.push(spans.to_vec())))
            .is_some()
        {
            return;
        }
        match self.is_aside {
            true => write_stderr(spans),
            false => write_stdout(&render(spans, &io::stdout())),
        }
    }

    pub fn line(self, text: impl ToString) {
        self.spans(&[Span::plain(text)]);
    }

    /// Text of many lines, as it is but for control characters.
    pub fn text(self, text: &str) {
        let text = text.replace("\r\n", "\n");
        match self.is_aside {
            true => drop(io::stderr().write_all(printable(&text).as_bytes())),
            false => write_stdout(&printable(&text)),
        }
    }

    /// Every byte of it shows, so that no change can hide from a reviewer.
    pub fn patch(self, patch: &str) {
        let has_colour = has_colour(&io::stdout());
        let lines = patch.split_terminator('\n').map(|line| {
            let style = if has_colour { patch_style(line) } else { Style::new() };
            format!("{style}{}{style:#}\n", printable(line))
        });
        write_stdout(&lines.collect::<String>());
    }

    pub fn note(self, text: &str) {
        self.remark(&[Span::styled(text, FAINT)]);
    }

    pub fn warn(self, text: &str) {
        self.remark(&[Span::styled("warning: ", NOTABLE), Span::plain(text)]);
    }

    fn remark(self, spans: &[Span]) {
        if !self.is_quiet {
            super::progress::clear();
            write_stderr(spans);
        }
    }

    pub fn warnings(self, warnings: &[Warning]) {
        warnings.iter().for_each(|warning| self.warn(&warning.message));
    }

    /// Returns the status to exit with.
    pub fn error(self, error: &Error) -> u8 {
        if self.is_json {
            write_stdout(&format!(
                "{}\n",
                inert_json(&serde_json::json!({"error": error}).to_string())
            ));
        } else {
            super::progress::clear();
            for line in error.output.iter().flat_map(|output| output.trim_end().lines()) {
                write_stderr(&[Span::styled("│ ", FAINT), Span::plain(line.replace('\t', "    "))]);
            }
            write_stderr(&[Span::styled("error: ", BAD.bold()), Span::plain(&error.message)]);
            write_stderr(&[Span::styled("hint: ", STRONG), Span::plain(&error.hint)]);
        }
        error.kind.exit_code()
    }

    /// Whether nobody reads stdout any more, as after `| head`.
    pub fn is_closed(self) -> bool {
        LOST_STDOUT.get().is_some()
    }

    /// A reader that has had enough is no error, but output lost to a full disk is.
    pub fn finish(self) -> Option<Error> {
        let lost = LOST_STDOUT.get().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe)?;
        Some(Error::io("write to", "stdout".as_ref(), lost))
    }

    /// None where lines may be of any length.
    pub fn width(self) -> Option<usize> {
        let set = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let actual = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        CAPTURED
            .with_borrow(|it| it.as_ref().map(|it| it.0))
            .or(actual)
            .or(set)
            .filter(|&width| width > 0)
    }
}

pub fn patch_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        Some(b'@') => FAINT,
        Some(b'd') => STRONG,
        _ => Style::new(),
    }
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
        && stream.is_terminal()
}

fn render(spans: &[Span], stream: &impl IsTerminal) -> String {
    let has_colour = spans.iter().any(|span| !span.style.is_plain()) && has_colour(stream);
    let pieces = spans.iter().map(|Span { text, style }| match has_colour {
        true => format!("{style}{text}{style:#}"),
        false => text.clone(),
    });
    pieces.collect::<String>().trim_end_matches(' ').to_owned() + "\n"
}

pub(super) fn redirect(pager: Option<ChildStdin>) {
    PAGER.set(pager);
}

fn write_stdout(text: &str) {
    let mut stdout = io::stdout().lock();
    let written = PAGER.with_borrow_mut(|pager| match pager {
        Some(pager) => pager.write_all(text.as_bytes()),
        None => stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()),
    });
    if let Err(cause) = written {
        let _ = LOST_STDOUT.set(cause);
    }
}

fn write_stderr(spans: &[Span]) {
    let _ = io::stderr().write_all(render(spans, &io::stderr()).as_bytes());
}
