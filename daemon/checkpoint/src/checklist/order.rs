//! Which task comes after which.

use super::{Item, names::bare};
use cwctl_protocol::{
    Error, Result,
    status::{Warning, WarningKind},
};
use std::collections::{BTreeSet, HashMap};

/// What the order in which the tasks are written means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    /// A task comes after the one above it, unless the list says otherwise for it.
    #[default]
    Written,
    /// A task waits only for the prerequisites that it states.
    SideBySide,
    /// Each task comes after the one above it, whatever the list says.
    Strict,
}

/// What a task's place in the file says of its turn.
#[derive(Clone, Default)]
pub struct Position {
    /// The node of the heading that it is under.
    pub phase: Option<usize>,
    /// It is marked `[P]`.
    pub is_parallel: bool,
    /// It states what it waits for, if only that this is nothing.
    pub has_prerequisites: bool,
    /// A graph gives its turn.
    pub is_in_graph: bool,
    /// The first task of the nearest section around it that states prerequisites. It waits for no
    /// task above that one unasked.
    pub section_start: usize,
}

/// Adds to each task's stated prerequisites those that follow from `order`.
pub fn apply(order: Order, items: &mut [Item], positions: &[Position]) {
    match order {
        Order::Written => follow_written_order(items, positions),
        Order::SideBySide => {}
        Order::Strict => {
            let open = Vec::from_iter((0..items.len()).filter(|&at| !items[at].is_ticked));
            open.windows(2).for_each(|pair| items[pair[1]].after.push(pair[0]));
        }
    }
}

/// Tasks that are done take no part, or one of them would cut the chain in two.
fn follow_written_order(items: &mut [Item], positions: &[Position]) {
    let looks_ahead = |(at, item): (usize, &Item)| item.after.iter().any(|&other| other > at);
    let may_make_cycle = items.iter().enumerate().any(looks_ahead);
    // The tasks so far that no other waits for. To wait for these is to wait for all.
    let mut ends = BTreeSet::new();
    let (mut before_phase, mut before_parallel) = (Vec::new(), Vec::new());
    let mut last: Option<&Position> = None;
    for (at, position) in positions.iter().enumerate() {
        if items[at].is_ticked {
            continue;
        }
        let above: Vec<usize> = ends.range(position.section_start..).copied().collect();
        let same_phase = last.filter(|last| {
            (last.phase, last.section_start) == (position.phase, position.section_start)
        });
        if same_phase.is_none() {
            before_phase.clone_from(&above);
        }
        if same_phase.is_none_or(|last| !last.is_parallel) {
            before_parallel.clone_from(&above);
        }
        let mut implied = match position {
            Position { is_in_graph: true, .. } => Vec::new(),
            Position { has_prerequisites: true, .. } => before_phase.clone(),
            Position { is_parallel: true, .. } => before_parallel.clone(),
            _ => above,
        };
        if may_make_cycle {
            let is_later = waiting_for(items, at);
            implied.retain(|&other| !is_later[other]);
        }
        items[at].after.extend(implied);
        for other in &items[at].after {
            ends.remove(other);
        }
        ends.insert(at);
        last = Some(position);
    }
}

/// For each task, whether it waits for `task`, directly or not.
fn waiting_for(items: &[Item], task: usize) -> Vec<bool> {
    let mut dependents = vec![Vec::new(); items.len()];
    for (at, item) in items.iter().enumerate() {
        item.after.iter().for_each(|&other| dependents[other].push(at));
    }
    let (mut is_seen, mut ahead) = (vec![false; items.len()], vec![task]);
    while let Some(at) = ahead.pop() {
        if !std::mem::replace(&mut is_seen[at], true) {
            ahead.extend(&dependents[at]);
        }
    }
    is_seen
}

