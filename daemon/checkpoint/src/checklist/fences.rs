//! Code fences within code fences.
//!
//! A plan often quotes a Markdown file that has code blocks of its own, with three backticks on
//! both levels. Read strictly, the inner block's end closes the outer one, and the outer one's end
//! then opens a block that hides the tasks after it.

struct Fence<'a> {
    /// Its backticks or tildes.
    run: &'a str,
    has_language: bool,
}

fn fence(line: &str) -> Option<Fence<'_>> {
    let text = line.trim();
    let symbol = text.chars().next().filter(|first| ['`', '~'].contains(first))?;
    let rest = text.trim_start_matches(symbol);
    let run = &text[..text.len() - rest.len()];
    (run.len() >= 3 && !rest.contains('`')).then_some(Fence { run, has_language: !rest.is_empty() })
}

pub fn is_fence(line: &str) -> bool {
    fence(line).is_some()
}

/// The lines that open or close an inner block. Only a fence that names a language can be known to
/// open one, and an outer block that never ends is left to the strict reading.
pub fn nested(lines: &[String]) -> Vec<usize> {
    let (mut found, mut in_this_block) = (Vec::new(), Vec::new());
    let (mut outer, mut depth) = (None, 0);
    for (at, line) in lines.iter().enumerate() {
        let Some(Fence { run, has_language }) = fence(line) else { continue };
        match outer {
            None => outer = Some(run),
            Some(opening) if !run.starts_with(opening) => {}
            Some(_) if has_language => {
                depth += 1;
                in_this_block.push(at);
            }
            Some(_) if depth > 0 => {
                depth -= 1;
                in_this_block.push(at);
            }
            Some(_) => {
                outer = None;
                found.append(&mut in_this_block);
            }
        }
    }
    found
}
