use crate::{
    Client,
    client::{Named, explain, parse_reply},
};
use cwctl_protocol::{
    Result, build,
    event::{Event, PROGRESS, SUBSCRIBE, Subscribe, UNSUBSCRIBE},
};
use jsonrpsee::core::client::{Subscription, SubscriptionClientT};
use serde_json::value::RawValue;

/// A subscription that misses nothing, however slowly it is read.
pub struct Events {
    client: Client,
    subscription: Subscription<Box<RawValue>>,
    cursor: u64,
    progress: bool,
}

impl Events {
    pub(crate) async fn open(client: Client, cursor: u64, progress: bool) -> Result<Self> {
        let params = Named::new(&build!(Subscribe { after: Some(cursor), progress }))?;
        let subscription =
            client.rpc.client.subscribe(SUBSCRIBE, params, UNSUBSCRIBE).await.map_err(explain)?;
        Ok(Self { client, subscription, cursor, progress })
    }

    /// The latest event returned. Subscribe after it to go on with another daemon.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    pub async fn next(&mut self) -> Result<Event> {
        parse_reply(&self.next_raw().await?)
    }

    /// The event as it came, with any fields that this version does not know.
    pub async fn next_raw(&mut self) -> Result<Box<RawValue>> {
        loop {
            // jsonrpsee drops events and ends a subscription when its buffer is full. Subscribing
            // again either fixes that, or tells why this one ended.
            if let Some(Ok(raw)) = self.subscription.next().await {
                let Event { seq, kind, .. } = parse_reply(&raw)?;
                if seq == self.cursor + u64::from(kind != PROGRESS) {
                    self.cursor = seq;
                    return Ok(raw);
                }
            }
            *self = Self::open(self.client.clone(), self.cursor, self.progress).await?;
        }
    }
}
