use super::{Choice, one_of, overlay};
use crate::cli::{
    files::{self, Base},
    output::Output,
};
use cwctl_protocol::{Result, input, run::Start, status::Mode};
use std::path::PathBuf;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The worker")]
pub struct Worker {
    /// The checkpoint's id or folder
    #[arg(long)]
    checkpoint: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// The assignment; - reads it from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// The assignment itself
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The worker's role, as `cwctl roles` lists them [default: implementation, or review when read-only]
    #[arg(long)]
    role: Option<String>,
    /// Whether the worker may write, and so takes the checkout's lease [default: the role's, else write]
    #[arg(long, value_parser = one_of::<Mode>(&["write", "read-only"]))]
    mode: Option<Mode>,
    /// The receipt of whatever chose the candidate
    #[arg(long, value_name = "JSON")]
    routing: Option<String>,
}

impl Worker {
    /// `base` is the folder that the paths in `call` are relative to.
    pub fn over(self, mut call: Start, base: &Base, out: Output) -> Result<Start> {
        let from_file = call.checkpoint.take().map(|it| base.checkpoint(&it));
        call.checkpoint = self.checkpoint.map(|it| Base::here().checkpoint(&it)).or(from_file);
        let (prompt, prompt_file) = prompt(out, self.prompt, self.prompt_file)?;
        if prompt.is_some() || prompt_file.is_some() {
            (call.prompt, call.prompt_file) = (prompt, None);
        }
        base.overlay_path(&mut call.prompt_file, prompt_file);
        let routing =
            self.routing.map(|json| input::parse_object(&json).map_err(|it| it.at("--routing")));
        overlay(&mut call.routing, routing.transpose()?);
        overlay(&mut call.mode, self.mode);
        overlay(&mut call.role, self.role);
        self.choice.over(call, base)
    }
}

/// The two prompt flags, with a stream read here, where it is open.
pub fn prompt(
    out: Output,
    text: Option<String>,
    file: Option<PathBuf>,
) -> Result<(Option<String>, Option<PathBuf>)> {
    if let Some(name) = text.as_ref().filter(|it| Base::here().resolve(it).is_file()) {
        out.warn(&format!(
            "the prompt is the text `{name}`; for that file's content, use --prompt-file"
        ));
    }
    Ok(match file {
        Some(path) if files::is_stream(&path) => {
            (Some(files::read_text("the prompt", &path)?), None)
        }
        file => (text, file),
    })
}
