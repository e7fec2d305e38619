/// Makes a message from its default and the given fields, as a struct literal would if the
/// message were not `#[non_exhaustive]`.
///
/// ```
/// use cwctl_protocol::{build, run::Wait};
///
/// let wait = build!(Wait { runs: vec!["r1-abc".into()], all: true });
/// assert_eq!(wait.after, None);
/// ```
#[macro_export]
macro_rules! build {
    ($message:path { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let mut message = <$message>::default();
        $(message.$field = $crate::build!(@value $field $($value)?);)*
        message
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}

macro_rules! call {
    ($method:literal, $request:ty => $reply:ty, changes_state: $changes:literal) => {
        impl $crate::Call for $request {
            const METHOD: &'static str = $method;
            const CHANGES_STATE: bool = $changes;
            type Reply = $reply;
        }
    };
}

/// An enum of fixed words. A word from a newer daemon reads as `Unrecognized`.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
            /// A word that this version does not know.
            #[default]
            #[serde(other, rename = "unrecognized")]
            Unrecognized,
        }

        impl $name {
            /// All that this version knows.
            pub const WORDS: &[&str] = &[$($word,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Unrecognized => "unrecognized",
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

/// An enum of words that later releases add to. A word from a newer daemon is kept as `Other`, so it
/// is passed on unchanged. It also reads as the string that it is on the wire.
macro_rules! open_words {
    ($(#[$doc:meta])* $name:ident { $($(#[doc = $meaning:literal])+ $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $meaning])+ $variant,)*
            /// A word that this version does not know.
            Other(String),
        }

        impl $name {
            /// All that this version knows.
            pub const KNOWN: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other(word) => word,
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::Other(String::new())
            }
        }

        impl From<&str> for $name {
            fn from(word: &str) -> Self {
                let known = Self::KNOWN.iter().find(|known| known.as_str() == word);
                known.cloned().unwrap_or_else(|| Self::Other(word.to_owned()))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                self.as_str()
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, word: &&str) -> bool {
                self.as_str() == *word
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::open_words_schema(&[$(($word, concat!($($meaning),+)),)*])
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(|word| word.as_str().into())
            }
        }
    };
}
