//! Finds and lists runs and leases.

use crate::run::{
    BOARD_PREFIX, HANDOFF_PREFIX, Supervisor,
    state::{folder::RunDir, record::Record},
    validate,
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, build,
    run::{Attention, List, Page},
    status::{Kind, Sandbox, Status},
};
use cwctl_system::{blocking, input};
use std::{path::Path, sync::Arc};

const SEE_LIST: &str = "Name a run by its id, its number as in `r10`, its folder or, in a board's checkout, its task's id. `cwctl list` shows them.";

impl Supervisor {
    pub(in crate::run) fn record(&self, run: &RunId) -> Result<Arc<Record>> {
        match self.ledger.record(run.number()) {
            Some(record) if record.id() == run => Ok(record),
            _ => Err(self.no_such_run(run.as_str())),
        }
    }

    fn no_such_run(&self, reference: &str) -> Error {
        let digits = reference.strip_prefix('r').and_then(|rest| rest.split('-').next());
        let similar = digits.and_then(|digits| self.ledger.record(digits.parse().ok()?));
        let hint = match (similar, CheckpointId::parse(reference)) {
            (Some(run), _) => format!("Did you mean `{}`?", run.id()),
            (_, Some(id)) => format!("For a checkpoint, use `cwctl checkpoint --show {id}`."),
            _ if reference.starts_with(BOARD_PREFIX) => {
                "For a board, use `cwctl plan status` or `cwctl plan wait`.".to_owned()
            }
            _ if reference.starts_with(HANDOFF_PREFIX) => {
                "For a handoff, use `cwctl goal status` or `cwctl goal wait`.".to_owned()
            }
            _ => SEE_LIST.to_owned(),
        };
        Error::new(ErrorKind::NotFound, format!("there is no run `{reference}`"), hint)
    }

    /// The run with this id or this folder. A folder that was moved stands in for the recorded one.
    pub(in crate::run) async fn find(self: &Arc<Self>, reference: String) -> Result<Arc<Record>> {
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
            let mut record = self.record(&serde_json::from_str::<Status>(&text).ok()?.id).ok()?;
            if !record.status.run_dir.exists() {
                Arc::make_mut(&mut record).status.run_dir.clone_from(&folder);
            }
            Some(record)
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

        let mut runs: Vec<Status> = if let Some(name) = list.group {
            let this = self.clone();
            let page = move || {
                let older =
                    this.group(&name)?.roll.runs.into_iter().rev().filter(|run| run.number() < end);
                let records = older.filter_map(|run| this.ledger.record(run.number()));
                let wanted = records.filter(|it| !(list.active && it.is_settled()));
                Ok::<_, Error>(wanted.take(limit + 1).map(|it| it.status.clone()).collect())
            };
            blocking(page).await?
        } else if list.active {
            let view = self.ledger.view();
            let newest_first = view.live.runs.range(..end).rev().map(|(_, record)| record);
            newest_first
                .filter(|it| !it.is_settled())
                .take(limit + 1)
                .map(|it| it.status.clone())
                .collect()
        } else {
            let this = self.clone();
            blocking(move || this.newest_before(end, limit + 1, list.chores)).await
        };
        let next = (runs.len() > limit).then(|| runs[limit - 1].id.clone());
        runs.truncate(limit);
        Ok(build!(Page { runs, next }))
    }

    /// How many runs are queued or running.
    pub fn going(&self) -> usize {
        self.ledger.view().live.going
    }

    /// Some of those, oldest first.
    pub(in crate::run) fn live_where(&self, is_wanted: impl Fn(&Record) -> bool) -> Vec<RunId> {
        let view = self.ledger.view();
        let live =
            view.live.runs.values().filter(|run| !run.status.state.has_ended() && is_wanted(run));
        live.map(|run| run.id().clone()).collect()
    }

    pub fn needing_attention(&self) -> Vec<Attention> {
        let live = &self.ledger.view().live;
        crate::run::state::slots::needing_attention(live, live.runs.values().map(Arc::as_ref))
    }

    /// Whether a process with this run's marker must not command the daemon: an agent's, a
    /// sandboxed one, or one of a run that is not known.
    pub fn is_agent(&self, run: &RunId) -> bool {
        self.record(run).map_or(true, |record| {
            record.status.kind == Kind::Agent || record.status.sandbox != Sandbox::None
        })
    }

    pub fn is_sandboxed(&self, run: &RunId) -> bool {
        self.record(run).is_ok_and(|record| record.status.sandbox == Sandbox::Workspace)
    }

    /// Blocks, and reads a whole folder. Lowest first.
    pub(in crate::run) fn run_numbers(&self) -> Vec<u64> {
        let entries = std::fs::read_dir(self.root.states()).into_iter().flatten().flatten();
        let mut numbers: Vec<u64> =
            entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        numbers.extend(self.ledger.view().live.runs.keys());
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Blocks. Counting down finds a page at once, unless pruning has left a wide gap.
    fn newest_before(&self, end: u64, count: usize, with_chores: bool) -> Vec<Status> {
        let nearby = end.saturating_sub(4 * count as u64);
        let further =
            std::iter::once_with(|| self.run_numbers()).flatten().rev().filter(|&it| it < nearby);
        let records =
            (nearby..end).rev().chain(further).filter_map(|number| self.ledger.record(number));
        records
            .filter(|it| with_chores || it.chore_of.is_none() || !it.is_settled())
            .take(count)
            .map(|record| record.status.clone())
            .collect()
    }

    pub fn seq(&self) -> u64 {
        self.ledger.view().seq
    }
}
