//! Finds and lists runs and leases.

use super::{Supervisor, folder::RunDir, record::Record, validate};
use crate::{blocking, store::input};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    lease::Leases,
    run::{List, Page},
    status::Status,
};
use std::{path::Path, sync::Arc};

const SEE_LIST: &str = "Name a run by its id or its folder. `cwctl list` shows them.";

impl Supervisor {
    pub(super) fn record(&self, run: &RunId) -> Result<Arc<Record>> {
        match self.ledger.record(run.number()) {
            Some(record) if record.id() == run => Ok(record),
            _ => Err(self.no_such_run(run.as_str())),
        }
    }

    fn no_such_run(&self, reference: &str) -> Error {
        let digits = reference.trim_start_matches('r').split('-').next();
        let similar = digits.and_then(|digits| self.ledger.record(digits.parse().ok()?));
        let hint = similar.map_or(SEE_LIST.to_owned(), |it| format!("Did you mean `{}`?", it.id()));
        Error::new(ErrorKind::NotFound, format!("there is no run `{reference}`"), hint)
    }

    /// The run with this id or this folder.
    pub(super) async fn find(self: &Arc<Self>, reference: String) -> Result<Arc<Record>> {
        if let Some(run) = RunId::parse(&reference) {
            return self.record(&run);
        }
        let this = self.clone();
        blocking(move || {
            this.in_folder(Path::new(&reference)).ok_or_else(|| this.no_such_run(&reference))
        })
        .await
    }

    fn in_folder(&self, folder: &Path) -> Option<Arc<Record>> {
        let folder = input::settle("the run folder", folder).ok()?;
        let by_status = || {
            let text = input::read_text("the status", &RunDir(&folder).status()).ok()?;
            self.record(&serde_json::from_str::<Status>(&text).ok()?.id).ok()
        };
        let by_path = || {
            self.ledger
                .view()
                .live
                .runs
                .values()
                .rev()
                .find(|it| it.status.run_dir == folder)
                .cloned()
        };
        by_status().or_else(by_path)
    }

    pub async fn status(self: &Arc<Self>, reference: String) -> Result<Status> {
        Ok(self.find(reference).await?.status.clone())
    }

    pub async fn list(self: &Arc<Self>, list: List) -> Result<Page> {
        let limit = validate::limit(list.limit, 50)?;
        let mut end = self.ledger.view().live.last_run + 1;
        if let Some(before) = &list.before {
            end = end.min(RunId::parse(before).ok_or_else(|| self.no_such_run(before))?.number());
        }
        let status = |record: &Record| record.status.clone();
        let mut runs: Vec<Status> = if list.active {
            let view = self.ledger.view();
            let newest_first = view.live.runs.range(..end).rev().map(|(_, record)| record);
            newest_first
                .filter(|it| !it.is_settled())
                .take(limit + 1)
                .map(|it| status(it))
                .collect()
        } else {
            let this = self.clone();
            blocking(move || {
                let newest_first = (1..end).rev().filter_map(|number| this.ledger.record(number));
                newest_first.take(limit + 1).map(|it| status(&it)).collect()
            })
            .await
        };
        let next = (runs.len() > limit).then(|| runs[limit - 1].id.clone());
        runs.truncate(limit);
        Ok(build!(Page { runs, next }))
    }

    pub fn leases(&self) -> Leases {
        let view = self.ledger.view();
        build!(Leases {
            leases: view.live.runs.values().filter_map(|run| run.held_lease()).collect()
        })
    }

    /// How many runs are queued or running.
    pub fn live_runs(&self) -> usize {
        self.ledger.view().live.runs.values().filter(|run| !run.status.state.has_ended()).count()
    }

    pub fn seq(&self) -> u64 {
        self.ledger.view().seq
    }
}
