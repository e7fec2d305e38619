//! `run.attach`: a hold that opens an ended run's conversation in its agent's own interface.

use crate::run::{
    Submitter, Supervisor,
    state::{
        record::Record,
        request::{Request, Work},
    },
};
use cwctl_agents as agent;
use cwctl_git::redirects_git;
use cwctl_protocol::{Error, ErrorKind, Result, lease::Holding};
use cwctl_system::{blocking, input};
use cwctl_worktree as worktree;
use std::sync::Arc;

impl Supervisor {
    pub async fn attach(
        self: &Arc<Self>,
        reference: String,
        mut submitter: Submitter,
    ) -> Result<Holding> {
        let (record, this, asking) = (self.find(reference).await?, self.clone(), submitter.clone());
        let request = blocking(move || this.examine_attachment(&record, &asking)).await?;
        let is_passed = |name: &str| {
            !(agent::is_identity(name)
                || name == "PWD"
                || (request.worktree.is_some() && redirects_git(name)))
        };
        let passed = submitter.env.iter().filter(|(name, _)| is_passed(name));
        submitter.env = passed.map(|(name, value)| (name.into(), value.into())).collect();
        self.admit_hold(request, submitter).await
    }

    fn examine_attachment(&self, record: &Arc<Record>, submitter: &Submitter) -> Result<Request> {
        let (run, last) = (record.id(), self.request(record)?);
        let lacking = |why: &str| {
            let problem = format!("run {run} has no conversation: {why}");
            Error::new(ErrorKind::NotFound, problem, format!("See `cwctl logs {run}`."))
        };
        let fork = last.fork().ok_or_else(|| lacking("it is not a worker"))?;
        self.require_at_rest(record)?;
        let saved =
            record.status.session_file.as_ref().ok_or_else(|| lacking("its worker saved none"))?;
        if !saved.exists() {
            return Err(lacking(&format!("{} is gone", saved.display())));
        }
        let agent = agent::named(&fork.requested.agent)?;
        let program = agent.find_cli(&submitter.env, Some(&fork.requested.agent))?.path;
        agent::Lodging::offer(&crate::run::state::folder::StateDir::of(&self.root, run).lodging())?;
        let words = [program.into()].into_iter().chain(agent.attach_arguments(
            &fork.cli,
            &submitter.env,
            saved,
            &fork.requested,
        ));
        let command = words.map(|word| word.to_string_lossy().into_owned()).collect();
        let mut request = Request {
            task_id: last.task_id.clone(),
            cwd: last.cwd.clone(),
            owner: agent::calling_session_id(&submitter.env),
            attached_to: Some(run.clone()),
            ..Request::plain("hold", last.scope.clone(), Work::Hold { command })
        };
        match &last.worktree {
            // One that was removed is made again, as for a retry.
            Some(isolated) => {
                let tree = worktree::Record::load(&self.root, &isolated.info.id)?;
                tree.require_usable(run)?;
                (request.first_attempt, request.worktree) =
                    (Some(tree.info.id.clone()), Some(isolated.clone()));
                request.rejoin(&tree, &self.root, &submitter.env)?;
            }
            None => request.scope = cwctl_git::Scope::of(&input::folder("its folder", &last.cwd)?),
        }
        Ok(request)
    }
}
