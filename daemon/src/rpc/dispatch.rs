//! Turns one line into calls on jsonrpsee's methods, and their responses into one line.

use super::Peer;
use cwctl_protocol::{Error, ErrorKind, Result, input, limits};
use futures_util::future::join_all;
use jsonrpsee::{
    BatchResponseBuilder, BoundedSubscriptions, ConnectionId, Extensions, MethodCallback,
    MethodResponse, MethodSink, Methods, SubscriptionState,
    core::id_providers::RandomStringIdProvider,
    types::{ErrorCode, Id, Params, TwoPointZero},
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

const RESPONSE_BYTES: usize = 64 << 20;
const SHAPE: &str = r#"Send one JSON value a line, as in {"jsonrpc":"2.0","id":1,"method":"run.list","params":{}}."#;

/// The code with which a method says that it was dropped, and no response is to be sent.
pub const ABANDONED: i32 = -32099;

pub struct Dispatcher {
    pub methods: Methods,
    pub connection: ConnectionId,
    pub peer: Peer,
    pub sink: MethodSink,
    pub subscriptions: BoundedSubscriptions,
}

/// jsonrpsee's own request type would pass over a misspelt `params`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: TwoPointZero,
    /// None for a notification, which is not the same as a null id.
    #[serde(default, deserialize_with = "present_id")]
    id: Option<Id<'static>>,
    method: String,
    params: Option<Box<RawValue>>,
}

fn present_id<'de, D: Deserializer<'de>>(id: D) -> Result<Option<Id<'static>>, D::Error> {
    let id = Id::deserialize(id);
    id.map(|id| Some(id.into_owned()))
        .map_err(|_| serde::de::Error::custom("expected a string or a whole number from 0 up"))
}

fn refusal(id: Id, code: ErrorCode, error: Error) -> MethodResponse {
    MethodResponse::error(id, error.with_code(code.code()))
}

fn over_limit(id: Id, problem: String) -> MethodResponse {
    let error = Error::new(ErrorKind::Limit, problem, "Send less at a time.");
    refusal(id, ErrorCode::InvalidRequest, error)
}

pub fn too_long() -> Box<RawValue> {
    over_limit(Id::Null, format!("the request is over {} MiB", limits::REQUEST_BYTES >> 20))
        .into_json()
}

impl Dispatcher {
    /// None where JSON-RPC wants no response, or a subscription has sent its own.
    pub async fn answer(&self, line: &[u8]) -> Option<Box<RawValue>> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let response = match serde_json::from_slice::<&RawValue>(line) {
            _ if line.is_empty() => None,
            Ok(json) if json.get().starts_with('[') => self.batch(json.get()).await,
            Ok(json) => self.call(json.get(), false).await,
            Err(cause) => {
                let error = Error::invalid(format!("not valid JSON: {cause}"), SHAPE);
                Some(refusal(Id::Null, ErrorCode::ParseError, error))
            }
        };
        response.map(MethodResponse::into_json)
    }

    async fn batch(&self, json: &str) -> Option<MethodResponse> {
        let calls: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
        if calls.is_empty() {
            let error = Error::invalid("the batch is empty", SHAPE);
            return Some(refusal(Id::Null, ErrorCode::InvalidRequest, error));
        }
        if calls.len() > limits::BATCH_CALLS {
            return Some(over_limit(
                Id::Null,
                format!("the batch has over {} calls", limits::BATCH_CALLS),
            ));
        }
        let responses = join_all(calls.iter().map(|call| self.call(call.get(), true))).await;
        let mut batch = BatchResponseBuilder::new_with_limit(RESPONSE_BYTES);
        for response in responses.into_iter().flatten() {
            if batch.append(response).is_err() {
                let problem = format!("the batch's response is over {} MiB", RESPONSE_BYTES >> 20);
                return Some(over_limit(Id::Null, problem));
            }
        }
        (!batch.is_empty()).then(|| MethodResponse::from_batch(batch.finish()))
    }

    async fn call(&self, json: &str, is_in_batch: bool) -> Option<MethodResponse> {
        let envelope: Envelope = match input::parse_object(json) {
            Ok(envelope) => envelope,
            Err(error) => {
                let (id, _) = jsonrpsee::prepare_error(json.as_bytes());
                let error =
                    if error.kind == ErrorKind::Limit { error } else { error.with_hint(SHAPE) };
                return Some(refusal(id, ErrorCode::InvalidRequest, error));
            }
        };
        let wants_response = envelope.id.is_some();
        let id = envelope.id.unwrap_or(Id::Null);
        let params = Params::new(envelope.params.as_deref().map(RawValue::get)).into_owned();
        let mut extensions = Extensions::new();
        extensions.insert(self.peer.clone());
        tracing::debug!(connection = self.connection.0, method = ?envelope.method);
        let response = match self.methods.method(&envelope.method) {
            Some(MethodCallback::Sync(method)) => method(id, params, RESPONSE_BYTES, extensions),
            Some(MethodCallback::Async(method)) => {
                method(id, params, self.connection, RESPONSE_BYTES, extensions).await
            }
            Some(MethodCallback::Unsubscription(method)) => {
                // jsonrpsee takes the subscription by position, and this API's way is by name.
                let named =
                    params.parse::<serde_json::Value>().ok().filter(|value| value.is_object());
                let positional = named.map(|named| format!("[{}]", named["subscription"]));
                let params = positional
                    .as_deref()
                    .map_or(params, |positional| Params::new(Some(positional)));
                let response = method(id, params, self.connection, RESPONSE_BYTES, extensions);
                if wants_response && !is_in_batch {
                    // It goes behind the notifications that are queued, so that none follows it.
                    let _ = self.sink.send(response.into_json()).await;
                    return None;
                }
                response
            }
            Some(MethodCallback::Subscription(_)) if is_in_batch || !wants_response => {
                let error = Error::invalid(
                    "a subscription cannot be part of a batch",
                    "Send it by itself.",
                );
                refusal(id, ErrorCode::InvalidRequest, error)
            }
            Some(MethodCallback::Subscription(method)) => match self.subscriptions.acquire() {
                Some(subscription_permit) => {
                    let id_provider = &RandomStringIdProvider::new(12);
                    let state = SubscriptionState {
                        conn_id: self.connection,
                        id_provider,
                        subscription_permit,
                    };
                    method(id, params, self.sink.clone(), state, extensions).await
                }
                None => over_limit(
                    id,
                    format!("this connection has {} subscriptions", self.subscriptions.max()),
                ),
            },
            None => self.no_such_method(id, &envelope.method),
        };
        let is_sent = response.is_subscription() || response.as_error_code() == Some(ABANDONED);
        (wants_response && !is_sent).then_some(response)
    }

    fn no_such_method(&self, id: Id, method: &str) -> MethodResponse {
        let method = cwctl_protocol::text::excerpt(method, 100);
        let hint = input::suggest(&method, self.methods.method_names()).unwrap_or_else(|| {
            let mut names: Vec<_> = self.methods.method_names().collect();
            names.sort_unstable();
            format!("The methods are: {}.", names.join(", "))
        });
        let error = Error::new(ErrorKind::NotFound, format!("there is no method `{method}`"), hint);
        refusal(id, ErrorCode::MethodNotFound, error)
    }
}
