//! Checkpoint folders: made once, then only verified.

pub mod checklist;
pub mod choice;
pub mod create;
pub mod proposal;
pub mod this_turn;
mod todo;
pub mod verify;

use cwctl_protocol::{CheckpointId, Error, ErrorKind, Result, Sha256, checkpoint::Checkpoint};
use cwctl_system::{digest, files, input, root::Root};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "checkpoint.json";
pub const HISTORY: &str = "checkpoint.jsonl";
pub const PLAN: &str = "plan.md";
pub const TODO: &str = "todo.md";

/// The folder that an id, a folder or a `checkpoint.json` names. It need not exist.
pub fn locate(root: &Root, reference: &str) -> Result<PathBuf> {
    let path = match CheckpointId::parse(reference) {
        Some(id) => {
            let place = root.checkpoint(&id);
            place.read_link().unwrap_or(place)
        }
        None if Path::new(reference).is_absolute() => reference.into(),
        None => {
            let problem =
                format!("`{reference}` is neither a checkpoint's id nor an absolute path");
            return Err(Error::invalid(problem, NAME_ONE));
        }
    };
    let folder = if path.ends_with(MANIFEST) { path.parent().unwrap_or(&path) } else { &path };
    input::settle("the checkpoint", folder)
}

const NAME_ONE: &str = "Name the id or the folder that `cwctl checkpoint` printed.";

/// Reads a folder's manifest, and checks that it is as it was written.
pub fn load(dir: &Path) -> Result<Checkpoint> {
    let path = dir.join(MANIFEST);
    if !path.exists() {
        let problem = format!("there is no checkpoint at {}", dir.display());
        let hint = format!("{NAME_ONE} If its folder was moved, name the new place.");
        return Err(Error::new(ErrorKind::NotFound, problem, hint));
    }
    let json = input::read_text("the checkpoint", &path)?;
    files::require_format_up_to(files::FORMAT_VERSION, json.as_bytes(), &path)?;
    let manifest = serde_json::from_str::<Value>(&json).ok().and_then(|fields| {
        let digest = seal(fields.clone());
        serde_json::from_value::<Checkpoint>(fields)
            .ok()
            .filter(|checkpoint| checkpoint.digest == Some(digest))
    });
    let mut checkpoint = manifest.ok_or_else(|| changed(&path))?;
    // The folder may have been moved as a whole.
    checkpoint.dir = dir.to_owned();
    Ok(checkpoint)
}

/// Writes the manifest of a checkpoint whose fields were changed, as for its copy on another machine.
pub fn reseal(checkpoint: &mut Checkpoint) -> Result<()> {
    checkpoint.digest = Some(seal(serde_json::json!(checkpoint)));
    files::replace_json(&checkpoint.dir.join(MANIFEST), checkpoint, files::Durability::Synced)
}

/// The digest of a manifest's other fields: compact JSON with sorted keys.
fn seal(mut fields: Value) -> Sha256 {
    if let Some(fields) = fields.as_object_mut() {
        fields.remove("digest");
    }
    fields.sort_all_objects();
    digest::of(fields.to_string())
}

fn changed(path: &Path) -> Error {
    Error::new(
        ErrorKind::CheckpointChanged,
        format!("{} is not as it was pinned", path.display()),
        "A checkpoint is never edited. Pin the turn again with `cwctl checkpoint`.",
    )
}
