//! Limits on spending.

use crate::status::Usage;
use crate::text::dollars;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Whichever is reached first counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Of `usage.totalTokens`.
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Budget {
    /// The share of it that is worth a warning.
    pub const WARNING: f64 = 0.8;

    pub fn is_reached(self, share: f64, usage: &Usage) -> bool {
        // Sums of prices are inexact, and 0.1 + 0.7 must reach 0.8.
        let reaches = |spent: f64, limit: f64| spent >= limit * share * (1.0 - 1e-12);
        self.tokens.is_some_and(|limit| reaches(usage.total_tokens as f64, limit as f64))
            || self.usd.is_some_and(|limit| reaches(usage.cost_usd, limit))
    }

    /// Such as `800 of 1000 tokens`.
    pub fn describe(self, usage: &Usage) -> String {
        let tokens = self.tokens.map(|limit| format!("{} of {limit} tokens", usage.total_tokens));
        let usd =
            self.usd.map(|limit| format!("{} of {}", dollars(usage.cost_usd), dollars(limit)));
        tokens.into_iter().chain(usd).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = self.tokens.map(|limit| format!("{limit} tokens"));
        let parts: Vec<_> = tokens.into_iter().chain(self.usd.map(dollars)).collect();
        f.pad(&parts.join(", "))
    }
}
