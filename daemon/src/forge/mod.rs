//! A board's remote, and the site that hosts it. All goes through the user's own `git`, and their `gh` or
//! `glab`, with their environment, settings and hooks.

mod body;
mod github;
mod gitlab;
mod publish;

pub use publish::{publish, try_forge};

use crate::jobs::{branch::board_git, target::Target};
use cwctl_core::job::Job;
use cwctl_git::{config::Config, redirects_git};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, build,
    pull_request::{FeedbackItem, FeedbackKind},
    text::{excerpt, printable},
};
use cwctl_system::process::{capture::ask_within, on_path};
use serde_json::Value;
use std::{path::PathBuf, time::Duration};
use tokio::process::Command;

/// A push runs the user's `pre-push` hook, which may be their whole test suite.
const PUSH_LIMIT: Duration = Duration::from_secs(3600);
const LIMIT: Duration = Duration::from_secs(120);
/// Of each comment thread, and of the end of each failed check's log.
const ITEM_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Site {
    GitHub,
    GitLab,
}

impl Site {
    fn program(self) -> &'static str {
        match self {
            Self::GitHub => "gh",
            Self::GitLab => "glab",
        }
    }
}

pub struct Forge {
    site: Site,
    remote: String,
    /// The remote's address, if `gh` or `glab` could take another remote for it.
    repository: Option<String>,
    /// The remote's name for the board's target branch.
    base: Option<String>,
    base_as_last_fetched: Option<ObjectId>,
    folder: PathBuf,
    env: Environment,
}

/// A pull request that is to be opened.
struct Draft<'a> {
    head: &'a str,
    /// None for the repository's default branch.
    base: Option<&'a str>,
    title: &'a str,
    body: &'a str,
}

impl Forge {
    /// Blocks. The remote is that of the board's target branch, or else `origin`.
    pub fn of(job: &Job, env: &Environment) -> Result<Self> {
        let (git, target) = (board_git(job, env)?, job.the_board().target_branch.as_ref());
        let config = Config::read(&git)?;
        let of_target =
            |key: &str| config.get(&format!("branch.{}.{key}", target?)).map(str::to_owned);
        let remotes = git.call("remote").text()?;
        let remote = of_target("remote").filter(|name| remotes.lines().any(|known| known == name));
        let upstream = remote.as_ref().and(of_target("merge"));
        let base = upstream
            .and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned))
            .or(target.cloned());
        let remote = remote.unwrap_or("origin".to_owned());
        let address = config.get(&format!("remote.{remote}.url")).ok_or_else(|| {
            let problem = format!("the repository has no remote `{remote}` to push to");
            Error::invalid(problem, "Add one with `git remote add origin URL`, or leave --pr out.")
        })?;
        let has = |site: Site| on_path(env, site.program()).is_some();
        let host = host_of(address);
        let site = match host.contains("gitlab")
            || (!host.contains("github") && !has(Site::GitHub) && has(Site::GitLab))
        {
            true => Site::GitLab,
            false => Site::GitHub,
        };
        if !has(site) {
            let problem = format!(
                "`{}` is not on your PATH, and the pull request is opened through it",
                site.program()
            );
            return Err(Error::invalid(problem, "Install it and log in, or leave --pr out."));
        }
        let tracked =
            base.as_ref().map(|base| git.commit_named(&format!("refs/remotes/{remote}/{base}")));
        Ok(Self {
            site,
            repository: (remotes.lines().count() > 1 && !host.is_empty())
                .then(|| without_login(address)),
            base_as_last_fetched: tracked.transpose()?.flatten(),
            remote,
            base,
            folder: git.repo.top.clone(),
            env: env.clone(),
        })
    }

    pub fn base_as_last_fetched(&self) -> Option<Target> {
        Some((
            format!("{}/{}", self.remote, self.base.as_ref()?),
            self.base_as_last_fetched.clone()?,
        ))
    }

    pub async fn fetch_base(&self) -> Result<Option<Target>> {
        let Some(base) = &self.base else { return Ok(None) };
        self.fetch(base).await
    }

    /// Gets the commits of one of the remote's branches, and changes no ref of the user's. None if it has no such branch.
    pub async fn fetch(&self, name: &str) -> Result<Option<Target>> {
        let Some(tip) = self.remote_tip(name).await? else { return Ok(None) };
        let options = [
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        let branch = format!("refs/heads/{name}");
        self.run(
            "git",
            &[&["fetch"], &options[..], &["--", &self.remote, &branch]].concat(),
            PUSH_LIMIT,
        )
        .await?;
        Ok(Some((format!("{}/{name}", self.remote), tip)))
    }

    async fn remote_tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = format!("refs/heads/{branch}");
        let listed = self.run("git", &["ls-remote", "--", &self.remote, &name], LIMIT).await?;
        Ok(listed
            .lines()
            .find_map(|line| ObjectId::parse(line.strip_suffix(&name)?.strip_suffix('\t')?)))
    }

    /// Never by force, and nothing but this one branch.
    async fn push(&self, commit: &ObjectId, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let words = [
            "push",
            "--no-force",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            &self.remote,
            &refspec,
        ];
        self.run("git", &words, PUSH_LIMIT).await.map(drop)
    }

    /// The failed checks and the open comments of the pull request at this address.
    pub async fn feedback(&self, address: &str) -> Result<Vec<FeedbackItem>> {
        match self.site {
            Site::GitHub => github::feedback(self, address).await,
            Site::GitLab => gitlab::feedback(self, address).await,
        }
    }

    /// Runs `gh` or `glab`.
    async fn ask(&self, words: &[&str]) -> Result<String> {
        self.run(self.site.program(), words, LIMIT).await
    }

    /// The same, for a command that takes the repository.
    async fn ask_of_repository(&self, words: &[&str]) -> Result<String> {
        let repository = self.repository.iter().flat_map(|address| ["--repo", address]);
        self.ask(&Vec::from_iter(words.iter().copied().chain(repository))).await
    }

    async fn run(&self, program: &str, words: &[&str], limit: Duration) -> Result<String> {
        let failed = |cause: &str| {
            let cause = String::from_iter(
                cause.split_inclusive('\n').filter(|line| !line.starts_with("hint:")),
            );
            let problem = format!("`{program} {}` failed: {}", words[0], excerpt(&cause, 600));
            Error::new(ErrorKind::Forge, problem, format!("Fix what `{program}` complains of."))
        };
        let mut command = Command::new(
            on_path(&self.env, program).ok_or_else(|| failed("it is not on your PATH"))?,
        );
        command.args(words).current_dir(&self.folder);
        command.env_clear().envs(
            self.env.iter().filter(|(name, _)| !redirects_git(name) && !name.contains("FORCE")),
        );
        // Nobody is there to answer a question.
        command.envs(["GH_PROMPT_DISABLED", "GLAB_NO_PROMPT", "NO_COLOR"].map(|name| (name, "1")));
        command.env("GIT_TERMINAL_PROMPT", "0");
        let answer = ask_within(limit, &mut command, b"", |_| true)
            .await
            .map_err(|cause| failed(&cause.to_string()))?;
        let output = String::from_utf8_lossy(&answer.stdout).into_owned();
        if answer.succeeded {
            Ok(output)
        } else {
            Err(failed(&format!("{} {output}", answer.stderr)))
        }
    }
}

