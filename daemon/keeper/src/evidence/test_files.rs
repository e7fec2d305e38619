//! What a run did to the project's tests. A test is known by its path.

use cwctl_git::{Git, trees};
use cwctl_protocol::{
    evidence::{Change, ChangedFile, Changes},
    status::{Warning, WarningKind},
};
use regex::Regex;
use std::{collections::HashSet, path::Path, sync::LazyLock};

pub fn is_test(path: &str) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(^|/)((?i:tests?|specs?|__tests__|e2e)/|(?i:tests?|specs?)[._-][^/]*$)|[._-](?i:tests?|specs?)\.[^/]*$|(Tests?|Spec)\.\w+$|\.(bats|feature)$";
        Regex::new(pattern).expect("the pattern is fixed")
    });
    TEST.is_match(path)
}

/// A test that was only moved to another folder is still a test.
pub(super) fn deleted(git: &Git, changes: &Changes) -> Vec<String> {
    // The pattern takes longer to compile than all else here.
    if changes.files.iter().all(|file| file.added_lines > Some(0)) {
        return Vec::new();
    }
    let tests = || changes.files.iter().filter(|file| is_test(&file.path));
    let name = |file: &ChangedFile| Path::new(&file.path).file_name().map(ToOwned::to_owned);
    let added: HashSet<_> = tests().filter(|file| file.change == Change::Added).map(name).collect();
    let is_gone = |file: &&ChangedFile| match file.change {
        Change::Deleted => !added.contains(&name(file)),
        Change::Modified if file.added_lines == Some(0) => {
            trees::file(git, &changes.tree, file.path.as_ref())
                .is_ok_and(|bytes| bytes.trim_ascii().is_empty())
        }
        _ => false,
    };
    tests().filter(is_gone).map(|file| file.path.clone()).collect()
}

/// Those of `failing` that it edited, though it was only to make them pass.
pub(super) fn edited(failing: &[String], changes: &Changes) -> Vec<String> {
    let is_edited =
        |file: &&ChangedFile| file.change == Change::Modified && failing.contains(&file.path);
    changes.files.iter().filter(is_edited).map(|file| file.path.clone()).collect()
}

/// For a run whose check has failed.
pub fn left_failing(changes: &Changes) -> Option<Warning> {
    let is_new_test = |file: &ChangedFile| is_test(&file.path) && file.added_lines > Some(0);
    (changes.file_count > 0 && changes.files.iter().all(is_new_test)).then(|| {
        Warning::new(WarningKind::TestLeftFailing, "it only wrote tests, and its check fails")
    })
}
