use crate::cli::{
    Context, files,
    output::Span,
    table::{self, Fit},
};
use cwctl_protocol::{Result, build, role::ListRoles};

pub async fn run(cx: &mut Context) -> Result<()> {
    let (reply, out) =
        (cx.daemon.call(&build!(ListRoles { env: files::environment() })).await?, cx.out);
    out.reply(&reply.raw, || {
        let columns = [
            ("ROLE", Fit::Whole),
            ("MODE", Fit::Whole),
            ("TOOLS", Fit::Cut),
            ("CANDIDATE", Fit::Drop),
            ("DESCRIPTION", Fit::Cut),
        ];
        let rows = reply.value.roles.iter().map(|role| {
            [
                Span::plain(&role.name),
                Span::plain(role.mode.unwrap_or_default()),
                Span::plain(
                    role.tools.as_ref().map_or("the base set".to_owned(), |it| it.join(", ")),
                ),
                Span::plain(role.candidate.as_deref().unwrap_or_default()),
                Span::plain(&role.description),
            ]
        });
        table::print(out, columns, rows);
        out.warnings(&reply.value.warnings);
        out.note(&format!("Your own go in {}", reply.value.dir.join("NAME.md").display()));
    });
    Ok(())
}