/// Of a URL, or of an address such as `git@host:path`. Empty for a folder.
fn host_of(address: &str) -> &str {
    let authority = match address.split_once("://") {
        Some((_, rest)) => rest.split('/').next(),
        None => address.split_once(':').map(|(host, _)| host).filter(|host| !host.contains('/')),
    };
    authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default()
}

/// A web address may hold a token, which must not reach a command line.
fn without_login(address: &str) -> String {
    match address.split_once("://").filter(|(scheme, _)| scheme.starts_with("http")) {
        Some((scheme, rest)) => format!(
            "{scheme}://{}/{}",
            host_of(address),
            rest.split_once('/').unwrap_or_default().1
        ),
        None => address.to_owned(),
    }
}

/// The last web address in a program's output.
fn address_in(output: &str) -> Option<String> {
    let mut words = output.split_whitespace();
    words
        .rfind(|word| word.starts_with("https://") || word.starts_with("http://"))
        .map(str::to_owned)
}

/// Each JSON document of a reply that came in pages.
fn pages(output: &str) -> Result<Vec<Value>> {
    serde_json::Deserializer::from_str(output).into_iter().collect::<Result<_, _>>().map_err(
        |cause| {
            Error::new(
                ErrorKind::Forge,
                format!("the site's reply cannot be read: {cause}"),
                "Try again.",
            )
        },
    )
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn list_at<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Its text is cut and made printable here, so that the user is shown exactly what a worker gets. A
/// check keeps the end of its text, and a comment the start.
fn feedback_item(kind: FeedbackKind, key: String, subject: &str, text: &str) -> FeedbackItem {
    let text = printable(&text.trim().replace("\r\n", "\n")).into_owned();
    let kept = match kind {
        FeedbackKind::Check => {
            &text[text.ceil_char_boundary(text.len().saturating_sub(ITEM_BYTES))..]
        }
        _ => &text[..text.floor_char_boundary(ITEM_BYTES)],
    };
    build!(FeedbackItem {
        key,
        kind,
        subject: excerpt(&printable(subject), 200),
        text: kept.to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remotes_host_is_read_from_any_address_and_its_token_left_out() {
        for (address, host, public) in [
            ("https://me:token@github.com/o/r.git", "github.com", "https://github.com/o/r.git"),
            (
                "git@gitlab.example.com:o/r.git",
                "gitlab.example.com",
                "git@gitlab.example.com:o/r.git",
            ),
            ("ssh://git@host:22/o/r", "host:22", "ssh://git@host:22/o/r"),
            ("/srv/gitlab/a:b.git", "", "/srv/gitlab/a:b.git"),
        ] {
            assert_eq!((host_of(address), &*without_login(address)), (host, public));
        }
    }
}
