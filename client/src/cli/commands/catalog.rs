use crate::cli::{
    Context,
    files::{self, Base},
    output::Span,
    table::{self, Fit},
};
use cwctl_protocol::{Result, build, session::ListModels};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only those of this agent: pi, sai, claude or codex
    #[arg(long)]
    agent: Option<String>,
}

pub async fn run(cx: &mut Context, Arguments { agent }: Arguments) -> Result<()> {
    let call =
        build!(ListModels { agent, caller_dir: Base::here().folder(), env: files::environment() });
    let (reply, out) = (cx.daemon.call(&call).await?, cx.out);
    let catalog = &reply.value;
    out.reply(&reply.raw, || {
        out.warnings(&catalog.warnings);
        if catalog.models.is_empty() {
            return out.line(format!(
                "{} has no model that it can use. Log in with it first.",
                catalog.cli.display()
            ));
        }
        let columns = [
            ("MODEL", Fit::Whole),
            ("AGENT", Fit::Drop),
            ("CONTEXT", Fit::Drop),
            ("THINKING", Fit::Cut),
        ];
        let rows = catalog.models.iter().map(|model| {
            [
                format!("{}/{}", model.provider, model.model),
                model.agent.clone(),
                model
                    .context_window
                    .map(|tokens| format!("{}k", tokens / 1000))
                    .unwrap_or_default(),
                model.thinking_levels.join(" "),
            ]
            .map(Span::plain)
        });
        table::print(out, columns, rows);
    });
    Ok(())
}
