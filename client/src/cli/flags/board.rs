use super::Runs;
use crate::cli::output::Output;
use cwctl_protocol::{Result, build, plan::StartPlan, workflow::RunOptions};

// What `go` and `plan start` take alike.
#[derive(clap::Args)]
#[command(
    mut_arg("model", |it| it.help("The model, as `cwctl catalog` lists it [default: the one that wrote the plan]")),
    mut_arg("check", |it| it.help("A shell command that must succeed after each task that has none of its own, and on the merged tree; '' for none [default: the settings']")),
    mut_arg("budget_tokens", |it| it.help("Warn at 80% of this many tokens, for all tasks together, and stop at 100%")),
    mut_arg("base", |it| it.help("Where the integration branch starts from [default: HEAD, now]")),
    mut_arg("candidate", |it| it.help("For the tasks that name none [default: the role's, else the first that may take it]")),
)]
pub struct Board {
    /// Only show the tasks and their order, and all that would refuse the start
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Wait until it needs you, or every task is integrated
    #[arg(long)]
    pub wait: bool,
    /// A new branch to integrate into, which then stays [default: cwctl/ID]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Each task comes after the one above it, whatever the list says
    #[arg(long)]
    in_order: bool,
    /// A task that states no prerequisite has none [default: it comes after the one above it]
    #[arg(long, conflicts_with = "in_order")]
    side_by_side: bool,
    /// How many tasks go at once [default: the limit on agents]
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// Run unattended: accept work that claims to be ready and passes its check
    #[arg(long)]
    accept_on_check: bool,
    /// How often --accept-on-check retries a task [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    #[command(flatten)]
    runs: Runs,
}

impl Board {
    pub fn call(self, checkpoint: Option<&str>, out: Output) -> Result<StartPlan> {
        let call = build!(StartPlan {
            dry_run: self.dry_run,
            branch: self.branch,
            in_order: self.in_order,
            side_by_side: self.side_by_side,
            parallel: self.parallel,
            accept_on_check: self.accept_on_check,
            retries: self.retries,
        });
        Ok(call.with_options(self.runs.of(checkpoint, out)?))
    }
}
