//! A bare remote that passes for `github.com/owner/app`, and a stand-in for GitHub's API. The real `gh`
//! reaches the stand-in through a Unix socket, so it cannot reach anything else.

use super::{Json, Value, World, json, on_path};
use std::{
    os::unix::fs::symlink,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};
use tiny_http::{Header, Response, Server};

pub struct GitHub {
    server: Arc<Server>,
    site: Arc<Mutex<Site>>,
    pub remote: PathBuf,
}

#[derive(Default)]
pub struct Site {
    /// The input of each mutation that opened one, with its `url` and its `state`.
    pub pull_requests: Vec<Value>,
    pub threads: Vec<Value>,
    pub checks: Vec<Value>,
    pub is_down: bool,
}

impl GitHub {
    /// Pushes the world's `main` there.
    pub fn of(world: &World) -> Self {
        let (remote, socket) = (world.path("remote.git"), world.path("github.sock"));
        world.git(["init", "--bare", "-b", "main", remote.to_str().unwrap()]);
        let ssh = world.script(
            "ssh-stand-in",
            &format!(
                "command=${{!#}}; command=${{command%% *}}; exec git ${{command#git-}} '{}'",
                remote.display()
            ),
        );
        world.git(["config", "core.sshCommand", ssh.to_str().unwrap()]);
        world.git(["config", "ssh.variant", "simple"]);
        world.git(["remote", "add", "origin", "git@github.com:owner/app.git"]);
        world.git(["push", "--set-upstream", "origin", "main"]);
        symlink(on_path("gh"), world.path("bin/gh")).unwrap();
        world.write(
            "home/.config/gh/config.yml",
            format!(
                "version: \"1\"\ntelemetry: disabled\nhttp_unix_socket: {}\n",
                socket.display()
            ),
        );
        world.write(
            "home/.config/gh/hosts.yml",
            "github.com:\n    user: owner\n    oauth_token: none\n",
        );

        let this = Self {
            server: Arc::new(Server::http_unix(&socket).unwrap()),
            site: Arc::default(),
            remote,
        };
        let (server, site) = (this.server.clone(), this.site.clone());
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body = serde_json::from_reader(request.as_reader()).unwrap_or(Value::Null);
                let mut site = site.lock().unwrap();
                let (kind, text) = match request.url() {
                    "/graphql" => {
                        ("application/json", json!({"data": site.answer(&body)}).to_string())
                    }
                    log if log.ends_with("/logs") => {
                        ("text/plain", "THE-CI-LOG\n##[error]It failed.\nCleaning up\n".to_owned())
                    }
                    _ => ("application/json", "{}".to_owned()),
                };
                let response = Response::from_string(text)
                    .with_header(Header::from_bytes("Content-Type", kind).unwrap());
                let _ = request.respond(response.with_status_code(if site.is_down {
                    503
                } else {
                    200
                }));
            }
        });
        this
    }

    pub fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap()
    }

    /// Runs Git in the remote.
    #[track_caller]
    pub fn git(&self, world: &World, words: &str) -> String {
        world.within(&self.remote, &format!("git {words}"))
    }

    /// Someone else runs `script` in a clone, and pushes what it changed to `branch`.
    pub fn someone_pushes(&self, world: &World, branch: &str, script: &str) {
        let clone = format!("rm -rf theirs; git clone -q -b {branch} remote.git theirs; cd theirs");
        world.within(
            world.path(""),
            &format!("{clone}; {script}; git add -A; git commit -qm Theirs; git push -q"),
        );
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Site {
    fn answer(&mut self, request: &Value) -> Value {
        let (query, variables) = (request.str("/query"), &request["variables"]);
        let last_page = json!({"hasNextPage": false, "endCursor": null});
        if query.contains("createPullRequest") && !self.is_down {
            let mut opened = variables["input"].clone();
            opened["number"] = (self.pull_requests.len() + 1).into();
            opened["url"] =
                format!("https://github.com/owner/app/pull/{}", opened["number"]).into();
            (opened["id"], opened["state"]) = ("PR".into(), "OPEN".into());
            self.pull_requests.push(opened.clone());
            json!({"createPullRequest": {"pullRequest": {"id": "PR", "url": opened["url"]}}})
        } else if query.contains("pullRequests(") {
            let is_wanted = |found: &&Value| {
                let states = variables["states"].as_array();
                found["headRefName"] == variables["headRefName"]
                    && states.is_none_or(|states| states.contains(&found["state"]))
            };
            let nodes = Vec::from_iter(self.pull_requests.iter().rev().filter(is_wanted));
            json!({"repository": {"pullRequests": {"nodes": nodes}, "defaultBranchRef": {"name": "main"}}})
        } else if query.contains("reviewThreads") {
            let checks = json!({"nodes": [{"commit": {"statusCheckRollup": {"contexts": {"nodes": self.checks}}}}]});
            let threads = json!({"pageInfo": last_page, "nodes": self.threads});
            json!({"resource": {"repository": {"nameWithOwner": "owner/app"}, "reviewThreads": threads, "commits": checks}})
        } else if query.contains("repository(") {
            let found = json!({"id": "R", "name": "app", "owner": {"login": "owner"}, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}});
            if query.contains("repo_000") {
                json!({"viewer": {"login": "owner"}, "repo_000": found})
            } else {
                json!({"repository": found})
            }
        } else {
            json!({"viewer": {"login": "owner"}})
        }
    }
}
