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
