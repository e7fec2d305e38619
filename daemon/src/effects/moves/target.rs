//! The move that keeps a board level with its target branch.

use super::Mover;
use crate::{
    forge::Forge,
    jobs::target::{self, Target, local_target},
};
use cwctl_core::job::Look;
use cwctl_protocol::{Result, plan::EndsIn};

/// A board that ends in a pull request follows the remote's branch, so that it publishes none of the
/// commits that the user makes meanwhile. Until that pull request is open, only the look that `is_last`
/// uses the network, since a fetch may ask for a key's passphrase or touch.
pub(super) async fn look(mover: &Mover, is_last: bool) -> Result<Look> {
    let board = mover.job.the_board();
    if board.ends_in != Some(EndsIn::PullRequest) && board.pull_request.is_none() {
        let target = mover.blocking(|_, job, submitter| local_target(job, &submitter.env)).await?;
        return look_at(mover, target).await;
    }
    // Whatever keeps the remote out of reach, the push will say.
    let Ok(forge) = mover.blocking(|_, job, submitter| Forge::of(job, &submitter.env)).await else {
        return Ok(Look::Level);
    };
    if board.pull_request.is_some() {
        // Others push to a pull request's branch, as when they apply a suggestion.
        match look_at(mover, forge.fetch(&board.branch).await.ok().flatten()).await? {
            Look::Level => {}
            look => return Ok(look),
        }
    }
    let target = match is_last {
        true => forge.fetch_base().await.ok().flatten(),
        false => forge.base_as_last_fetched(),
    };
    look_at(mover, target).await
}

async fn look_at(mover: &Mover, target: Option<Target>) -> Result<Look> {
    let Some(target) = target else { return Ok(Look::Level) };
    mover.blocking(|_, job, submitter| target::look(job, target, &submitter.env)).await
}
