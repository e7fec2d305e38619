//! Reads a Markdown checklist for what its tasks say, apart from ticks and layout.

use super::checklist::boxes::untick;
use cwctl_protocol::text::excerpt;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::collections::HashMap;

#[derive(Debug, Default)]
struct Task {
    line: usize,
    title: String,
    /// Title and details, without the tasks nested below.
    definition: String,
}

impl Task {
    /// A first word such as `T01` or `2.3`.
    fn id(&self) -> Option<&str> {
        let word = self.title.split(' ').next()?;
        word.contains(|character: char| character.is_ascii_digit())
            .then(|| word.trim_end_matches([':', '.', ')']))
    }

    fn name(&self) -> String {
        format!("\"{}\"", excerpt(&self.title, 80))
    }
}

#[derive(Debug, Default)]
pub struct Todo {
    tasks: Vec<Task>,
    /// All the text outside tasks.
    notes: String,
}

impl Todo {
    pub fn parse(markdown: &str) -> Self {
        let markdown: String = markdown.split_inclusive('\n').map(untick).collect();
        let mut todo = Self::default();
        // For each open list item, its task if it is one.
        let mut items: Vec<Option<usize>> = Vec::new();
        let (mut line, mut counted) = (1, 0);
        for (event, span) in
            Parser::new_ext(&markdown, Options::ENABLE_TASKLISTS).into_offset_iter()
        {
            let text = match &event {
                Event::TaskListMarker(_) => {
                    line += markdown[counted..span.start].matches('\n').count();
                    counted = span.start;
                    let title = markdown[span.end..].lines().next().unwrap_or_default();
                    let title =
                        one_line(title).trim_start_matches(['*', '_', '`']).replace("**", "");
                    items.pop();
                    items.push(Some(todo.tasks.len()));
                    todo.tasks.push(Task { line, title, definition: String::new() });
                    ""
                }
                Event::Start(Tag::Item) => {
                    items.push(None);
                    " "
                }
                Event::End(TagEnd::Item) => {
                    items.pop();
                    " "
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => dest_url,
                Event::Text(text)
                | Event::Code(text)
                | Event::Html(text)
                | Event::InlineHtml(text) => text,
                Event::Start(Tag::Emphasis | Tag::Strong)
                | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {
                    // In `src/*/a/*.rs` the stars are not emphasis to the reader.
                    let width = if matches!(
                        event,
                        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                    ) {
                        2
                    } else {
                        1
                    };
                    &markdown[span.start..span.start + width]
                }
                _ => " ",
            };
            match items.iter().rev().find_map(|&task| task) {
                Some(task) => todo.tasks[task].definition += text,
                None => todo.notes += text,
            }
        }
        todo.notes = one_line(&todo.notes);
        for task in &mut todo.tasks {
            task.definition = one_line(&task.definition);
        }
        todo
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn has_same_notes(&self, present: &Self) -> bool {
        self.notes == present.notes
    }

    /// The first task that is not as it was pinned. Their order is free, as people move finished
    /// tasks out of the way.
    pub fn task_difference(&self, present: &Self) -> Option<String> {
        let (gone, new) = (self.tasks_missing_from(present), present.tasks_missing_from(self));
        let Some(pinned) = gone.first() else {
            return new
                .first()
                .map(|new| format!("the task {} was added at line {}", new.name(), new.line));
        };
        let successor = new.iter().find(|task| {
            task.title == pinned.title
                || (task.id() == pinned.id() && (task.id().is_some() || task.line == pinned.line))
        });
        Some(match successor {
            Some(task) => format!("the task {} has changed at line {}", pinned.name(), task.line),
            None => format!("the task {} was removed or reworded", pinned.name()),
        })
    }

    fn tasks_missing_from(&self, other: &Self) -> Vec<&Task> {
        let mut unmatched: HashMap<&str, usize> = HashMap::new();
        for task in &other.tasks {
            *unmatched.entry(&task.definition).or_default() += 1;
        }
        let mut take_match = |task: &Task| match unmatched.get_mut(&*task.definition) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        };
        self.tasks.iter().filter(|task| !take_match(task)).collect()
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PINNED: &str = "# Tasks\n\n- [ ] T01 Add the lexer\n- [ ] T02 Add the parser\n  - after: T01\n  - files: src/*/a/*.rs\n  - [ ] Write its tests\n";

    fn difference(present: &str) -> Option<String> {
        Todo::parse(PINNED).task_difference(&Todo::parse(present))
    }

    #[test]
    fn ticks_bullets_and_layout_change_nothing() {
        for present in [
            PINNED.replace("[ ]", "[x]"),
            PINNED.replace("- [ ]", "* [X]"),
            PINNED.replace("- [ ]", "+ [~]"),
            PINNED.replace("- [ ] ", "-[]"),
            PINNED.replace('\n', "  \n\n"),
            PINNED.replace("Add the", "Add\n  the"),
            PINNED.replace("  - ", "\t- "),
            PINNED.replace("- [ ] T01 Add the lexer\n", "") + "- [x] T01 Add the lexer",
        ] {
            assert_eq!(difference(&present), None, "{present}");
            assert!(Todo::parse(PINNED).has_same_notes(&Todo::parse(&present)), "{present}");
        }
    }

    #[test]
    fn a_changed_definition_names_its_task() {
        for (from, to, expected) in [
            ("lexer", "scanner", "the task \"T01 Add the lexer\" has changed at line 3"),
            ("after: T01", "after: T03", "the task \"T02 Add the parser\" has changed at line 4"),
            ("src/*/a/*.rs", "src//a/.rs", "the task \"T02 Add the parser\" has changed at line 4"),
            ("its tests", "no tests", "the task \"Write its tests\" has changed at line 7"),
            (
                "- [ ] T01 Add the lexer\n",
                "",
                "the task \"T01 Add the lexer\" was removed or reworded",
            ),
            ("tests\n", "tests\n- [ ] T03 More\n", "the task \"T03 More\" was added at line 8"),
        ] {
            assert_eq!(difference(&PINNED.replace(from, to)).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_box_in_a_code_block_or_a_link_is_no_task() {
        assert!(
            Todo::parse("```\n- [ ] T01 Example\n```\n- [x](https://example.com)\n").is_empty()
        );
    }
}
