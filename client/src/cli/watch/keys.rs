//! What the keys do. Each action is asked about first, and is for the row that was selected then.

use super::{News, Panel, VIEWS, View, complaint, rows::Key};
use crate::{
    Client,
    cli::{
        files,
        output::{FAINT, GOOD, NOTABLE, Span},
    },
};
use cwctl_protocol::{
    ObjectId, Result, RunId, build,
    group::StopGroup,
    handoff::StopHandoff,
    message::{MessageState, SendMessage},
    plan::{FinishPlan, Plan, StopPlan, TaskState},
    question::Answer,
    review::{Accept, Reject, Retry},
    run::Stop,
    status::{Kind, Status},
    text::excerpt,
};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc::UnboundedSender;

pub const HELP: &str = "d diff  a accept  r reject  t retry  f finish  m message or answer  y allow  n deny  s stop  q quit  ↑↓ select  tab view";

enum Action {
    Stop(Key),
    /// With the tree that is on show.
    Accept(RunId, Option<ObjectId>),
    Reject(RunId),
    /// With the branch that its work conflicts with.
    Retry(RunId, Option<String>),
    Finish(String),
    Send(RunId, Kind),
    /// It has all but the text.
    Answer(Answer),
}

pub struct Question {
    action: Action,
    pub prompt: String,
    /// None if a `y` is all that it takes.
    pub answer: Option<String>,
}

impl Panel {
    /// False to quit.
    pub(super) fn on_input(&mut self, event: &Event, news: &UnboundedSender<News>) -> bool {
        match event {
            Event::Key(KeyEvent { kind: KeyEventKind::Release, .. }) => {}
            Event::Key(KeyEvent {
                code: KeyCode::Char('c'),
                modifiers: KeyModifiers::CONTROL,
                ..
            }) => return self.question.take().is_some(),
            Event::Key(key)
                if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            Event::Key(key) if self.question.is_some() => self.answer(key.code, news),
            Event::Key(KeyEvent { code: KeyCode::Char('q'), .. }) => return false,
            Event::Key(key) => self.on_key(key.code),
            Event::Paste(text) => self
                .question
                .iter_mut()
                .flat_map(|it| &mut it.answer)
                .for_each(|it| *it += &text.replace('\r', "\n")),
            _ => {}
        }
        true
    }

    fn on_key(&mut self, key: KeyCode) {
        let (first, height, last) = self.page;
        let (row, view) =
            (self.table.selected(), VIEWS.iter().position(|it| it.0 == self.view).unwrap_or(0));
        let before = (row, view);
        self.outcome = None;
        if matches!(key, KeyCode::Char('d' | 'a' | 'r' | 't' | 'm' | 'y' | 'n'))
            && self.row().is_some_and(|it| it.run.is_none())
        {
            self.select_what_needs_you();
        }
        self.is_steered |= matches!(key, KeyCode::Up | KeyCode::Down | KeyCode::Char('j' | 'k'));
        match key {
            KeyCode::Char('d') => self.view = View::Diff,
            KeyCode::Up | KeyCode::Char('k') => {
                self.table.select(row.map(|it| it.saturating_sub(1)))
            }
            KeyCode::Down | KeyCode::Char('j') => {
                self.table.select(row.map(|it| (it + 1).min(self.rows.len() - 1)))
            }
            KeyCode::Tab | KeyCode::Right => self.view = VIEWS[(view + 1) % VIEWS.len()].0,
            KeyCode::BackTab | KeyCode::Left => {
                self.view = VIEWS[(view + VIEWS.len() - 1) % VIEWS.len()].0
            }
            KeyCode::Char(digit @ '1'..='4') => self.view = VIEWS[digit as usize - '1' as usize].0,
            KeyCode::PageUp | KeyCode::Char('b') => {
                self.scroll = Some(first.saturating_sub(height))
            }
            KeyCode::PageDown | KeyCode::Char(' ') => {
                self.scroll = Some(if first + height >= last { usize::MAX } else { first + height })
            }
            KeyCode::Home => self.scroll = Some(0),
            KeyCode::End => self.scroll = Some(usize::MAX),
            KeyCode::Char(letter) => self.question = self.ask(letter),
            _ => {}
        }
        if before.0 != self.table.selected() || VIEWS[before.1].0 != self.view {
            self.scroll = None;
        }
    }

