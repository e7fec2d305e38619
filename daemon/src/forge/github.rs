//! What `gh` is asked.

use super::{Draft, Forge, feedback_item, host_of, list_at, pages, text_at};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    pull_request::{FeedbackItem, FeedbackKind},
};
use serde_json::Value;

/// `gh` pages through the threads, whose `pageInfo` is the only one.
const FEEDBACK: &str = "query Feedback($url: URI!, $endCursor: String) { resource(url: $url) { ... on PullRequest {
  repository { nameWithOwner }
  reviewThreads(first: 100, after: $endCursor) { pageInfo { hasNextPage endCursor }
    nodes { isResolved path line originalLine comments(first: 100) { nodes { id author { login } body } } } }
  latestReviews(first: 100) { nodes { id state author { login } body } }
  commits(last: 1) { nodes { commit { statusCheckRollup { contexts(first: 100) { nodes {
    ... on CheckRun { id databaseId name conclusion title summary }
    ... on StatusContext { id context state description } } } } } } } } } }";

/// Returns what it printed.
pub(super) async fn create(forge: &Forge, draft: &Draft<'_>) -> Result<String> {
    let mut words = vec![
        "pr",
        "create",
        "--draft",
        "--head",
        draft.head,
        "--title",
        draft.title,
        "--body",
        draft.body,
    ];
    words.extend(draft.base.into_iter().flat_map(|base| ["--base", base]));
    forge.ask_of_repository(&words).await
}

pub(super) async fn find_open(forge: &Forge, branch: &str) -> Result<Option<String>> {
    let found =
        pages(&forge.ask_of_repository(&["pr", "view", branch, "--json", "url,state"]).await?)?;
    let found = found.first().unwrap_or(&Value::Null);
    let is_over = ["CLOSED", "MERGED"].contains(&text_at(found, "/state"));
    Ok((!is_over).then(|| text_at(found, "/url").to_owned()))
}

pub(super) async fn feedback(forge: &Forge, address: &str) -> Result<Vec<FeedbackItem>> {
    let (host, query, url) =
        (host_of(address), format!("query={FEEDBACK}"), format!("url={address}"));
    let pages = pages(
        &forge
            .ask(&["api", "graphql", "--hostname", host, "--paginate", "-f", &query, "-f", &url])
            .await?,
    )?;
    let pull_request =
        pages.first().map(|page| &page["data"]["resource"]).filter(|found| found.is_object());
    let pull_request = pull_request.ok_or_else(|| {
        Error::new(
            ErrorKind::Forge,
            format!("`gh` finds no pull request at {address}"),
            "See `gh auth status`.",
        )
    })?;
    let mut items = Vec::new();
    for check in list_at(pull_request, "/commits/nodes/0/commit/statusCheckRollup/contexts/nodes") {
        let field =
            |names: [&str; 2]| names.map(|name| text_at(check, name)).join(" ").trim().to_owned();
        if !["FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE"]
            .contains(&&*field(["/conclusion", "/state"]))
        {
            continue;
        }
        let mut text =
            format!("{}\n{}", field(["/title", "/description"]), text_at(check, "/summary"));
        if let Some(job) = check["databaseId"].as_u64() {
            // Only a job of GitHub Actions has a log there.
            let log = format!(
                "repos/{}/actions/jobs/{job}/logs",
                text_at(pull_request, "/repository/nameWithOwner")
            );
            text += &format!(
                "\n{}",
                up_to_last_error(
                    &forge.ask(&["api", "--hostname", host, &log]).await.unwrap_or_default()
                )
            );
        }
        items.push(feedback_item(
            FeedbackKind::Check,
            text_at(check, "/id").to_owned(),
            &field(["/name", "/context"]),
            &text,
        ));
    }
    let said = |comment: &Value| {
        format!("{}: {}\n", text_at(comment, "/author/login"), text_at(comment, "/body"))
    };
    for review in list_at(pull_request, "/latestReviews/nodes") {
        if review["state"] == "CHANGES_REQUESTED" && !text_at(review, "/body").trim().is_empty() {
            let key = text_at(review, "/id").to_owned();
            items.push(feedback_item(
                FeedbackKind::Comment,
                key,
                "a review that asks for changes",
                &said(review),
            ));
        }
    }
    let threads = pages.iter().flat_map(|page| list_at(page, "/data/resource/reviewThreads/nodes"));
    for thread in threads.filter(|thread| thread["isResolved"] == false) {
        let comments = list_at(thread, "/comments/nodes");
        let line = thread["line"]
            .as_u64()
            .or(thread["originalLine"].as_u64())
            .map(|line| format!(":{line}"));
        let place = format!("{}{}", text_at(thread, "/path"), line.unwrap_or_default());
        let key = comments.last().map(|last| text_at(last, "/id")).unwrap_or_default().to_owned();
        items.push(feedback_item(
            FeedbackKind::Comment,
            key,
            &place,
            &String::from_iter(comments.iter().map(said)),
        ));
    }
    Ok(items)
}

/// What follows a job's last error is the runner's clearing up.
fn up_to_last_error(log: &str) -> &str {
    let line_end = |start: usize| log[start..].find('\n').map_or(log.len(), |end| start + end);
    &log[..log.rfind("##[error]").map_or(log.len(), line_end)]
}
