use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Such as `r12-kfx`. The number orders the runs of a control root; the letters keep a
    /// mistyped number, or an id from another root, from naming the wrong run.
    RunId
}

text_id! {
    /// Such as `c-hqzmtw`.
    CheckpointId
}

text_id! {
    /// A SHA-256 digest in lower-case hexadecimal.
    Sha256
}

text_id! {
    /// A Git commit, tree or blob, in full.
    ObjectId
}

impl ObjectId {
    pub fn parse(text: &str) -> Option<Self> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && matches!(text.len(), 40 | 64)).then(|| Self(text.to_owned()))
    }

    /// For people.
    pub fn short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

impl AsRef<std::ffi::OsStr> for ObjectId {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.0.as_ref()
    }
}

fn is_letters(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

impl RunId {
    pub fn new(number: u64, letters: &str) -> Self {
        Self(format!("r{number}-{letters}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (number, letters) = text.strip_prefix('r')?.split_once('-')?;
        let id = Self::new(number.parse().ok()?, letters);
        (is_letters(letters) && id.0 == text).then_some(id)
    }

    pub fn number(&self) -> u64 {
        let digits = self.0.trim_start_matches('r').split('-').next();
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }
}

impl CheckpointId {
    pub fn new(letters: &str) -> Self {
        Self(format!("c-{letters}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("c-").filter(|letters| is_letters(letters)).map(Self::new)
    }
}

impl Sha256 {
    pub fn from_bytes(digest: [u8; 32]) -> Self {
        Self(digest.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_ids_parse() {
        assert_eq!(RunId::parse("r12-kfx").unwrap().number(), 12);
        for text in ["12", "r12", "r12-", "r012-kfx", "r+1-kfx", "r1-../x", "/r1-kfx"] {
            assert_eq!(RunId::parse(text), None, "{text}");
        }
        assert_eq!(CheckpointId::parse("c-abc"), Some(CheckpointId::new("abc")));
        assert_eq!(CheckpointId::parse("c-../abc"), None);
    }
}
