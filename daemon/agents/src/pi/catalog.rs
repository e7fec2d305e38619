//! Reads the models from Pi's RPC mode.

use super::THINKING_LEVELS;
use crate::json::whole_lines;
use cwctl_protocol::{build, session::Model};
use serde::Deserialize;
use serde_json::{Map, Value};

pub const ARGUMENTS: [&str; 3] = ["--mode", "rpc", "--no-session"];
pub const QUESTION: &[u8] = b"{\"type\":\"get_available_models\"}\n";

const VIRTUAL_API: &str = "pi-virtual";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    provider: String,
    id: String,
    #[serde(default)]
    api: String,
    #[serde(default)]
    reasoning: bool,
    thinking_level_map: Option<Map<String, Value>>,
    context_window: Option<f64>,
}

/// A virtual model is left out. It hands each request to another model, which no audit can accept.
pub fn read(output: &[u8]) -> Option<Result<Vec<Model>, String>> {
    let physical = |all: Vec<Listed>| all.into_iter().filter(|listed| listed.api != VIRTUAL_API);
    Some(listed(output)?.map(|all| physical(all).map(Listed::into_model).collect()))
}

/// Those that Pi has a login for.
pub fn providers(output: &[u8]) -> Option<Result<Vec<String>, String>> {
    Some(listed(output)?.map(|all| all.into_iter().map(|model| model.provider).collect()))
}

fn listed(output: &[u8]) -> Option<Result<Vec<Listed>, String>> {
    let mut response = whole_lines(output)
        .find(|said| said["type"] == "response" && said["command"] == "get_available_models")?;
    let Some(models) = response.pointer_mut("/data/models").map(Value::take) else {
        return Some(Err(response["error"].to_string()));
    };
    Some(serde_json::from_value(models).map_err(|cause| cause.to_string()))
}

impl Listed {
    /// Pi reports levels only for the selected model, and selecting one may change the user's
    /// default. So they are derived here, and a test holds them against Pi's own answer.
    fn supports(&self, level: &str) -> bool {
        match self.thinking_level_map.as_ref().and_then(|map| map.get(level)) {
            _ if !self.reasoning => level == "off",
            Some(mapped) => !mapped.is_null(),
            None => !matches!(level, "xhigh" | "max"),
        }
    }

    fn into_model(self) -> Model {
        let levels = THINKING_LEVELS.into_iter().filter(|level| self.supports(level));
        build!(Model {
            thinking_levels: levels.map(Into::into).collect(),
            context_window: self.context_window.map(|tokens| tokens as u64),
            provider: self.provider,
            model: self.id,
        })
    }
}
