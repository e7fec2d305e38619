//! A question to the person at the terminal.

use std::io::{self, IsTerminal, Write};

/// Whether someone can both read what was shown and answer.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Anything but a yes is a no, and so is a lack of a terminal.
pub fn confirm(question: &str) -> bool {
    let mut answer = String::new();
    io::stdin().is_terminal()
        && write!(io::stderr(), "{question} [y/N] ").is_ok()
        && io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}
