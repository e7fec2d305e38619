use super::*;

fn open(dir: &Path) -> (Journal, Vec<u64>) {
    Journal::open(dir).unwrap()
}

fn append(journal: &mut Journal, changes: &[u64]) {
    for change in changes {
        let event = build!(Event {
            seq: journal.next_seq(),
            kind: format!("set.{change}").as_str().into()
        });
        journal.append(&event, change).unwrap();
    }
}

fn kinds(dir: &Path, after: u64, last: u64) -> Vec<String> {
    read(dir, after, last).unwrap().into_iter().map(|event| event.kind.to_string()).collect()
}

fn zero_line(path: &Path, index: usize) {
    let text = fs::read_to_string(path).unwrap();
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    lines[index] = "\0".repeat(lines[index].len());
    fs::write(path, lines.concat()).unwrap();
}

#[test]
fn a_crash_at_any_byte_of_an_append_loses_only_that_append() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = open(dir.path());
    append(&mut journal, &[10]);
    let committed = journal.length as usize;
    append(&mut journal, &[20]);
    let path = segment_path(dir.path(), 1);
    let whole = fs::read(&path).unwrap();
    for length in committed..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let (mut journal, state) = open(dir.path());
        assert_eq!((state, journal.next_seq()), (vec![10], 2));
        append(&mut journal, &[3]);
        assert_eq!(open(dir.path()).1, [10, 3]);
    }
}

#[test]
fn a_zeroed_line_costs_one_event_and_readers_are_told() {
    let dir = tempfile::tempdir().unwrap();
    append(&mut open(dir.path()).0, &[10, 20, 30]);
    zero_line(&segment_path(dir.path(), 1), 2);
    let (journal, state) = open(dir.path());
    assert_eq!((state, journal.next_seq()), (vec![10, 30], 4));
    assert_eq!(kinds(dir.path(), 0, 3), ["set.10", "journal.damaged", "set.30"]);
}

#[test]
fn the_number_of_a_zeroed_last_line_is_not_given_again() {
    let dir = tempfile::tempdir().unwrap();
    append(&mut open(dir.path()).0, &[10, 20]);
    zero_line(&segment_path(dir.path(), 1), 2);
    append(&mut open(dir.path()).0, &[30]);
    assert_eq!(open(dir.path()).1, [10, 30]);
    assert_eq!(kinds(dir.path(), 0, 3), ["set.10", "journal.damaged", "set.30"]);
}

#[test]
fn a_zeroed_snapshot_is_rebuilt_from_the_segment_before() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = open(dir.path());
    append(&mut journal, &[10]);
    journal.rotate(&[10]).unwrap();
    append(&mut journal, &[20, 30]);
    zero_line(&segment_path(dir.path(), 2), 0);
    let (journal, state) = open(dir.path());
    assert_eq!((state, journal.next_seq()), (vec![10, 20, 30], 4));
}

#[test]
fn a_cursor_older_than_what_is_kept_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = open(dir.path());
    for change in 1..=SEGMENTS_KEPT as u64 + 1 {
        append(&mut journal, &[change]);
        journal.rotate(&[change]).unwrap();
    }
    assert_eq!(oldest_cursor(dir.path()).unwrap(), 2);
    assert_eq!(read(dir.path(), 1, 99).unwrap_err().kind, ErrorKind::CursorExpired);
    assert_eq!(kinds(dir.path(), 2, 99), ["set.3"]);
}

#[test]
fn a_later_format_is_refused_not_taken_for_damage() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(segment_path(dir.path(), 1), "{\"formatVersion\":99,\"novel\":1}\n").unwrap();
    let error = Journal::open::<Vec<u64>>(dir.path()).err().unwrap();
    assert_eq!(error.hint, "Upgrade cwctl.");
}
