use crate::{
    Client,
    client::{Named, explain, parse_reply},
};
use cwctl_protocol::{
    Result, build,
    event::{Event, SUBSCRIBE, Subscribe, UNSUBSCRIBE},
};
use jsonrpsee::core::client::{Subscription, SubscriptionClientT};
use serde_json::value::RawValue;

/// A subscription that misses nothing, however slowly it is read.
pub struct Events {
    client: Client,
    subscription: Subscription<Box<RawValue>>,
    cursor: u64,
}

impl Events {
    pub(crate) async fn open(client: Client, cursor: u64) -> Result<Self> {
        let params = Named::new(&build!(Subscribe { after: Some(cursor) }))?;
        let subscription =
            client.rpc.subscribe(SUBSCRIBE, params, UNSUBSCRIBE).await.map_err(explain)?;
        Ok(Self { client, subscription, cursor })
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
            // again either mends that, or tells why this one ended.
            match self.subscription.next().await.and_then(Result::ok) {
                Some(raw) if parse_reply::<Event>(&raw)?.seq == self.cursor + 1 => {
                    self.cursor += 1;
                    return Ok(raw);
                }
                _ => *self = Self::open(self.client.clone(), self.cursor).await?,
            }
        }
    }
}
