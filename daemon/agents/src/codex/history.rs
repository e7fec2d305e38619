//! A thread's lines. The file of a fork, or of a thread that was reverted, holds only what came
//! after: the rest is the start of another file.

use super::store;
use crate::{
    SessionHeader,
    json::Object,
    session::{Span, Torn, damaged, find_at_start, read_objects},
};
use cwctl_protocol::{Error, ErrorKind, Result, text::excerpt};
use cwctl_system::input;
use serde_json::Value;
use std::{
    borrow::Cow,
    io::{Read, Write},
    path::{Path, PathBuf},
};

const FORMAT: &str = "paginated";
const MOST_FILES: usize = 1000;

pub struct History {
    /// The first line of the thread's own file.
    pub meta: Value,
    /// Oldest first. Each but the last has the bytes and the lines that are taken from it.
    files: Vec<(PathBuf, Option<(u64, u64)>)>,
}

fn read_meta(path: &Path) -> Result<Value> {
    input::open("the session", path)?;
    let parse =
        |line: &Object| Value::from_iter(line.iter().map(|(name, it)| (name, it.parse::<Value>())));
    let meta = find_at_start(path, |line| Some(parse(line))).unwrap_or_default();
    if meta["type"] != "session_meta" || !meta["payload"]["id"].is_string() {
        return Err(damaged(1, "is not the header of a session").at(path.display()));
    }
    match meta["payload"]["history_mode"].as_str().unwrap_or("legacy") {
        FORMAT => Ok(meta),
        other => Err(Error::new(
            ErrorKind::SessionVersion,
            format!(
                "{}: the session has the format `{}`, and only `{FORMAT}` is supported",
                path.display(),
                excerpt(other, 20)
            ),
            "`codex migrate-rollouts --apply` converts an older session. A newer one needs a newer cwctl.",
        )),
    }
}

impl History {
    pub fn open(path: &Path) -> Result<Self> {
        let meta = read_meta(path)?;
        let (mut files, mut base) =
            (vec![(path.to_owned(), None)], meta["payload"]["history_base"].clone());
        while !base.is_null() {
            let (id, last) = (base["thread_id"].as_str(), &files[files.len() - 1].0);
            let extent =
                base["end_byte_offset"].as_u64().zip(base["end_ordinal_exclusive"].as_u64());
            let Some(id) = id.filter(|_| extent.is_some() && files.len() < MOST_FILES) else {
                return Err(
                    damaged(1, "has a `history_base` that leads nowhere").at(last.display())
                );
            };
            let earlier = store::beside(last, id).ok_or_else(|| {
                let problem = format!(
                    "{} goes on from the thread `{}`, whose file is gone",
                    last.display(),
                    excerpt(id, 40)
                );
                Error::new(
                    ErrorKind::NotFound,
                    problem,
                    "Put that file back in Codex's sessions folder, or beside this one.",
                )
            })?;
            base = read_meta(&earlier)?["payload"]["history_base"].take();
            files.push((earlier, extent));
        }
        files.reverse();
        Ok(Self { meta, files })
    }

    pub fn header(&self) -> SessionHeader {
        let text = |name: &str| self.meta["payload"][name].as_str();
        SessionHeader {
            login: None,
            id: text("id").unwrap_or_default().to_owned(),
            cwd: text("cwd").map(Into::into),
        }
    }

    /// Visits all lines but the headers. Returns what is torn in the thread's own file, and where
    /// its last line ends.
    pub fn read(
        &self,
        visit: impl FnMut(Span, &str, &Object) -> Result<()>,
    ) -> Result<(Torn, u64)> {
        self.read_from(&mut input::open("the session", self.own_file())?, visit)
    }

    fn own_file(&self) -> &Path {
        &self.files[self.files.len() - 1].0
    }

    /// The same, where `own` gives the content of the thread's own file.
    pub fn read_from(
        &self,
        own: &mut dyn Read,
        mut visit: impl FnMut(Span, &str, &Object) -> Result<()>,
    ) -> Result<(Torn, u64)> {
        let (mut torn, mut end) = (Torn::default(), 0);
        for (path, extent) in &self.files {
            let file: Box<dyn Read> = match extent {
                Some((bytes, _)) => Box::new(input::open("the session", path)?.take(*bytes)),
                None => Box::new(&mut *own),
            };
            let mut next_ordinal = 0;
            torn = read_objects(file, path, &["payload", "item"], |read, text, line| {
                let span = Span::of(read);
                (next_ordinal, end) = (line.get("ordinal").count().saturating_add(1), span.end());
                if line.kind() == "session_meta" { Ok(()) } else { visit(span, text, line) }
            })?;
            if extent.is_some_and(|(_, ordinal)| ordinal != next_ordinal || torn.tail.is_some()) {
                let problem = format!(
                    "{} no longer has the lines that a later thread goes on from",
                    path.display()
                );
                return Err(Error::invalid(
                    problem,
                    "It was cut or edited. Put it back as it was.",
                ));
            }
        }
        Ok((torn, end))
    }

    /// Begins a copy that needs no other file. Only its header and its lines' numbers differ.
    pub fn copy_to<'a>(&'a self, out: &'a mut dyn Write) -> Result<Copy<'a>> {
        let mut meta = self.meta.clone();
        meta["ordinal"] = 0.into();
        meta["payload"].as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, _| name != "history_base" && !name.starts_with("forked_from"))
        });
        let path = self.own_file();
        writeln!(out, "{meta}").map_err(|cause| Error::io("copy the session", path, &cause))?;
        Ok(Copy { path, out, lines: 0 })
    }

    /// Writes such a copy of all of it.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let mut copy = self.copy_to(out)?;
        self.read(|_, text, line| copy.add(text, line)).map(drop)
    }
}

pub struct Copy<'a> {
    path: &'a Path,
    out: &'a mut dyn Write,
    /// How many follow the header.
    pub lines: usize,
}

impl Copy<'_> {
    pub fn add(&mut self, text: &str, line: &Object) -> Result<()> {
        self.lines += 1;
        let written = line.get("ordinal").replace_in(text, &self.lines.to_string(), self.out);
        written.map_err(|cause| Error::io("copy the session", self.path, &cause))
    }
}

pub fn event<'l, 'a>(line: &'l Object<'a>) -> Option<Cow<'l, Object<'a>>> {
    (line.kind() == "event_msg").then(|| line.object("payload"))
}
