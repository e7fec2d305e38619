//! What `glab` is asked.

use super::{Draft, Forge, feedback_item, host_of, list_at, pages, text_at};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    pull_request::{FeedbackItem, FeedbackKind},
};
use serde_json::Value;

/// Returns what it printed.
pub(super) async fn create(forge: &Forge, draft: &Draft<'_>) -> Result<String> {
    let mut words = vec![
        "mr",
        "create",
        "--draft",
        "--yes",
        "--source-branch",
        draft.head,
        "--title",
        draft.title,
    ];
    words.extend(["--description", draft.body]);
    words.extend(draft.base.into_iter().flat_map(|base| ["--target-branch", base]));
    forge.ask_of_repository(&words).await
}

pub(super) async fn find_open(forge: &Forge, branch: &str) -> Result<Option<String>> {
    let open = pages(
        &forge
            .ask_of_repository(&["mr", "list", "--source-branch", branch, "--output", "json"])
            .await?,
    )?;
    Ok(open.first().and_then(|open| open[0]["web_url"].as_str()).map(str::to_owned))
}

pub(super) async fn feedback(forge: &Forge, address: &str) -> Result<Vec<FeedbackItem>> {
    let host = host_of(address);
    let parts =
        address.split_once(host).and_then(|(_, path)| path.split_once("/-/merge_requests/"));
    let (project, number) = parts.ok_or_else(|| {
        Error::new(ErrorKind::Forge, format!("{address} is not the address of a merge request"), "")
    })?;
    let project = format!("projects/{}", project.trim_start_matches('/').replace('/', "%2F"));
    let get = async |path: String| {
        forge.ask(&["api", "--hostname", host, "--paginate", &format!("{project}/{path}")]).await
    };
    let mut items = Vec::new();
    let request = pages(&get(format!("merge_requests/{number}")).await?)?;
    if let Some(pipeline) =
        request.first().and_then(|request| request["head_pipeline"]["id"].as_u64())
    {
        let jobs = pages(&get(format!("pipelines/{pipeline}/jobs")).await?)?;
        let has_failed = |job: &&Value| job["status"] == "failed" && job["allow_failure"] != true;
        for job in jobs.iter().flat_map(|page| list_at(page, "")).filter(has_failed) {
            let log = forge
                .ask(&["api", "--hostname", host, &format!("{project}/jobs/{}/trace", job["id"])])
                .await;
            let key = format!("job-{}", job["id"]);
            items.push(feedback_item(
                FeedbackKind::Check,
                key,
                text_at(job, "/name"),
                &log.unwrap_or_default(),
            ));
        }
    }
    let threads = pages(&get(format!("merge_requests/{number}/discussions")).await?)?;
    for notes in
        threads.iter().flat_map(|page| list_at(page, "")).map(|thread| list_at(thread, "/notes"))
    {
        let is_open = |note: &Value| note["resolvable"] == true && note["resolved"] != true;
        let Some((first, last)) =
            notes.first().zip(notes.last()).filter(|_| notes.iter().any(is_open))
        else {
            continue;
        };
        let place = match (
            first["position"]["new_path"].as_str(),
            first["position"]["new_line"].as_u64(),
        ) {
            (Some(path), Some(line)) => format!("{path}:{line}"),
            (path, _) => path.unwrap_or("the whole change").to_owned(),
        };
        let said = |note: &Value| {
            format!("{}: {}\n", text_at(note, "/author/username"), text_at(note, "/body"))
        };
        let key = format!("note-{}", last["id"]);
        items.push(feedback_item(
            FeedbackKind::Comment,
            key,
            &place,
            &String::from_iter(notes.iter().map(said)),
        ));
    }
    Ok(items)
}
