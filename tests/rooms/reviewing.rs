//! Reviewing on the page, in headless Chromium.

use super::share;
use crate::support::{browser::Browser, *};

const CART: &str = r#"// A shopping cart, with prices in cents.
import { rateFor } from "./tax.js";

export class Cart {
  constructor(region) {
    this.region = region;
    this.items = [];
  }

  add(name, cents, quantity = 1) {
    this.items.push({ name, cents, quantity });
  }

  total() {
    const net = this.items.reduce((sum, item) => sum + item.cents, 0);
    return Math.round(net * (1 + rateFor(this.region)));
  }
}
"#;

const SHOP: &str = "\
# Discount codes at checkout

Codes are **optional**, and apply before tax.

- [ ] T01 Store the codes
- [ ] T02 [P] Apply a code to the total
- [ ] T03 [P] Read codes from the checkout form
- [ ] T04 Show the discount on the receipt
- [ ] T05 Document discount codes
";

fn own_link(world: &World, subject: &str) -> String {
    world.cwctl(["open", subject]).json().str("/url").to_owned()
}

fn line(file: &str, number: usize) -> String {
    format!("[data-path='{file}'] [aria-label='Comment on line {number}']")
}

#[test]
fn comments_on_lines_reach_the_worker_and_its_retry_shows_only_what_changed() {
    let world = World::new();
    world.commit(&[("src/cart.js", CART), ("package-lock.json", "{}\n")]);
    let second = r#"if [[ $prompt == *Never-belo[w]* ]]; then sed -i 's/net - off/Math.max(0, net - off)/' src/cart.js; else
        sed -i 's/total() {/total(code) {/; s/sum + item.cents/sum + item.cents * item.quantity/' src/cart.js;
        sed -i 's/    return Math.round(net \*/    const off = discountFor(code, net);\n    return Math.round((net - off) */' src/cart.js;
        sed -i '2a import { discountFor } from "./discount.js";' src/cart.js; mkdir -p test;
        printf 'import { codes } from "./codes.js";\n\nexport const discountFor = (code, net) => net * (codes[code] ?? 0);\n' > src/discount.js;
        printf 'import test from "node:test";\n' > test/cart.test.js; fi; finish"#;
    let script = world.write("script", second);
    let with_script = |line: &str| match line.get(..9) {
        Some("- [ ] T02") => format!("{line}\n  . {}\n", script.display()),
        Some(task) if task.starts_with("- [") => {
            format!("{line}\n  touch {}; finish\n", &task[6..])
        }
        _ => format!("{line}\n"),
    };
    let review = r"test -f src/discount.js && finish '- [minor] src/cart.js:16: No test covers a quantity above one.\n\nVerdict: accept' || finish 'Verdict: accept'";
    let board = world.board(
        &String::from_iter(SHOP.lines().map(with_script)),
        "--check true --review mock/judge --wait",
    );
    board.env("FAKE_REVIEW", review).json_exiting(3);
    world.say("accept T01").env("FAKE_REVIEW", review).json();
    world.rested();
    let mut browser = Browser::new(&world);
    browser.resize("own", "1280", "1130", "light");
    browser.open("own", world.say("open T02").env("FAKE_REVIEW", review).json().str("/url"));
    browser.shows("own", "h1", "Discount codes at checkout");
    browser.shows("own", ".line:has([aria-label='Comment on line 16']) .finding", "No test covers");
    browser.shows("own", ".added .word", "quantity");
    browser.shows("own", ".hljs-keyword", "const");
    browser.shows("own", "#tree", "discount.js");
    assert_eq!(browser.run("own", "page.locator('#tasks path').count()", &[]), 5);

    // With the keyboard alone, from the file's one stop.
    let keys = "{ await page.locator('[data-path=\"src/cart.js\"] .number[tabindex=\"0\"]').focus(); \
        while (await page.locator(':focus').innerText() != 18) await page.keyboard.press('ArrowDown'); \
        await page.keyboard.press('Enter'); await page.locator('textarea:focus').waitFor(); await page.keyboard.type(it[0]) }";
    browser.run(
        "own",
        keys,
        &["Never-below zero, please: a code may be worth more than the cart."],
    );
    browser.run("own", "page.evaluate(() => scrollTo(0, 0))", &[]);
    browser.screenshot("own", "laptop");
    browser.run("own", "page.click(it[0])", &[&line("src/discount.js", 3)]);
    browser.run("own", "page.getByLabel('Comment on src/discount.js').fill('Round it.')", &[]);
    browser.run("own", "page.getByLabel('Side by side').check()", &[]);
    browser.run("own", "{ await page.reload() }", &[]);
    browser.shows("own", ".split:has(code.deleted) code.added", "total(code)");
    browser.shows("own", "#verdict", "2 comments");
    browser.resize("own", "1280", "900", "dark");
    browser.screenshot("own", "split");
    browser.resize("own", "390", "844", "dark");
    browser.run("own", "{ await page.reload() }", &[]);
    browser.shows("own", ".line:not(.split) code.added", "total(code)");
    browser.screenshot("own", "phone");
    assert_eq!(
        browser.run("own", "page.evaluate(() => document.documentElement.scrollWidth)", &[]),
        390
    );

    browser.submit("own", "Note for the review", "Nearly.", "Reject and retry");
    browser.shows("own", "output", "goes on from it");
    world.rested();
    let prompt = world.prompt_of(&world.task("T02"));
    for part in [
        "Nearly.",
        "src/cart.js:18\n> > return Math.round((net - off)",
        "src/discount.js:3\n",
        "Round it.",
    ] {
        assert_has(&prompt, part);
    }
    let inbox = world.say("inbox").text();
    ["rejected run", "retried run"].iter().for_each(|deed| assert_has(&inbox, deed));
    browser.shows("own", "#verdict", "A new attempt has changed the files");
    browser.click("own", "Show the difference");
    browser.shows("own", "#totals", "1 file +1 −1");
    browser.run("own", "page.getByLabel('Only what changed').uncheck()", &[]);
    browser.shows("own", "#totals", "3 files");
    browser.shows("own", ".line:has-text('codes[code]') .finding", "Round it.");
    browser.shows("own", "[data-path='src/cart.js'] .finding", "Never-below");
    browser.click("own", "Accept");
    browser.shows("own", "#panel h2", "integrated");
    browser.task("own", "T05");
    browser.shows("own", "#task-text", "Document discount codes");
    browser.tab("own", "Plan");
    browser.shows("own", "#plan", "The plan");
    browser.close();
}

