//! What is generated from the commands and the API: man pages and schemas.

use crate::cli::{Context, files::Base, help, output::Output};
use cwctl_protocol::{Error, Result, VERSION, host::Discover};
use std::path::Path;

#[derive(clap::Args)]
pub struct Schema {
    /// `role` is a role file's front matter, and `api` the OpenRPC document
    #[arg(value_parser = ["checkpoint", "request", "pool", "settings", "role", "api"])]
    of: String,
}

pub async fn schema(cx: &mut Context, Schema { of }: Schema) -> Result<()> {
    let api = cx.daemon.call(&Discover::default()).await?.value;
    cx.out.text(&format!("{:#}\n", if of == "api" { &api } else { &api["x-files"][&of] }));
    Ok(())
}

pub fn man(out: Output, folder: &Path) -> Result<()> {
    let folder = Base::here().resolve(folder);
    let mut verbs = help::command().disable_help_subcommand(true);
    verbs.build();
    std::fs::create_dir_all(&folder)
        .and_then(|()| write_pages(verbs, &folder))
        .map_err(|cause| Error::io("write the man pages to", &folder, &cause))?;
    out.own_reply(&serde_json::json!({"folder": folder.to_string_lossy()}), || {
        out.line(format!("Wrote the man pages to {}.", folder.display()))
    });
    Ok(())
}

fn write_pages(mut verb: clap::Command, folder: &Path) -> std::io::Result<()> {
    verb.get_subcommands().try_for_each(|inner| write_pages(inner.clone(), folder))?;
    // The generated synopsis would list every flag, each as if it took no value.
    let usage = verb.render_usage().to_string();
    let verb = verb.override_usage(usage.trim_start_matches("Usage: ").to_owned());
    let (man, mut page) =
        (clap_mangen::Man::new(verb).source(format!("cwctl {VERSION}")), Vec::new());
    man.render(&mut page)?;
    let page = String::from_utf8_lossy(&page).replace("\n.SH EXTRA\n", "\n.SH NOTES\n");
    std::fs::write(folder.join(man.get_filename()), page)
}
