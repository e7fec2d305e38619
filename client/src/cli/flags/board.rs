use super::Runs;
use crate::cli::output::Output;
use cwctl_protocol::{Error, Result, build, plan::StartPlan};

// What `go` and `plan start` take alike.
#[derive(clap::Args)]
#[command(
    mut_arg("model", |it| it.help("The model, as `cwctl catalog` lists it [default: the one that wrote the plan]")),
    mut_arg("budget_usd", |it| it.help_heading(None).help("Stop all work of the board once it has cost this many dollars")),
    mut_arg("check", |it| it.help_heading(None).help("A shell command that must succeed after each task that has none of its own, and on the merged tree; '' for none [default: the settings']")),
    mut_arg("budget_tokens", |it| it.help_heading(None).help("Warn at 80% of this many tokens, for all tasks together, and stop at 100%")),
    mut_arg("base", |it| it.help("Where the board's branch starts from [default: HEAD, now]")),
    mut_arg("candidate", |it| it.help("For the tasks that name none [default: the role's, else the first that may take it]")),
)]
pub struct Board {
    /// Only show the tasks and their order, and all that would refuse the start
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Wait until the board needs you, or has nothing left to do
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
    /// How many tasks go at once [default: the limit on agents, or the slots of --on]
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// Accept work that claims to be ready and passes its check
    #[arg(long)]
    accept_on_check: bool,
    /// How often --accept-on-check retries a task [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Have this many attempts compete at each task, or one on each of these models: a,b or AGENT:MODEL,b
    #[arg(long, value_name = "N|MODELS", value_delimiter = ',')]
    attempts: Vec<String>,
    /// Let the board go to the end by itself: check, review with the planner's model, and finish on its own branch. Needs a check and a budget
    #[arg(long)]
    unattended: bool,
    /// Once every task is integrated, push its branch and open a draft pull request with gh or glab
    #[arg(long)]
    pr: bool,
    /// Hand the whole board to the daemon of the machine in --on, so that this one may sleep
    #[arg(long, requires = "on", conflicts_with = "pr")]
    detach: bool,
    #[command(flatten)]
    runs: Runs,
}

impl Board {
    pub fn call(self, checkpoint: Option<&str>, out: Output) -> Result<StartPlan> {
        let (attempts, attempt_models) = match &self.attempts[..] {
            [] => (None, None),
            [number] if !number.contains(char::is_alphabetic) => {
                let wrong = |_| {
                    Error::invalid(
                        format!("`{number}` is no number of attempts"),
                        "As in --attempts 3.",
                    )
                };
                (Some(number.parse().map_err(wrong)?), None)
            }
            models => (None, Some(models.iter().map(|model| model.trim().to_owned()).collect())),
        };
        let call = build!(StartPlan {
            dry_run: self.dry_run,
            branch: self.branch,
            in_order: self.in_order,
            side_by_side: self.side_by_side,
            parallel: self.parallel,
            accept_on_check: self.accept_on_check,
            retries: self.retries,
            attempts,
            attempt_models,
            unattended: self.unattended,
            pr: self.pr,
            detach: self.detach,
        });
        self.runs.add_to(call, checkpoint, out)
    }
}
