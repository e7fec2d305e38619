//! The move that keeps a board level with its target branch.

use super::Mover;
use crate::{
    forge::Forge,
    jobs::target::{self, local_target},
};
use cwctl_core::job::Look;
use cwctl_protocol::{Result, plan::EndsIn};

/// A board that ends in a pull request follows the remote's branch, so that it publishes none of the
/// commits that the user makes meanwhile. Only the look that `is_last` uses the network.
pub(super) async fn look(mover: &Mover, is_last: bool) -> Result<Look> {
    let board = mover.job.the_board();
    let target = if board.ends_in == Some(EndsIn::PullRequest) || board.pull_request.is_some() {
        // Whatever keeps the remote out of reach, the push will say.
        match mover.blocking(|_, job, submitter| Forge::of(job, &submitter.env)).await {
            Ok(forge) if is_last => forge.fetch_base().await.ok().flatten(),
            Ok(forge) => forge.base_as_last_fetched(),
            Err(_) => None,
        }
    } else {
        mover.blocking(|_, job, submitter| local_target(job, &submitter.env)).await?
    };
    let Some(target) = target else { return Ok(Look::Level) };
    mover.blocking(|_, job, submitter| target::look(job, target, &submitter.env)).await
}
