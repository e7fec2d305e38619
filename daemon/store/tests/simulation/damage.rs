//! Damage to a journal that was whole.

use crate::{disk::Syncs, facts, world::World};
use cwctl_core::{Command, Records, inbox::InboxCommand};
use cwctl_protocol::{
    ErrorKind, build,
    event::{Event, EventKind},
};
use cwctl_store::{Disk, damage_notes, read_events};
use std::{ops::Range, path::PathBuf};

fn segments(world: &World) -> Vec<PathBuf> {
    let names = world
        .disk
        .list(&world.root.journal())
        .unwrap()
        .into_iter()
        .filter(|name| name.ends_with(".jsonl"));
    names.map(|name| world.root.journal().join(name)).collect()
}

fn lines_of(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut start = 0;
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    lines
        .map(|line| {
            start += line.len();
            start - line.len()..start
        })
        .collect()
}

fn announce(world: &mut World) {
    let event = build!(Event { kind: EventKind::ShareFeedback, subject: "room".to_owned() });
    world.execute(&Command::Inbox(InboxCommand::Announce(Box::new(event)))).unwrap();
}

#[test]
fn what_a_damaged_line_held_is_rebuilt_or_reported() {
    let (mut rebuilt, mut reported) = (0, 0);
    for seed in 0..200 {
        let mut world = World::new(seed, Syncs::ALL);
        (0..3).for_each(|_| world.live_and_crash());
        world.come_to_rest();
        announce(&mut world);
        let earlier_notes = damage_notes(&world.disk, &world.root);
        let path = segments(&world).pop().unwrap();
        let mut bytes = world.disk.read(&path).unwrap();
        let line = world.rng.choice(lines_of(&bytes)).unwrap();
        let inside = world.rng.usize(line.clone());
        match world.rng.u8(..5) {
            0 => bytes[line].fill(0),
            1 => bytes[inside] ^= 1 << world.rng.u8(..8),
            2 => drop(bytes.drain(line)),
            3 => drop(bytes.drain(inside..line.end)),
            _ => bytes.truncate(inside),
        }
        world.disk.contents().overwrite(&path, Some(&bytes));

        let (ledger, _) = world.open_ledger().unwrap();
        let (state, expected) = (ledger.state(), world.facts());
        assert!(state.seq >= world.state().seq, "seed {seed} would give an event's number again");
        if damage_notes(&world.disk, &world.root) != earlier_notes {
            reported += 1;
        } else {
            let difference =
                facts::difference(&expected, &facts::found(state, &world.archive, &expected));
            assert_eq!(difference, None, "seed {seed} lost this in silence");
            rebuilt += 1;
        }
        assert!(world.open_ledger().unwrap().1.is_none(), "seed {seed} reports its damage twice");
    }
    assert!(rebuilt > 10 && reported > 10, "{rebuilt} were rebuilt, and {reported} reported");
}

#[test]
fn a_note_names_the_damaged_event_and_readers_get_a_stand_in() {
    let mut world = World::new(0, Syncs::ALL);
    (0..3).for_each(|_| announce(&mut world));
    let path = segments(&world).pop().unwrap();
    let mut bytes = world.disk.read(&path).unwrap();
    let second_event = lines_of(&bytes)[2].clone();
    bytes[second_event].fill(0);
    world.disk.contents().overwrite(&path, Some(&bytes));

    let damage = world.open_ledger().unwrap().1.unwrap();
    assert!(damage.to_string().ends_with("event 2 (share.feedback of room)"), "{damage}");
    let kinds =
        read_events(&world.disk, &world.root, 0, 3).unwrap().into_iter().map(|event| event.kind);
    assert_eq!(Vec::from_iter(kinds), ["share.feedback", "journal.damaged", "share.feedback"]);
}

#[test]
fn a_cursor_older_than_what_is_kept_is_an_error() {
    let mut world = World::new(0, Syncs::ALL);
    announce(&mut world);
    world.open_ledger().unwrap().0.rotate(&Records { seen: 1, records: Vec::new() }).unwrap();
    world.disk.remove(&segments(&world)[0]).unwrap();
    assert_eq!(
        read_events(&world.disk, &world.root, 0, 1).unwrap_err().kind,
        ErrorKind::CursorExpired
    );
}

#[test]
fn a_later_format_is_refused_and_not_taken_for_damage() {
    let world = World::new(0, Syncs::ALL);
    let path = segments(&world).pop().unwrap();
    let bytes = [world.disk.read(&path).unwrap(), b"{\"formatVersion\":3,\"event\":{}}\n".to_vec()]
        .concat();
    world.disk.contents().overwrite(&path, Some(&bytes));
    let refusal = world.open_ledger().err().unwrap();
    assert!(refusal.message.contains("format"), "{refusal}");
    assert_eq!(world.disk.read(&path).unwrap(), bytes);
}
