//! `cwctl watch`. It draws what the API gives, when an event or a key comes, and decides nothing.

mod draw;
mod feed;
mod keys;
mod rows;

use super::{
    Context, Exit,
    connection::Connection,
    output::{BAD, Span},
};
use crate::Client;
use cwctl_protocol::{
    Error, ObjectId, Result, RunId, build,
    plan::{GetPlan, Plan, PlanState, TaskState},
};
use keys::Question;
use ratatui::{
    crossterm::event::{self, Event},
    widgets::TableState,
};
use rows::{Key, Overview, Row};
use std::io;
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
    /// The board that `go` follows. The selection then moves by itself to what needs the user.
    only_board: Option<String>,
    /// The user has chosen a row since their last action, so the selection stays there.
    is_steered: bool,
}

impl Panel {
    fn row(&self) -> Option<&Row> {
        self.rows.get(self.table.selected()?)
    }

    fn focus(&self) -> Focus {
        Some((self.row()?.run.clone()?, self.view)).filter(|_| self.view != View::Status)
    }

    /// The board of the selected row.
    fn board(&self) -> Option<&Plan> {
        match &self.row()?.key {
            Key::Plan(id) | Key::Task(id, _) => self.overview.plan(id),
            _ => None,
        }
    }

    /// The selection stays with its row, wherever that moves, or with the board that took it in.
    fn adopt(&mut self, mut overview: Overview) {
        self.only_board.iter().for_each(|board| overview.keep_only(board));
        let (selected, rows) = (self.row().map(|it| it.key.clone()), overview.rows());
        let board = match &selected {
            Some(Key::Task(board, _)) => Some(Key::Plan(board.clone())),
            _ => None,
        };
        let find = |key: Option<Key>| rows.iter().position(|it| Some(&it.key) == key.as_ref());
        let place = find(selected).or(find(board)).or(self.table.selected());
        self.table.select(rows.len().checked_sub(1).map(|last| place.unwrap_or(0).min(last)));
        (self.overview, self.rows) = (overview, rows);
        if self.only_board.is_some() && self.question.is_none() && !self.is_steered {
            self.select_what_needs_you();
        }
    }

    /// Stays on a task that needs the user. Else it moves to the first that does, or that is going.
    fn select_what_needs_you(&mut self) {
        let Some(board) = self.board() else { return };
        let key = |task: &String| Key::Task(board.id.clone(), task.clone());
        let needy: Vec<_> = board.attention.iter().flat_map(|need| &need.task).map(key).collect();
        if self.row().is_some_and(|row| needy.contains(&row.key)) {
            return;
        }
        let is_board_held = board.attention.iter().any(|need| need.task.is_none());
        let going =
            board.tasks.iter().find(|task| task.state == TaskState::Running && !is_board_held);
        let wanted = needy.first().cloned().or(going.map(|task| key(&task.id)));
        let wanted = wanted.unwrap_or(Key::Plan(board.id.clone()));
        if let Some(place) = self.rows.iter().position(|row| row.key == wanted) {
            self.table.select(Some(place));
        }
    }

    fn is_over(&self) -> bool {
        let board = self.only_board.as_ref().and_then(|id| self.overview.plan(id));
        board.is_some_and(|board| board.state == PlanState::Finished)
    }
}

pub async fn run(cx: &mut Context) -> Result<()> {
    if cx.out.is_json || !super::ask::is_possible() {
        return Err(Error::invalid(
            "`watch` needs a terminal",
            "For programs there is `cwctl events --follow --json`.",
        ));
    }
    show(cx, Panel::default()).await
}

/// Shows one board until it is finished or the user quits, and then prints where it stands.
pub async fn follow_board(cx: &mut Context, id: &str) -> Result<Exit> {
    show(cx, Panel { only_board: Some(id.to_owned()), ..Panel::default() }).await?;
    cx.daemon.forget();
    let board = cx
        .daemon
        .running_client()
        .await?
        .call(&build!(GetPlan { plan: Some(id.to_owned()) }))
        .await?;
    super::show::plan::whole(cx.out, &board);
    if !matches!(board.state, PlanState::Finished | PlanState::Stopped) {
        cx.out.note("The board goes on. `cwctl watch` brings this view back.");
    }
    Ok(Exit::Done)
}

async fn show(cx: &mut Context, mut panel: Panel) -> Result<()> {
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

    let (mut focus, mut reader) = (None, None::<JoinHandle<()>>);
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
        if panel.is_over() {
            break Ok(());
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
