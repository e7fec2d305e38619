use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

/// Every process of a run carries the run's id in this variable.
pub const RUN_ID_VARIABLE: &str = "CWCTL_RUN_ID";
/// Every process of a run carries the run's control root in this variable.
pub const RUN_ROOT_VARIABLE: &str = "CWCTL_RUN_ROOT";

/// A submitter's environment variables. They hold credentials, so `Debug` shows only their count.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Environment(BTreeMap<String, Value>);

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an array of bytes")]
enum Value {
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    fn as_os_str(&self) -> &OsStr {
        match self {
            Self::Text(text) => OsStr::new(text),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes),
        }
    }
}

impl Environment {
    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(Value::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        let variables = variables.into_iter().map(|(name, value)| {
            let value =
                value.into_string().map_or_else(|raw| Value::Bytes(raw.into_vec()), Value::Text);
            (name.to_string_lossy().into_owned(), value)
        });
        Self(variables.collect())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}
