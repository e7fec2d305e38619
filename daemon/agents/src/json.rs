//! JSON that is decoded only on demand, so a line of any size costs no memory beyond itself.

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use std::{borrow::Cow, fmt, ops::Range};

/// A field of any type. Extensions may put anything anywhere.
#[derive(Clone, Copy, Default)]
pub struct Field<'a>(&'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(json).map(|raw| Self(raw.get()))
    }
}

impl<'a> Field<'a> {
    /// `json` is what [`Self::json`] gave earlier.
    pub fn of(json: &'a str) -> Self {
        Self(json)
    }

    /// None if it is absent or null.
    pub fn json(self) -> Option<&'a str> {
        Some(self.0).filter(|json| !matches!(*json, "" | "null"))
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
        place_of(self.json()?, line)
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

fn place_of(part: &str, line: &str) -> Option<Range<usize>> {
    let start = (part.as_ptr() as usize).checked_sub(line.as_ptr() as usize)?;
    Some(start..start + part.len())
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(decode(bytes).into_owned())
    }
}

/// Its fields in their written order. A session has millions, so no name is copied or sorted.
#[derive(Clone, Default)]
pub struct Object<'a> {
    fields: Vec<(Cow<'a, str>, Field<'a>)>,
    /// The place of a field that was read as an object in the same pass, and that object.
    opened: Option<(usize, Box<Self>)>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Fields { line: "", to_open: &[] }.deserialize(json)
    }
}

/// Reads an object of `line`. It also reads the field that `to_open` names first, that field's that
/// it names second, and so on.
struct Fields<'a> {
    line: &'a str,
    to_open: &'static [&'static str],
}

impl<'de> DeserializeSeed<'de> for Fields<'de> {
    type Value = Object<'de>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        let mut object = Object { fields: Vec::with_capacity(16), opened: None };
        while let Some(Name(name)) = map.next_key()? {
            let field = match (&name, self.to_open) {
                (Cow::Borrowed(name), [first, to_open @ ..]) if name == first => {
                    let inner = map.next_value_seed(Fields { to_open, ..self })?;
                    let text = inner.text_after(name, self.line).unwrap_or_default();
                    object.opened = Some((object.fields.len(), Box::new(inner)));
                    Field(text)
                }
                _ => map.next_value()?,
            };
            object.fields.push((name, field));
        }
        Ok(object)
    }
}

impl<'a> Object<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// The same, and [`Self::object`] then needs no further pass for the nested fields `to_open`.
    pub fn parse_opening(line: &'a str, to_open: &'static [&'static str]) -> Option<Self> {
        let mut json = serde_json::Deserializer::from_str(line);
        let object = Fields { line, to_open }.deserialize(&mut json).ok();
        // One of those fields may be of another type.
        object.filter(|_| json.end().is_ok()).or_else(|| Self::parse(line))
    }

    /// Its text in `line`, where it is the value of the field `name`.
    fn text_after(&self, name: &str, line: &'a str) -> Option<&'a str> {
        let next = |brace: char, after: &str| {
            let from = place_of(after, line)?.end;
            Some(from + line.get(from..)?.find(brace)?)
        };
        let last = self.fields.last().map_or(name, |(_, field)| field.0);
        line.get(next('{', name)?..=next('}', last)?)
    }

    fn place_of_field(&self, name: &str) -> Option<usize> {
        self.fields.iter().rposition(|(own, _)| own == name)
    }

    pub fn get(&self, name: &str) -> Field<'a> {
        self.place_of_field(name).map(|place| self.fields[place].1).unwrap_or_default()
    }

    /// Empty unless that field is an object.
    pub fn object(&self, name: &str) -> Cow<'_, Self> {
        match &self.opened {
            Some((place, inner)) if self.place_of_field(name) == Some(*place) => {
                Cow::Borrowed(inner)
            }
            _ => Cow::Owned(self.get(name).object()),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).json().is_some()
    }

    /// Its `type`.
    pub fn kind(&self) -> Cow<'a, str> {
        self.get("type").text().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Field<'a>)> {
        self.fields.iter().map(|(name, field)| (&**name, *field))
    }
}

/// The lines of a program's output that are whole, and JSON.
pub fn whole_lines(output: &[u8]) -> impl Iterator<Item = serde_json::Value> {
    let lines = output.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.filter_map(|line| serde_json::from_slice(line).ok())
}

/// A line as text. Agents too read invalid UTF-8 as U+FFFD.
pub fn decode(line: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(line).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reads_the_same_whichever_fields_are_opened() {
        let fields = |object: &Object| {
            Vec::from_iter(object.iter().map(|(name, field)| format!("{name}={:?}", field.json())))
        };
        let levels =
            |line: Object| [&line, &line.object("a"), &line.object("a").object("b")].map(&fields);
        for line in [
            r#"{"x":"{","a":{"b":{"c":"}"},"d":null},"y":"}"}"#,
            r#"{ "a" : { "d" : [ {} ] , "b" : { } } }"#,
            r#"{"a":{},"b":{"c":1}}"#,
            r#"{"a":{"b":"text"}}"#,
            r#"{"a":null}"#,
            r#"{"a":{"b":{"c":1}},"a":{"d":2}}"#,
            r#"{"a":{"b":{"c":1}},"\u0061":{"d":2}}"#,
            r#"{"a":{"\ud83d":1}}"#,
            r#"{"a":{"b":{"c":1}}} trailing"#,
            r#"{"a":{"b":{"c":"#,
        ] {
            let opened = Object::parse_opening(line, &["a", "b"]);
            assert_eq!(opened.map(levels), Object::parse(line).map(levels), "{line}");
        }
    }
}
