use super::prune::age;
use crate::cli::{
    Context,
    output::{FAINT, Output, STRONG, Span},
    show::{self, field, run::spent},
};
use cwctl_protocol::{
    Result, build,
    digest::{Digest, GetDigest},
    text::excerpt,
    workflow::Need,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// How far to look back, such as 12h or 7d [default: 1d]
    #[arg(long, value_name = "AGE", value_parser = age, allow_hyphen_values = true)]
    since: Option<f64>,
}

pub async fn run(cx: &mut Context, Arguments { since }: Arguments) -> Result<()> {
    let reply = cx.daemon.call(&build!(GetDigest { since_seconds: since })).await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn needs(out: Output, attention: &[Need]) {
    for need in attention {
        let whose = need.task.clone().or(need.run.as_ref().map(ToString::to_string));
        let whose = whose.map(|whose| format!("{whose}: ")).unwrap_or_default();
        show::paragraph(out, "needs you", &format!("{whose}{}", need.message));
        field(out, "next", &need.remedy);
    }
}

fn print(out: Output, digest: &Digest) {
    let since = show::time(digest.since);
    if digest.jobs.is_empty() && digest.runs.is_empty() {
        let place = if digest.detached.is_empty() { "" } else { " here" };
        out.line(format!("Nothing has run{place} since {since}."));
        return show::plan::detached(out, &digest.detached);
    }
    for job in &digest.jobs {
        let title = excerpt(&job.title, 60);
        out.spans(&[
            Span::styled(&job.id, STRONG),
            Span::plain(format!("  {}  {title}", job.state)),
        ]);
        field(out, "in", job.cwd.display());
        field(out, "outcome", &job.outcome);
        spent(&job.usage).iter().for_each(|spent| field(out, "used", spent));
        needs(out, &job.attention);
        job.next_action
            .iter()
            .filter(|_| job.attention.is_empty())
            .for_each(|next| field(out, "next", next));
        out.line("");
    }
    if !digest.runs.is_empty() {
        show::runs::table(out, &digest.runs);
        if digest.run_count > digest.runs.len() {
            let more = format!("and {} more; see cwctl list", digest.run_count - digest.runs.len());
            out.spans(&[Span::styled(more, FAINT)]);
        }
        needs(out, &digest.attention);
        out.line("");
    }
    field(out, "since", since);
    if let Some(newest) = digest.failed.first() {
        let others = match digest.failed_count - 1 {
            0 => String::new(),
            more => format!(" and {}", show::count(more, "earlier run", "earlier runs")),
        };
        field(out, "failed", format!("{newest}{others}; see cwctl status {newest}"));
    }
    field(out, "in all", spent(&digest.usage).unwrap_or("no model was called".to_owned()));
    show::reviewer::spending(out, &digest.review_usage);
    let waiting =
        digest.attention.len() + digest.jobs.iter().map(|job| job.attention.len()).sum::<usize>();
    let waiting = match (waiting, digest.failed_count) {
        (0, 0) => "nothing".to_owned(),
        (0, _) => "nothing but what failed".to_owned(),
        _ => show::count(waiting, "thing", "things"),
    };
    field(
        out,
        "needs you",
        if digest.detached.is_empty() { waiting } else { format!("{waiting} here") },
    );
    show::plan::detached(out, &digest.detached);
}
