//! JSON that is decoded only on demand, so a line of any size costs no memory beyond itself.

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use std::{borrow::Cow, fmt, ops::Range};

/// A field of any type. Extensions may put anything anywhere.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub fn json(self) -> Option<&'a str> {
        self.0.map(RawValue::get)
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.json()?).ok()
    }

    /// JavaScript strings may hold half a surrogate pair, which becomes U+FFFD.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let json = self.json()?;
        let inner = json.strip_prefix('"')?.strip_suffix('"')?;
        if !inner.contains('\\') {
            return Some(Cow::Borrowed(inner));
        }
        serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy).ok().map(Cow::Owned)
    }

    pub fn string(self) -> Option<String> {
        self.text().map(Cow::into_owned)
    }

    pub fn is(self, word: &str) -> bool {
        self.text().is_some_and(|text| text == word)
    }

    /// Whether these plain words stand anywhere in it. That is much faster to find out than where.
    pub fn mentions(self, words: &str) -> bool {
        self.json()
            .is_some_and(|json| memchr::memmem::find(json.as_bytes(), words.as_bytes()).is_some())
    }

    pub fn is_true(self) -> bool {
        self.json() == Some("true")
    }

    /// Empty unless it is a string.
    pub fn words(self) -> String {
        self.string().unwrap_or_default()
    }

    pub fn count(self) -> u64 {
        self.parse().unwrap_or_default()
    }

    pub fn time(self) -> Option<Timestamp> {
        self.text()?.parse().ok()
    }

    /// Empty unless it is one.
    pub fn object(self) -> Object<'a> {
        self.parse().unwrap_or_default()
    }

    pub fn get(self, name: &str) -> Self {
        self.object().get(name)
    }

    /// The objects of a list.
    pub fn objects(self) -> Vec<Object<'a>> {
        self.parse::<Vec<Self>>().unwrap_or_default().into_iter().map(Self::object).collect()
    }

    /// A string, or the texts of a list of blocks.
    pub fn prose(self) -> String {
        self.string().unwrap_or_else(|| {
            Vec::from_iter(self.objects().iter().filter_map(|object| object.get("text").text()))
                .join("\n")
        })
    }

    /// Where it stands in the `line` that it was read from.
    fn place_in(self, line: &str) -> Option<Range<usize>> {
        let json = self.json()?;
        let start = (json.as_ptr() as usize).checked_sub(line.as_ptr() as usize)?;
        Some(start..start + json.len())
    }

    /// Writes its `line` with `json` in its place, and all else byte for byte.
    pub fn replace_in(
        self,
        line: &str,
        json: &str,
        out: &mut dyn std::io::Write,
    ) -> std::io::Result<()> {
        match self.place_in(line) {
            Some(place) => writeln!(out, "{}{json}{}", &line[..place.start], &line[place.end..]),
            None => writeln!(out, "{line}"),
        }
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Its fields in their written order. A session has millions, so no name is copied or sorted.
#[derive(Clone, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Field<'a>)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        let mut fields = Vec::with_capacity(16);
        while let Some((Name(name), field)) = map.next_entry()? {
            fields.push((name, field));
        }
        Ok(Object(fields))
    }
}

impl<'a> Object<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    pub fn get(&self, name: &str) -> Field<'a> {
        self.0.iter().rfind(|(own, _)| own == name).map(|&(_, field)| field).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).json().is_some()
    }

    /// Its `type`.
    pub fn kind(&self) -> Cow<'a, str> {
        self.get("type").text().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Field<'a>)> {
        self.0.iter().map(|(name, field)| (&**name, *field))
    }
}

/// The lines of a program's output that are whole, and JSON.
pub fn whole_lines(output: &[u8]) -> impl Iterator<Item = serde_json::Value> {
    let lines = output.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.filter_map(|line| serde_json::from_slice(line).ok())
}

/// A line as text. Agents too read invalid UTF-8 as U+FFFD.
pub fn decode(line: &[u8]) -> Cow<'_, str> {
    str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed)
}
