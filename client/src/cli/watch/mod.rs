//! `cwctl watch`. It draws what the API gives, when an event or a key comes, and decides nothing.

mod draw;
mod feed;
mod keys;
mod rows;

use super::{
    Context,
    connection::Connection,
    output::{BAD, Span},
};
use crate::Client;
use cwctl_protocol::{Error, ObjectId, Result, RunId};
use keys::Question;
use ratatui::{
    crossterm::event::{self, Event},
    widgets::TableState,
};
use rows::{Key, Overview, Row};
use std::io::{self, IsTerminal};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::JoinHandle,
};

#[derive(Clone, Copy, Default, PartialEq)]
enum View {
    #[default]
    Status,
    Transcript,
    Diff,
    Report,
}

const VIEWS: [(View, &str); 4] = [
    (View::Status, "Status"),
    (View::Transcript, "Transcript"),
    (View::Diff, "Diff"),
    (View::Report, "Report"),
];

/// What the lower pane is to show.
type Focus = Option<(RunId, View)>;

#[derive(Default)]
struct Text {
    lines: Vec<Vec<Span>>,
    /// Of the diff that these lines are.
    tree: Option<ObjectId>,
}

enum News {
    Terminal(Event),
    /// None while the daemon is away.
    Connected(Option<Client>),
    Overview(Box<Overview>),
    Text(Focus, Text),
    Outcome(Span),
    Quit,
}

#[derive(Default)]
struct Panel {
    client: Option<Client>,
    overview: Overview,
    rows: Vec<Row>,
    table: TableState,
    view: View,
    /// None until it has come.
    text: Option<Text>,
    /// The first line shown. None keeps to the view's usual end.
    scroll: Option<usize>,
    /// As last drawn: the first line shown, how many fit, and the greatest first line.
    page: (usize, usize, usize),
    question: Option<Question>,
    outcome: Option<Span>,
}

impl Panel {
    fn row(&self) -> Option<&Row> {
        self.rows.get(self.table.selected()?)
    }

    fn focus(&self) -> Focus {
        Some((self.row()?.run.clone()?, self.view)).filter(|_| self.view != View::Status)
    }

    /// The selection stays with its row, wherever that moves, or with the board that took it in.
    fn adopt(&mut self, overview: Overview) {
        let (selected, rows) = (self.row().map(|it| it.key.clone()), overview.rows());
        let board = match &selected {
            Some(Key::Task(board, _)) => Some(Key::Plan(board.clone())),
            _ => None,
        };
        let find = |key: Option<Key>| rows.iter().position(|it| Some(&it.key) == key.as_ref());
        let place = find(selected).or(find(board)).or(self.table.selected());
        self.table.select(rows.len().checked_sub(1).map(|last| place.unwrap_or(0).min(last)));
        (self.overview, self.rows) = (overview, rows);
    }
}

pub async fn run(cx: &mut Context) -> Result<()> {
    if cx.out.is_json || !io::stdout().is_terminal() || !io::stdin().is_terminal() {
        return Err(Error::invalid(
            "`watch` needs a terminal",
            "For programs there is `cwctl events --follow --json`.",
        ));
    }
    let mut daemon = Connection::new(cx.daemon.root().map(Into::into), cx.out.quiet());
    daemon.client().await?;
    let failed = |cause| Error::io("use", "the terminal".as_ref(), &cause);
    let (mut interrupt, mut terminate, mut hangup) = (
        signal(SignalKind::interrupt()).map_err(failed)?,
        signal(SignalKind::terminate()).map_err(failed)?,
        signal(SignalKind::hangup()).map_err(failed)?,
    );
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let mut terminal = ratatui::try_init().map_err(failed)?;
    // Else the letters of a paste would be taken for keys.
    let _ = ratatui::crossterm::execute!(io::stdout(), event::EnableBracketedPaste);
    let (keys, (stirred, stirrings)) = (sender.clone(), watch::channel(()));
    std::thread::spawn(move || {
        while keys.send(event::read().map_or(News::Quit, News::Terminal)).is_ok() {}
    });
    tokio::spawn(feed::overview(daemon, sender.clone(), stirred));

    let (mut panel, mut focus, mut reader) = (Panel::default(), None, None::<JoinHandle<()>>);
    let drawn = loop {
        if let Some(Err(cause)) =
            inbox.is_empty().then(|| terminal.draw(|frame| draw::all(frame, &mut panel)))
        {
            break Err(failed(cause));
        }
        let news = tokio::select! {
            news = inbox.recv() => news.unwrap_or(News::Quit),
            _ = interrupt.recv() => News::Quit,
            _ = terminate.recv() => News::Quit,
            _ = hangup.recv() => News::Quit,
        };
        let is_new_daemon = matches!(news, News::Connected(_));
        match news {
            News::Terminal(event) if !panel.on_input(&event, &sender) => break Ok(()),
            News::Quit => break Ok(()),
            News::Connected(client) => panel.client = client,
            News::Overview(overview) => panel.adopt(*overview),
            News::Text(of, text) if of == focus => panel.text = Some(text),
            News::Outcome(outcome) => panel.outcome = Some(outcome),
            News::Terminal(_) | News::Text(..) => {}
        }
        if panel.focus() != focus || is_new_daemon {
            if panel.focus() != focus {
                (focus, panel.text, panel.scroll) = (panel.focus(), None, None);
            }
            let read = |(client, (run, view))| {
                tokio::spawn(feed::text(client, run, view, sender.clone(), stirrings.clone()))
            };
            std::mem::replace(&mut reader, panel.client.clone().zip(focus.clone()).map(read))
                .iter()
                .for_each(JoinHandle::abort);
        }
    };
    let _ = ratatui::crossterm::execute!(io::stdout(), event::DisableBracketedPaste);
    ratatui::restore();
    drawn
}

fn complaint(error: &Error) -> Span {
    Span::styled(format!("{}. {}", error.message, error.hint), BAD)
}
