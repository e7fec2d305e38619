//! `run.restore`: brings back the uncommitted work that a writer in place discarded.

use super::chores;
use crate::run::{
    Submitter, Supervisor,
    state::{folder::discarded_file, record::Record, request::Task},
};
use cwctl_git::{Scope, discarded::Discarded};
use cwctl_protocol::{Error, ErrorKind, Result, review::RestoreDiscarded, status::Status};
use cwctl_system::files;
use std::sync::Arc;

impl Supervisor {
    pub async fn restore_discarded(
        self: &Arc<Self>,
        call: RestoreDiscarded,
        submitter: Submitter,
    ) -> Result<Status> {
        let examine = |this: &Self, record: &Arc<Record>, _: &Submitter| {
            let (run, file) = (record.id(), discarded_file(&this.store(record), record.id()));
            if !file.exists() {
                let hint = match record.status.worktree {
                    Some(_) => format!(
                        "An archived worktree comes back with `cwctl worktree restore {run}`."
                    ),
                    None => format!(
                        "A run that did has the warning `work-discarded`. See `cwctl status {run}`."
                    ),
                };
                let problem = format!("run {run} is not known to have discarded any work");
                return Err(Error::new(ErrorKind::NotFound, problem, hint));
            }
            let discarded: Discarded = files::read_json(&file)?;
            Ok(Some(chores::request(record, Scope::of(&discarded.repo.top), Task::BringBack)))
        };
        self.do_chore(self.find(call.run).await?, submitter, examine).await
    }
}