#[test]
fn an_acceptance_is_for_what_was_on_the_screen() {
    let world = World::new();
    let run = world.work("echo 1 > read");
    let ([.., link], mut browser) = (share(&world, run.id()), Browser::new(&world));
    for page in ["a", "b"] {
        browser.open(page, &link);
        browser.shows(page, "code.added", "1");
    }
    world.within(run.path("/cwd"), "echo 2 > unread");
    browser.submit("b", "Note for the review", "No.", "Reject");
    browser.shows("a", "#verdict", "The files have changed");
    browser.shows("a", "#verdict", "Someone has rejected this run meanwhile");
    let is_locked = "page.getByRole('button', { name: 'Accept' }).isDisabled()";
    browser.click("a", "I have read that");
    browser.run("a", "{ await page.reload() }", &[]);
    browser.shows("a", "#verdict", "The files have changed");
    browser.shows("a", "#totals", "1 file");
    assert_eq!(browser.run("a", is_locked, &[]), true);
    assert_lacks(browser.text("a", "#diff"), "unread");
    browser.click("a", "Show the difference");
    browser.shows("a", "#tree", "unread");

    // Nothing tells the page of this one.
    world.within(run.path("/cwd"), "echo 3 > last");
    browser.click("a", "Accept");
    browser.shows("a", "output", "Nothing was done");
    assert_eq!(world.status(&run).ending(), "rejected");
    browser.click("a", "Show all as it is now");
    browser.shows("a", "#totals", "3 files");
    browser.click("a", "Accept");
    browser.shows("a", "output", "is accepted");
    browser.close();
}

#[test]
fn a_failed_run_that_was_mended_in_place_is_accepted_as_mended() {
    let world = World::new();
    let run =
        world.ended(&world.start("echo bad > a; finish").flag("--check", "grep -q good a").json());
    let mut browser = Browser::new(&world);
    world.write("repo/a", "good\n");
    browser.open("own", &own_link(&world, run.id()));
    browser.tab("own", "Changes");
    browser.shows("own", "code.added", "good");
    browser.click("own", "Accept…");
    browser.click("own", "Accept although the check failed");
    browser.shows("own", "output", "is accepted");
    browser.close();
}