    fn ask(&self, letter: char) -> Option<Question> {
        let row = self.row()?;
        let status = row.run.as_ref().and_then(|it| self.overview.status(it));
        let (action, prompt) = match (letter, &row.key, row.run.clone()) {
            ('s', Key::Plan(id) | Key::Handoff(id) | Key::Group(id), _) => {
                (Action::Stop(row.key.clone()), format!("Stop {id}, with all its runs?"))
            }
            ('s', _, Some(run)) => (Action::Stop(Key::Run(run.clone())), format!("Stop {run}?")),
            ('f', Key::Plan(id) | Key::Task(id, _), _) => {
                let board = self.board()?;
                let target = board.target_branch.as_deref().unwrap_or("its branch");
                let prompt = match board.ends_in {
                    Some(ends_in) => {
                        format!("Finish {id} {}?", crate::cli::show::plan::ending(ends_in))
                    }
                    None => format!("Finish {id}, and land it on {target}?"),
                };
                (Action::Finish(id.clone()), prompt)
            }
            ('a', _, Some(run)) => {
                let recorded = status.and_then(|it| Some(it.changes.as_ref()?.tree.clone()));
                let tree = self.text.as_ref().and_then(|it| it.tree.clone()).or(recorded);
                let prompt = format!(
                    "Accept {run}{}?",
                    tree.as_ref().map(|it| format!(" at tree {}", it.short())).unwrap_or_default()
                );
                (Action::Accept(run, tree), prompt)
            }
            ('t', _, Some(run)) => {
                let has_conflict = |board: &&Plan| {
                    let task = board.tasks.iter().find(|task| task.run.as_ref() == Some(&run));
                    task.is_some_and(|task| task.state == TaskState::Conflict)
                };
                let onto = self.board().filter(has_conflict).map(|board| board.branch.clone());
                let purpose = if onto.is_some() { ", to resolve its conflict" } else { "" };
                (Action::Retry(run.clone(), onto), format!("Retry {run}{purpose}?"))
            }
            ('r', _, Some(run)) => (Action::Reject(run.clone()), format!("Reject {run}, because:")),
            ('m' | 'y' | 'n', _, Some(run)) if status?.open_questions().next().is_some() => {
                let asked = status?.open_questions().next()?;
                let (allow, deny) = (letter == 'y', letter == 'n');
                let text = excerpt(&asked.text, 60);
                let prompt = match letter {
                    'y' => format!("Allow {run} `{text}`?"),
                    'n' => format!("Deny {run} `{text}`?"),
                    _ => format!("Answer {run}:"),
                };
                let call =
                    build!(Answer { run: run.to_string(), question: Some(asked.id), allow, deny });
                (Action::Answer(call), prompt)
            }
            ('m', _, Some(run)) => (Action::Send(run.clone(), status?.kind), format!("To {run}:")),
            _ => return None,
        };
        Some(Question { action, answer: prompt.ends_with(':').then(String::new), prompt })
    }

    fn answer(&mut self, key: KeyCode, news: &UnboundedSender<News>) {
        let Some(mut question) = self.question.take() else { return };
        match (key, &mut question.answer) {
            (KeyCode::Char('y'), None) | (KeyCode::Enter, Some(_)) => {
                let (Some(client), news) = (self.client.clone(), news.clone()) else {
                    return self.outcome =
                        Some(Span::styled("The daemon is away, so nothing was done.", NOTABLE));
                };
                self.outcome = Some(Span::styled("Working…", FAINT));
                self.is_steered = false;
                tokio::spawn(async move {
                    let outcome =
                        carry_out(&client, question.action, question.answer.unwrap_or_default())
                            .await;
                    let _ =
                        news.send(News::Outcome(outcome.unwrap_or_else(|error| complaint(&error))));
                });
                return;
            }
            (KeyCode::Esc, _) | (_, None) => return,
            (KeyCode::Char(letter), Some(text)) => text.push(letter),
            (KeyCode::Backspace, Some(text)) => {
                text.truncate(text.floor_char_boundary(text.len().saturating_sub(1)))
            }
            _ => {}
        }
        self.question = Some(question);
    }
}

async fn carry_out(client: &Client, action: Action, text: String) -> Result<Span> {
    let (env, done) = (files::environment(), |id: &str, state: &str| {
        Span::styled(format!("{id} is {state}"), GOOD)
    });
    let of_run = |status: Status| match &status.integration {
        Some(it) => done(status.id.as_str(), &format!("integrated into {}", it.branch)),
        None => done(status.id.as_str(), status.state.as_str()),
    };
    Ok(match action {
        Action::Stop(Key::Run(run)) => {
            of_run(client.call(&build!(Stop { run: run.to_string() })).await?)
        }
        Action::Stop(Key::Group(group)) => {
            done(&client.call(&build!(StopGroup { group })).await?.name, "stopped")
        }
        Action::Stop(Key::Handoff(id)) => done(
            &id,
            client.call(&build!(StopHandoff { handoff: Some(id.clone()) })).await?.state.as_str(),
        ),
        Action::Stop(Key::Plan(id) | Key::Task(id, _)) => done(
            &id,
            client.call(&build!(StopPlan { plan: Some(id.clone()) })).await?.state.as_str(),
        ),
        Action::Accept(run, tree) => of_run(
            client
                .call(&build!(Accept {
                    run: run.to_string(),
                    tree: tree.map(|it| it.to_string()),
                    env
                }))
                .await?,
        ),
        Action::Reject(run) => of_run(
            client
                .call(&build!(Reject {
                    run: run.to_string(),
                    note: Some(text).filter(|it| !it.trim().is_empty()),
                    env
                }))
                .await?,
        ),
        Action::Finish(id) => {
            let call = build!(FinishPlan { plan: Some(id.clone()), env });
            let landed = client.call(&call).await?.landed.unwrap_or_default();
            done(&id, &format!("finished, and is on {}", landed.branch))
        }
        Action::Retry(run, onto) => done(
            client.call(&build!(Retry { run: run.to_string(), onto, env })).await?.id.as_str(),
            "the new attempt",
        ),
        Action::Answer(mut call) => {
            (call.text, call.env) = (Some(text), env);
            done(client.call(&call).await?.id.as_str(), "answered")
        }
        Action::Send(run, kind) => {
            let text = if kind == Kind::Agent { text } else { text + "\n" };
            let message = client.call(&build!(SendMessage { run: run.to_string(), text })).await?;
            let reason = message.reason.map(|it| format!(": {it}")).unwrap_or_default();
            let style = if message.state == MessageState::Delivered { GOOD } else { NOTABLE };
            Span::styled(
                format!("message {} to {run} is {}{reason}", message.id, message.state),
                style,
            )
        }
    })
}