/// Gives each task its wave, from 1. One that is ticked is in none. Also returns, for each task,
/// the set of those that it waits for, directly or not.
pub fn arrange(items: &mut [Item]) -> Result<Vec<TaskSet>> {
    let mut dependents = vec![Vec::new(); items.len()];
    for (at, item) in items.iter_mut().enumerate() {
        item.after.sort_unstable();
        item.after.dedup();
        item.after.iter().for_each(|&other| dependents[other].push(at));
    }
    let mut unplaced: Vec<_> = items.iter().map(|item| item.after.len()).collect();
    let mut free: Vec<_> = (0..items.len()).filter(|&at| unplaced[at] == 0).collect();
    let mut earlier = vec![TaskSet::default(); items.len()];
    while let Some(at) = free.pop() {
        let latest = items[at].after.iter().map(|&other| items[other].wave).max().unwrap_or(0);
        items[at].wave = if items[at].is_ticked { 0 } else { latest + 1 };
        let with_this = earlier[at].with(at);
        for &next in &dependents[at] {
            earlier[next].extend(&with_this);
            unplaced[next] -= 1;
            free.extend((unplaced[next] == 0).then_some(next));
        }
    }
    match unplaced.iter().position(|&count| count > 0) {
        Some(at) => Err(cycle(items, &unplaced, at)),
        None => Ok(earlier),
    }
}

#[derive(Clone, Copy, Default)]
pub struct TaskSet([u64; cwctl_protocol::limits::TASKS.div_ceil(64)]);

impl TaskSet {
    fn with(mut self, task: usize) -> Self {
        self.0[task / 64] |= 1 << (task % 64);
        self
    }

    fn extend(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own |= more);
    }

    fn contains(&self, task: usize) -> bool {
        self.0[task / 64] >> (task % 64) & 1 == 1
    }
}

/// A task that speaks of another, and runs beside it, may well have meant to wait for it.
pub fn unordered_mentions(items: &[Item], earlier: &[TaskSet]) -> Vec<Warning> {
    let open = || items.iter().enumerate().filter(|(_, item)| !item.is_ticked);
    let named = open().filter(|(_, it)| {
        it.has_own_id && it.id.starts_with(char::is_alphabetic) && it.id.ends_with(char::is_numeric)
    });
    let named: HashMap<_, _> = named.map(|(at, item)| (&*item.id, at)).collect();
    let mention = |(at, item): (usize, &Item)| {
        let words = [&item.title, &item.details]
            .into_iter()
            .flat_map(|text| text.split([' ', '\n', ',', ';']));
        let is_beside = |&other: &usize| {
            other != at && !earlier[at].contains(other) && !earlier[other].contains(at)
        };
        let other = words.filter_map(|word| named.get(bare(word)).copied()).find(is_beside)?;
        let (line, id, other) = (item.line, &item.id, &items[other].id);
        Some(Warning::new(
            WarningKind::TodoOrder,
            format!(
                "line {line}: {id} names {other}, and does not wait for it; if it should, add `depends on: {other}`"
            ),
        ))
    };
    let says_so = |item: &Item| item.title.contains("parallel");
    open().filter(|(_, item)| !says_so(item)).filter_map(mention).collect()
}

/// Each task that could not be placed has a prerequisite that could not either.
fn cycle(items: &[Item], unplaced: &[usize], from: usize) -> Error {
    let mut path = vec![from];
    while let Some(&next) = items[path[path.len() - 1]].after.iter().find(|&&it| unplaced[it] > 0) {
        if let Some(start) = path.iter().position(|&place| place == next) {
            path.drain(..start);
            break;
        }
        path.push(next);
    }
    let step = |&at: &usize| format!("{} (line {})", items[at].id, items[at].line);
    let (steps, first): (Vec<_>, _) = (path.iter().map(step).collect(), &items[path[0]]);
    Error::invalid(
        format!(
            "line {}: the prerequisites form a cycle: {} after {}",
            first.line,
            steps.join(" after "),
            first.id
        ),
        "Take one of them out.",
    )
}