#[test]
fn every_file_of_a_large_change_is_in_reach_and_the_address_keeps_the_place() {
    let world = World::new();
    let numbers = String::from_iter((1..=100).map(|line| format!("line {line}\r\n")));
    world.commit(&[("z/crlf.txt", &numbers)]);
    let run = world.work(
        "/usr/bin/seq 12000 > Cargo.lock; mkdir many; for n in $(/usr/bin/seq 100 399); do /usr/bin/seq 30 > many/$n; done; \
        sed -i 's/line 50/LINE 50/' z/crlf.txt; printf '%05000dEND\\n' 0 > z/long; printf '\\0' > z/zero; \
        echo '// Code generated by x. DO NOT EDIT.' > api.go",
    );
    let mut browser = Browser::new(&world);
    browser.open("own", &own_link(&world, run.id()));
    browser.shows("own", "[data-path='Cargo.lock'] .folded", "This is a lock file");
    browser.shows("own", "[data-path='api.go'] .folded", "looks generated");
    browser.shows("own", "[data-path='many/100'] code", "30");
    assert_eq!(browser.run("own", "page.locator('[data-path=\"many/300\"] code').count()", &[]), 0);

    browser.run("own", "page.click('#tree [data-path=\"z/crlf.txt\"]')", &[]);
    browser.sees("own", "[data-path='z/crlf.txt'] code.added");
    assert_lacks(browser.text("own", ".file[data-path='z/crlf.txt']"), "\\u{d}");
    browser.click("own", "↑ 20 more");
    browser.shows("own", "[data-path='z/crlf.txt'] code", "line 27");
    browser.click("own", "Show 4,003 more characters");
    browser.shows("own", "[data-path='z/long'] code", "0END");
    browser.shows("own", "[data-path='z/zero'] .folded", "binary");

    browser.run("own", "page.click('#tree [data-path=\"many/200\"]')", &[]);
    browser.run("own", "{ await page.keyboard.press('v'); await page.keyboard.press('j') }", &[]);
    browser.shows("own", "#totals", "1 viewed");
    world.kill_daemon();
    world.say("list").text();
    browser.run("own", "{ await page.reload() }", &[]);
    browser.sees("own", "[data-path='many/201'] code");
    assert_has(browser.run("own", "page.url()", &[]), "file=many/201");
    browser.shows("own", "#tree .viewed", "200");

    browser.run("own", "page.click('#tree [data-path=\"Cargo.lock\"]')", &[]);
    browser.click("own", "Show it");
    browser.sees("own", "[data-path='Cargo.lock'] code");
    browser.run("own", "page.evaluate(() => scrollBy(0, 11990 * 20))", &[]);
    browser.shows("own", "[data-path='Cargo.lock'] code", "12000");
    browser.sees("own", ".file[data-path='Cargo.lock'] h3");
    browser.close();
}

#[test]
fn a_failed_check_opens_at_its_first_failure_on_the_page_and_is_quoted_from_there_in_a_terminal() {
    let world = World::new();
    let check = r#"/usr/bin/seq -f 'ok %g - before' 500; printf '\033[31mnot ok 501 - THE-FAILURE\033[0m\n  at %s/a.js:3\n' "$PWD"; /usr/bin/seq -f 'ok %g - after' 502 2000; false"#;
    let run = world.ended(&world.isolated("touch a; finish").flag("--check", check).json());
    assert_has(world.on("status", &run).text(), "│ not ok 501 - THE-FAILURE\n");
    assert_has(
        world.prompt_of(&world.ended(&world.on("retry", &run).json())),
        "> not ok 501 - THE-FAILURE\n>   at ",
    );
    let ([link, ..], mut browser) = (share(&world, run.id()), Browser::new(&world));
    browser.open("view", &link);
    browser.sees("view", "#first-failure .ansi-red");
    browser.screenshot("view", "check");
    browser.shows("view", "#check code", "at ./a.js:3");
    browser.run(
        "view",
        "page.locator('#check .lines').evaluate((box) => box.scrollTo(0, 1e6))",
        &[],
    );
    browser.shows("view", "#check code", "ok 2000 - after");
    assert_lacks(browser.text("view", "body"), "cwctl ");
    browser.close();
}

