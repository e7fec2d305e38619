use super::{finite, overlay};
use cwctl_protocol::{Result, budget::Budget, input};

#[derive(clap::Args, Default, PartialEq)]
pub struct Spending {
    /// Warn at 80% of this many tokens, and stop the work at 100%
    #[arg(long, value_name = "N", value_parser = tokens, allow_negative_numbers = true)]
    budget_tokens: Option<u64>,
    /// A budget in dollars, at the agent's prices
    #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
    budget_usd: Option<f64>,
    /// A budget in both, as in {"tokens": 500000, "usd": 2.5}; {} for none
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    budget: Option<String>,
}

impl Spending {
    pub fn over(self, mut budget: Option<Budget>) -> Result<Option<Budget>> {
        if let Some(json) = self.budget {
            let hint = "Use --budget-tokens 500000 or --budget-usd 2.50.";
            let parsed = input::parse_object(&json);
            budget = Some(parsed.map_err(|error| error.at("--budget").with_hint(hint))?);
        }
        if self.budget_tokens.is_some() || self.budget_usd.is_some() {
            let budget = budget.get_or_insert_default();
            overlay(&mut budget.tokens, self.budget_tokens);
            overlay(&mut budget.usd, self.budget_usd);
        }
        Ok(budget)
    }
}

fn tokens(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "expected a whole number of tokens, such as 500000")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    finite(text.strip_prefix('$').unwrap_or(text)).ok_or("expected dollars, such as 5 or 0.50")
}
