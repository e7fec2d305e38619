//! Kiro's "Task Dependency Graph": a JSON block that lists the tasks in waves.

use super::{outline::Outline, title::is_part_of};
use cwctl_protocol::{Error, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Default)]
pub struct Graph {
    /// The line of its block, from 1.
    pub line: usize,
    /// The ids in each wave.
    pub waves: Vec<Vec<String>>,
    wave_of: HashMap<String, usize>,
}

#[derive(Deserialize)]
struct Block {
    waves: Vec<Wave>,
}

#[derive(Deserialize)]
struct Wave {
    tasks: Vec<Value>,
}

impl Graph {
    /// Empty if the file has none. JSON in a task's own text is that task's business.
    pub fn of(outline: &Outline) -> Result<Self> {
        for lines in &outline.code_blocks {
            let json = outline.lines[lines.clone()].get(1..lines.len() - 1).unwrap_or_default();
            let json = json.join("\n");
            if !json.contains("\"waves\"") {
                continue;
            }
            let Some(section) =
                outline.nodes.iter().rfind(|node| node.lines.contains(&lines.start))
            else {
                continue;
            };
            let title = section.title.to_lowercase();
            let is_announced = title.contains("dependency graph");
            match serde_json::from_str::<Block>(&json) {
                Ok(block) if !section.is_box() && (is_announced || !title.starts_with("task")) => {
                    return Ok(Self::new(block, lines.start + 1));
                }
                Err(cause) if is_announced => {
                    let line = lines.start + 1 + cause.line();
                    return Err(Error::invalid(
                        format!("line {line}: the dependency graph cannot be read"),
                        r#"Write it as {"waves": [{"tasks": ["1", "2"]}, {"tasks": ["3"]}]}, or take it out."#,
                    ));
                }
                _ => {}
            }
        }
        Ok(Self::default())
    }

    fn new(block: Block, line: usize) -> Self {
        let id = |task: &Value| {
            let task = task.get("id").unwrap_or(task);
            let text = task.as_str().map_or(task.to_string(), str::to_owned);
            text.trim_end_matches(['.', '*']).to_owned()
        };
        let waves: Vec<Vec<_>> =
            block.waves.iter().map(|wave| wave.tasks.iter().map(id).collect()).collect();
        let numbered = waves.iter().enumerate();
        let wave_of =
            numbered.flat_map(|(wave, ids)| ids.iter().map(move |id| (id.clone(), wave))).collect();
        Self { line, waves, wave_of }
    }

    pub fn wave_of(&self, id: &str) -> Option<usize> {
        self.wave_of.get(id).copied()
    }

    pub fn names(&self, id: &str) -> bool {
        self.wave_of.contains_key(id)
    }

    pub fn names_part_of(&self, id: &str) -> bool {
        self.wave_of.keys().any(|named| is_part_of(named, id))
    }
}