#[test]
fn an_owner_chooses_among_competing_attempts_and_finishes_the_board() {
    let world = World::new();
    let todo = "- [ ] A1 One\n  echo $model > a; finish\n";
    let plan =
        world.board(todo, "--attempts mock/first,mock/second --check true --wait").json_exiting(3);
    let ([.., link], mut browser) = (share(&world, plan.id()), Browser::new(&world));
    browser.open("owner", &link);
    for model in ["first", "second"] {
        browser.run(
            "owner",
            "page.locator('#rivals button', { hasText: it[0] }).click()",
            &[model],
        );
        browser.shows("owner", "code.added", model);
    }
    browser.screenshot("owner", "rivals");
    browser.click("owner", "Accept");
    browser.shows("owner", "#heading", "ready");
    browser.click("owner", "Whole board");
    browser.shows("owner", "#panel:has-text('The whole board') code.added", "second");
    browser.click("owner", "Finish into main");
    browser.shows("owner", "output", "work is on main");
    assert_eq!(read(world.path("repo/a")), "second\n");
    assert_has(world.say("inbox").text(), "finished the board, into main");
    browser.close();
}

#[test]
fn a_busy_board_swallows_no_click_no_focus_and_no_text() {
    let world = World::new();
    let busy = "until test -f stop; do reply Busy-$((n+=1)); touch file-$((n%9)); sleep 0.05; done; finish";
    let todo =
        format!("- [ ] A1 [P] Busy\n  {busy}\n- [ ] A2 [P] Done\n  /usr/bin/seq 9 > a; finish\n");
    let plan = world.board(&todo, "").json();
    let ([.., link], mut browser) = (share(&world, plan.id()), Browser::new(&world));
    browser.open("owner", &link);
    let clicks = "{ for (let n = 0; n < 20; n++) { const id = `A${1 + n % 2}`; \
        await page.locator('#tasks button', { hasText: id }).click({ delay: 160 }); \
        await page.locator('#panel h2', { hasText: id }).waitFor(); await page.locator('.task:focus', { hasText: id }).waitFor() } }";
    browser.run("owner", clicks, &[]);
    browser.tab("owner", "Changes");
    browser.run("owner", "page.click(it[0])", &[&line("a", 4)]);
    let words = "Typed slowly, while the board goes on.";
    let typing = "{ await page.locator('textarea:focus').waitFor(); await page.keyboard.type(it[0], { delay: 30 }); \
        return page.locator('textarea:focus').inputValue() }";
    assert_eq!(browser.run("owner", typing, &[words]), words);
    browser.close();
    world.say("plan stop").json();
}

#[test]
fn a_comment_follows_its_line_or_says_that_the_line_is_gone() {
    let world = World::new();
    let run = world.work(r"printf 'kept\ngone\n' > a");
    let mut browser = Browser::new(&world);
    browser.open("own", &own_link(&world, run.id()));
    for (number, text) in [(1, "FIRST"), (2, "SECOND")] {
        browser.run("own", "page.click(it[0])", &[&line("a", number)]);
        browser.run("own", "page.locator('textarea:focus').fill(it[0])", &[text]);
    }
    world.within(run.path("/cwd"), r"printf 'new\nlines\nkept\n' > a");
    browser.click("own", "Accept");
    browser.click("own", "Show all as it is now");
    browser.shows("own", ".comment", "It was: gone");
    browser.click("own", "Reject");
    browser.shows("own", "output", "is rejected");
    browser.close();
    assert_eq!(
        world.status(&run)["verdict"]["note"],
        "a:2 (as it was before)\n> gone\nSECOND\n\na:3\n> kept\nFIRST"
    );
}

#[test]
fn work_that_fails_once_merged_is_retried_on_the_branch_with_that_failure() {
    let world = World::new();
    let todo = r"- [ ] A1 [P] One
  touch one; finish
- [ ] A2 [P] Two
  if [[ $prompt == *CLAS[H]ES* ]]; then mv two three; else touch two; fi; finish 'AT&T &copy; **done**\nResult: ready'
";
    let board = world.board(todo, "--wait");
    board
        .flag("--check", "if test -f one -a -f two; then echo CLASH''ES; false; fi")
        .json_exiting(3);
    world.say("accept A1").json();
    let mut browser = Browser::new(&world);
    browser.open("own", &own_link(&world, "A2"));
    browser.tab("own", "Report");
    browser.shows("own", "#report p:has(strong)", "AT&T © done");
    browser.tab("own", "Changes");
    browser.click("own", "Accept");
    browser.shows("own", "output", "accepted, but has not landed");
    assert_lacks(browser.text("own", "#verdict"), "Someone");
    browser.submit("own", "Note for the review", "Make it fit.", "Reject and retry");
    browser.shows("own", "output", "goes on from it");
    browser.close();
    world.rested();
    world.say("accept A2").json();
    assert_eq!(world.say("plan diff").json().each("files", "path"), ["one", "three"]);
}
