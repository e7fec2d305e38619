//! The sets of flags that more than one verb takes.

mod board;
mod bounds;
mod budget;
mod choice;
mod options;
mod program;
mod worker;
mod workflow;

pub use board::Board;
use bounds::Bounds;
pub use budget::Spending;
pub use choice::AtLimits;
use choice::Choice;
pub use options::{Identity, Options};
pub use program::Program;
pub use worker::{Worker, prompt};
pub use workflow::{Awaited, Runs, Subject};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;

/// A flag wins over the same field of a file.
pub fn overlay<T>(field: &mut Option<T>, flag: Option<T>) {
    *field = flag.or(field.take());
}

/// A word of the protocol's.
pub fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    finite(text).ok_or("expected a number of seconds, such as 90 or 0.5")
}

/// clap's own parser lets `inf` and `NaN` through, and JSON would carry them as "not given".
fn finite(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())
}
