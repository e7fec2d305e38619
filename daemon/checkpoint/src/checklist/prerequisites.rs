//! Gives the tasks of a Markdown file the prerequisites that it states or implies.

use super::{
    Checklist, Item, Order,
    graph::Graph,
    markdown::Markdown,
    names::{Named, Names},
    order::{self, Position},
};
use cwctl_protocol::{
    Result,
    status::{Warning, WarningKind},
    text::some_of,
};

/// What one heading or box says that its tasks wait for.
struct Stated {
    tasks: Vec<usize>,
    says_after: bool,
}

/// In a list that states its order, a task that says nothing starts at once. Below tasks that wait,
/// that is likelier to be an oversight.
fn unplaced(items: &[Item], positions: &[Position]) -> Option<Warning> {
    let open = items.iter().zip(positions).filter(|(item, _)| !item.is_ticked);
    let silent = open.skip_while(|(item, _)| item.after.is_empty()).filter(|(item, position)| {
        let Position { is_parallel, has_prerequisites, is_in_graph, .. } = position;
        item.after.is_empty() && !(*is_parallel || *has_prerequisites || *is_in_graph)
    });
    let silent = Vec::from_iter(silent.map(|(item, _)| item));
    let message = format!(
        "line {}: the list uses `after:`, so what has none starts at once: {}; if that is meant, add `after: none`",
        silent.first()?.line,
        some_of(silent.iter().map(|item| &item.id), 10)
    );
    Some(Warning::new(WarningKind::TodoOrder, message))
}

impl Markdown {
    pub fn put_in_order(&self, list: &mut Checklist, graph: &Graph, order: Order) -> Result<()> {
        let Checklist { items, warnings, .. } = list;
        let names = self.names(items);
        let stated = (0..self.fields.len())
            .map(|node| self.stated_by(node, &names, items, warnings))
            .collect::<Result<Vec<_>>>()?;
        let mut positions = Vec::new();
        for (task, &node) in self.tasks.iter().enumerate() {
            let outer = self.outline.above(node);
            let statements =
                [node].into_iter().chain(outer.clone()).flat_map(|outer| &stated[outer]);
            items[task].after.extend(statements.flat_map(|statement| &statement.tasks));
            let is_in_graph = self.wave_in(graph, node).is_some();
            let outer_task = outer.clone().find_map(|outer| self.place_of(outer));
            // A task under another builds on it, unless that one is to wait for it.
            let builds_on = |&outer: &usize| !is_in_graph && !items[outer].after.contains(&task);
            let outer_task = outer_task.filter(builds_on);
            items[task].after.extend(outer_task);
            let section = outer.clone().find(|&outer| stated[outer].is_some());
            positions.push(Position {
                phase: outer.clone().find(|&outer| !self.outline.nodes[outer].is_box()),
                is_parallel: self.fields[node].is_parallel,
                has_prerequisites: stated[node].is_some(),
                is_in_graph,
                section_start: section.map_or(0, |section| self.tasks_in(section).start),
            });
        }
        self.follow_graph(graph, items, warnings);
        let is_whole_order_stated = stated.iter().flatten().any(|fields| fields.says_after);
        let order = if order == Order::Written && is_whole_order_stated {
            warnings.extend(unplaced(items, &positions));
            Order::SideBySide
        } else {
            order
        };
        order::apply(order, items, &positions);
        Ok(())
    }

    fn names(&self, items: &[Item]) -> Names {
        let mut names = Names::default();
        for (node, fields) in self.fields.iter().enumerate() {
            let (id, tasks) = (fields.id.as_ref().map(|id| &*id.text), self.tasks_in(node));
            match (self.place_of(node), self.owner_of(node), id) {
                (Some(task), ..) => names.add(id.or(Some(&items[task].id)), &fields.title, tasks),
                _ if !tasks.is_empty() => names.add(id, &fields.title, tasks),
                (_, Some(task), Some(id)) => names.add_step(id, task),
                _ => {}
            }
        }
        names
    }

    /// None if it says nothing that can be read as tasks of this list.
    fn stated_by(
        &self,
        node: usize,
        names: &Names,
        items: &[Item],
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Stated>> {
        let own = self.tasks_in(node);
        let is_open = own.clone().any(|task| !items[task].is_ticked);
        // Under a plain heading, "Prerequisites:" names documents and other features as well.
        let is_section = !self.outline.nodes[node].is_box() && self.place_of(node).is_none();
        let mut stated: Option<Stated> = None;
        for statement in self.fields[node].after.iter().filter(|_| !own.is_empty()) {
            let line = statement.line;
            let mut tasks = match names.resolve(statement, own.start) {
                Named::Tasks(tasks) => tasks,
                _ if !is_open => continue,
                Named::Mistake(error) if !is_section || statement.says_after => {
                    return Err(error.at(format_args!("line {line}")));
                }
                _ if is_section && !statement.says_after => continue,
                _ => {
                    let message =
                        format!("line {line}: this names no earlier task, and is read as text");
                    warnings.push(Warning::new(WarningKind::TodoOrder, message));
                    continue;
                }
            };
            // To name a section from within it is to name the tasks above.
            let is_within = tasks.len() > own.len() && own.clone().all(|own| tasks.contains(&own));
            if is_within || is_section && !statement.says_after || !is_open {
                tasks.retain(|&task| task < own.start);
            }
            if is_section && tasks.is_empty() && !statement.text.is_empty() {
                continue;
            }
            let stated = stated.get_or_insert(Stated { tasks: Vec::new(), says_after: false });
            stated.tasks.extend(tasks);
            stated.says_after |= statement.says_after;
        }
        Ok(stated)
    }

    /// A graph may name a task by the id of a box around it.
    fn wave_in(&self, graph: &Graph, node: usize) -> Option<usize> {
        let boxes = self.outline.above(node).filter(|&outer| self.outline.nodes[outer].is_box());
        [node]
            .into_iter()
            .chain(boxes)
            .find_map(|inner| graph.wave_of(&self.fields[inner].id.as_ref()?.text))
    }

    fn follow_graph(&self, graph: &Graph, items: &mut [Item], warnings: &mut Vec<Warning>) {
        let mut waves = vec![Vec::new(); graph.waves.len()];
        for (task, &node) in self.tasks.iter().enumerate() {
            if let Some(wave) = self.wave_in(graph, node).filter(|_| !items[task].is_ticked) {
                waves[wave].push(task);
            }
        }
        waves.retain(|wave| !wave.is_empty());
        for pair in waves.windows(2) {
            pair[1].iter().for_each(|&task| items[task].after.extend(&pair[0]));
        }
        let is_known = |id: &&String| {
            self.fields.iter().flat_map(|field| &field.id).any(|known| known.text == **id)
        };
        let unknown: Vec<_> = graph.waves.iter().flatten().filter(|id| !is_known(id)).collect();
        if !unknown.is_empty() {
            let (line, unknown) = (graph.line, some_of(unknown, 10));
            let message = format!("line {line}: the graph names {unknown}, which the list lacks");
            warnings.push(Warning::new(WarningKind::TodoOrder, message));
        }
    }
}
