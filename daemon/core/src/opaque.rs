//! Values that the core stores for an effect, and never looks into.

use cwctl_protocol::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::sync::Arc;

/// Such as where a repository is. Its type belongs to a crate that the core may not depend on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Opaque(Arc<Value>);

impl Opaque {
    pub fn of(value: &impl Serialize) -> Self {
        Self(Arc::new(serde_json::to_value(value).unwrap_or_default()))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&*self.0).map_err(|cause| {
            let problem = format!("a record in the journal is damaged: {cause}");
            Error::new(ErrorKind::Io, problem, "See `cwctl doctor`.")
        })
    }
}
