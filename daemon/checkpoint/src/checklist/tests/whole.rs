//! Whatever a file holds, none of it is lost, and nothing is ticked that no worker was told.

use super::*;
use proptest::{prelude::*, test_runner::RngSeed};

/// `WORD` becomes a word that no other line has, and `N` a small number.
const LINES: [&str; 34] = [
    "- [ ] WORD",
    "- [x] WORD",
    "- [ ] TN WORD",
    "- [x] TN WORD",
    "- [ ] TNa WORD",
    "- [ ] TN [P] WORD",
    "- [ ] N. WORD",
    "- [x] N. WORD",
    "- [ ]* N.N WORD",
    "- [!] WORD",
    "- [ ] ~~WORD~~",
    "- [ ] **Step N: WORD**",
    "- [ ] Task N: WORD",
    "- [ ] WORD (depends on TN)",
    "1. [ ] WORD",
    "# WORD",
    "## Phase N: WORD",
    "### Task N: WORD",
    "### Step N: WORD",
    "## Definition of done WORD",
    "## Verification WORD",
    "WORD is prose.",
    "- WORD",
    "- files: src/WORD.rs",
    "- check: `true WORD`",
    "- Check: WORD is there",
    "**Depends on:** Task N being WORD",
    "> - [ ] WORD",
    "```",
    "```sh WORD",
    "<!-- WORD",
    "-->",
    "",
    "",
];

fn file() -> impl Strategy<Value = String> {
    let line = (0..LINES.len(), prop_oneof![4 => Just(0), 2 => Just(2), 1 => Just(4)], 1..40u32);
    proptest::collection::vec(line, 1..24).prop_map(|lines: Vec<(usize, usize, u32)>| {
        let written = lines.iter().enumerate().map(|(at, (kind, indent, number))| {
            let line = LINES[*kind].replace('N', &number.to_string()).replace("WORD", &word(at));
            format!("{}{line}\n", " ".repeat(*indent))
        });
        written.collect()
    })
}

fn word(line: usize) -> String {
    format!("w{line}w")
}

fn own_text(item: &Item) -> String {
    format!("{}\n{}", item.title, item.details)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_line_is_a_tasks_text_or_context_and_only_what_was_told_is_ticked(text in file(), landed: u32) {
        let Ok(read) = in_order(&text, Order::Written) else { return Ok(()) };
        // This is what a board gives its workers.
        let lines = Vec::from_iter(read.items.iter().map(|item| item.line));
        let list = Checklist::read_again(&text, &read.form, &lines).unwrap();
        let texts = |list: &Checklist| Vec::from_iter(list.items.iter().map(|item| (own_text(item), item.is_ticked)));
        prop_assert_eq!(texts(&list), texts(&read));

        let words = (0..text.lines().count()).map(word).filter(|word| text.contains(word));
        for word in words {
            let holders = list.items.iter().filter(|item| own_text(item).contains(&word)).count();
            prop_assert_eq!(holders + usize::from(list.context.contains(&word)), 1, "{}", word);
        }

        let is_landed = |&task: &usize| !list.items[task].is_ticked && landed >> (task % 32) & 1 == 1;
        let done = Vec::from_iter((0..list.items.len()).filter(is_landed));
        let told: String = done.iter().map(|&task| own_text(&list.items[task]) + &list.context).collect();
        let ticked = list.tick(&text, &done).unwrap();
        for (at, (before, after)) in text.lines().zip(ticked.lines()).enumerate() {
            prop_assert_eq!(boxes::untick(before), boxes::untick(after));
            prop_assert!(before == after || told.contains(&word(at)), "line {} is ticked", at + 1);
        }
        // No other task counts as done because of those ticks.
        let (now, places) = list.find_in(&text, &ticked).unwrap();
        for (task, item) in list.items.iter().enumerate().filter(|(task, _)| !done.contains(task)) {
            prop_assert_eq!(now.items[places[task].unwrap()].is_ticked, item.is_ticked, "{}", &item.title);
        }
    }
}
