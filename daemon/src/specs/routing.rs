//! The receipt of whatever chose a candidate. It is kept as given, once it is seen to agree with
//! the request.

use cwctl_protocol::{Error, ErrorKind, Result, input::suggest};
use serde_json::{Map, Value};

const FIELDS: [&str; 4] = ["source", "candidate", "confidence", "evidenceTimestamp"];
const RECEIPT_BYTES: usize = 64 << 10;

pub fn check(receipt: &Map<String, Value>, candidate: Option<&str>) -> Result<()> {
    if serde_json::to_string(receipt).is_ok_and(|json| json.len() > RECEIPT_BYTES) {
        let problem = format!("`routing` is over {} KiB", RECEIPT_BYTES >> 10);
        return Err(Error::new(
            ErrorKind::Limit,
            problem,
            "Keep the evidence in a file, and name that.",
        ));
    }
    for (field, value) in receipt.iter().filter(|(_, value)| !value.is_null()) {
        let wrong =
            |hint: String| Err(Error::invalid(format!("`routing.{field}` is {value}"), hint));
        match (field.as_str(), candidate) {
            ("confidence", _)
                if !value.as_f64().is_some_and(|value| (0.0..=1.0).contains(&value)) =>
            {
                return wrong("Give a number from 0 to 1.".to_owned());
            }
            ("candidate", Some(chosen)) if value != chosen => {
                return wrong(format!(
                    "The request's candidate is `{chosen}`: the two must agree."
                ));
            }
            ("source" | "candidate" | "evidenceTimestamp", _) if !value.is_string() => {
                return wrong("Give a string.".to_owned());
            }
            _ if FIELDS.contains(&field.as_str()) => {}
            // A router may add fields of its own, but a near miss would evade the checks above.
            _ => {
                if let Some(hint) = suggest(field, FIELDS) {
                    return Err(Error::invalid(format!("unknown field `routing.{field}`"), hint));
                }
            }
        }
    }
    Ok(())
}
