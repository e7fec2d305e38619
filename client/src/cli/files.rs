//! The files and paths that a person names.

use cwctl_protocol::{CheckpointId, Environment, Error, Result, input};
use serde::de::DeserializeOwned;
use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

pub fn environment() -> Option<Environment> {
    Some(env::vars_os().collect())
}

/// The folder against which relative paths resolve.
pub struct Base(Option<PathBuf>);

impl Base {
    /// A deleted working directory matters only to a relative path, which the daemon then refuses.
    pub fn here() -> Self {
        Self(env::current_dir().ok())
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.0.clone()
    }

    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = input::expand_home(path.as_ref(), env::home_dir().as_deref());
        match &self.0 {
            // An empty path is a mistake, such as an unset variable, and does not mean "here".
            Some(base) if !path.as_os_str().is_empty() => base.join(path).components().collect(),
            _ => path,
        }
    }

    /// A flag's path, from the working directory, else the path that stands in the file.
    pub fn overlay_path(&self, field: &mut Option<PathBuf>, flag: Option<PathBuf>) {
        let from_file = field.take().map(|path| self.resolve(path));
        *field = flag.map(|path| Self::here().resolve(path)).or(from_file);
    }

    /// A run's folder as a whole path, and any other name as it is. A task may be called as one of
    /// the project's own files is.
    pub fn run(&self, reference: &str) -> String {
        let path = self.resolve(reference);
        let is_ours =
            ["status.json", "checkpoint.json", ".git"].iter().any(|it| path.join(it).exists());
        match reference.contains('/') || is_ours || reference == "checkpoint.json" {
            true => path.to_string_lossy().into(),
            false => reference.into(),
        }
    }

    /// A checkpoint's id, folder or manifest.
    pub fn checkpoint(&self, reference: &str) -> String {
        let path = self.resolve(reference);
        match CheckpointId::parse(reference).is_some() && !path.exists() {
            true => reference.into(),
            false => path.to_string_lossy().into(),
        }
    }

    /// A session's file, or else its id.
    pub fn session(&self, named: PathBuf) -> (Option<PathBuf>, Option<String>) {
        let path = self.resolve(&named);
        let id = named
            .to_str()
            .filter(|it| !it.is_empty() && !it.contains(['/', '.', '~']) && !path.exists());
        id.map_or((Some(path), None), |id| (None, Some(id.to_owned())))
    }
}

/// Whether only this process can read the path: `-`, `/dev/stdin` or `<(command)`.
pub fn is_stream(path: &Path) -> bool {
    path == "-" || ["/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|own| path.starts_with(own))
}

pub fn read_text(what: &str, path: &Path) -> Result<String> {
    let bytes = if path == "-" {
        input::read_bounded(io::stdin(), what, path)?
    } else {
        let path = Base::here().resolve(path);
        let file = fs::File::open(&path)
            .map_err(|cause| Error::io(&format!("read {what}"), &path, &cause))?;
        input::read_bounded(file, what, &path)?
    };
    input::decode(&bytes).map_err(|error| error.at(path.display()))
}

/// A config or request file, if one was named, and the folder that its paths are relative to.
pub fn read_request<T: DeserializeOwned + Default>(
    what: &str,
    path: Option<&Path>,
    likely_flags: &str,
) -> Result<(T, Base)> {
    let Some(path) = path else { return Ok((T::default(), Base::here())) };
    let explain =
        |error: Error| match path.extension().is_some_and(|it| it == "json") || is_stream(path) {
            true => error,
            false => error.with_hint(format!(
                "A word with no flag is taken for a JSON file. Did you mean {likely_flags}?"
            )),
        };
    let json = read_text(what, path).map_err(explain)?;
    let request = input::parse_object(&json).map_err(|error| {
        let error = error.at(path.display());
        if json.contains('{') { error } else { explain(error) }
    })?;
    if serde_json::from_str::<serde_json::Value>(&json).is_ok_and(|it| !it["env"].is_null()) {
        let hint = "cwctl sends its own environment: set the variables in your shell.";
        return Err(Error::invalid("`env` is for the API, not for files", hint).at(path.display()));
    }
    let base = match is_stream(path) {
        true => Base::here(),
        false => Base(Base::here().resolve(path).parent().map(Into::into)),
    };
    Ok((request, base))
}
