//! The page, in headless Chromium.

use super::{secret, share};
use crate::support::{
    pi::{PiWorld, TOOLS},
    *,
};

/// Runs each line of its input with the page of a name, as a function that waits by itself.
const DRIVER: &str = r#"
const [playwright, executablePath] = process.argv.slice(1);
const args = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
const browser = await (await import(playwright)).chromium.launch({ executablePath, args });
const [pages, faults] = [{}, []];
for await (const line of (await import("node:readline")).createInterface({ input: process.stdin })) {
  const [name, code, it] = JSON.parse(line);
  if (!pages[name]) {
    const page = (pages[name] = await browser.newPage());
    page.setDefaultTimeout(100000);
    page.on("pageerror", (fault) => faults.push(fault.message));
    page.on("request", (request) => (request.url().split('#')[0].includes("?") || request.headers().referer) && faults.push(request.url()));
  }
  const page = pages[name];
  const failed = async (fault) => void faults.push(`${fault.message}\n${await page.innerText("body")}`);
  const value = await eval(`(async () => ${code})()`).catch(failed);
  console.log(JSON.stringify({ value, faults }));
}
await browser.close();
"#;

const HOSTILE: &str = "<img src=x onerror=alert(1)><b>bold</b>";

struct Browser(Running);

impl Browser {
    fn new(world: &World) -> Self {
        // Debian's `chromium` is a script, with needs of its own.
        let node = world.program(TOOLS.join("node/bin/node")).env("PATH", "/usr/bin:/bin").args([
            "--input-type=module",
            "-e",
            DRIVER,
        ]);
        Self(
            node.args([
                TOOLS.join("browser/node_modules/playwright-core/index.mjs"),
                on_path("chromium"),
            ])
            .converse(),
        )
    }

    #[track_caller]
    fn run(&mut self, page: &str, code: &str, it: &[&str]) -> Value {
        let mut said = self.0.ask(json!([page, code, it]), "faults");
        assert_eq!(said["faults"], json!([]), "{code} {it:?}");
        said["value"].take()
    }

    #[track_caller]
    fn open(&mut self, page: &str, link: &str) {
        self.run(page, "{ await page.goto(it[0]) }", &[link]);
    }

    #[track_caller]
    fn shows(&mut self, page: &str, place: &str, text: &str) {
        self.run(page, "page.locator(it[0], { hasText: it[1] }).first().waitFor()", &[place, text]);
    }

    #[track_caller]
    fn submit(&mut self, page: &str, label: &str, text: &str, button: &str) {
        let code = "{ await page.getByLabel(it[0]).fill(it[1]); await page.getByRole('button', { name: it[2], exact: true }).click() }";
        self.run(page, code, &[label, text, button]);
    }

    #[track_caller]
    fn offers(&mut self, page: &str) -> Value {
        self.run(
            page,
            "page.locator('form button:visible, a:visible, img, b').allInnerTexts()",
            &[],
        )
    }

    fn close(self) {
        self.0.finish().exits(0);
    }
}

#[test]
fn each_tier_follows_a_board_and_does_what_it_may_across_a_restart_until_it_is_revoked() {
    let world = PiWorld::new();
    let gate = world.gate();
    world.write("repo/todo.md", format!("- [ ] A1 {HOSTILE}\n  @@ bash echo '{HOSTILE}' | cat > made; cat made\n  @@ bash {gate}\n- [ ] A2 Two (after A1)\n"));
    world.parent("@@ say The plan.").text();
    let turn = world.say("inspect").json()["turns"][0].take();
    let checkpoint = world.say(&format!("checkpoint --todo todo.md --entry {}", turn.id())).json();
    let board = world
        .say(&format!("plan start {} --model mock/writer --steerable", checkpoint.id()))
        .json();
    let (links, mut browser, arrival) =
        (share(&world, board.id()), Browser::new(&world), gate.arrival());
    for (tier, link) in ["view", "full", "owner"].iter().zip(&links) {
        browser.open(tier, link);
        browser.shows(tier, "#transcript", &format!("| {HOSTILE}"));
    }
    for (place, text) in [
        ("#plan", "The plan."),
        ("#tasks", HOSTILE),
        ("#diff", &format!("+{HOSTILE}")),
        ("#facts", "500 tokens, $0.0080"),
    ] {
        browser.shows("view", place, text);
    }
    assert_eq!(
        [browser.offers("view"), browser.offers("full")],
        [json!([]), json!(["Send", "Give feedback"])]
    );
    browser.submit("full", "Feedback for the host", &format!("{HOSTILE}\u{202e}"), "Give feedback");
    browser.shows("view", "#feedback-list", &format!("{HOSTILE}\\u{{202e}}"));
    browser.submit("full", "Follow-up", "@@ say Heard from a guest.", "Send");
    browser.shows("full", "output", "The message is");

    world.kill_daemon();
    browser.shows("view", "#notice", "The daemon is away");
    arrival.release();
    world.rested();
    browser.shows("view", "#notice", "A1: it awaits review");
    browser.shows("view", "#transcript", "Heard from a guest.");
    assert_eq!(
        browser.run(
            "view",
            "(await page.innerText('#transcript')).split('[assignment]').length",
            &[]
        ),
        2
    );
    browser.shows("owner", "#verdict", "Accept");
    browser.shows("owner", "#diff", "+<img");
    assert_eq!(browser.offers("owner"), json!(["Accept", "Reject", "Give feedback"]));
    browser.submit("owner", "Note for the verdict", "Fine.", "Accept");
    browser.shows("view", "#tasks li", "integrated");
    assert_eq!(world.task("A1")["verdict"]["note"], "Fine.");

    let look = "{ await page.setViewportSize({ width: 320, height: 640 }); await page.emulateMedia({ colorScheme: it[0] }); \
        return page.evaluate(() => [document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]) }";
    let looks = ["light", "dark"].map(|scheme| browser.run("owner", look, &[scheme]));
    assert_eq!(looks, [json!([320, "rgb(245, 246, 248)"]), json!([320, "rgb(20, 22, 26)"])]);

    world.say(&format!("share revoke {} --tier full", board.id())).json();
    browser.shows("full", "#notice", "has been revoked");
    browser.open("late", &links[1]);
    browser.shows("late", "#notice", "has been revoked");
    assert_lacks(browser.run("full", "page.content()", &[]), "The plan.");
    browser.run("view", "page.getByRole('button', { name: 'A2 Two' }).click()", &[]);
    browser.shows("view", "#transcript", "Done.");
    browser.close();
}

#[test]
fn on_a_handoff_connected_guests_go_on_to_the_fork_at_their_own_tier_and_old_links_do_not() {
    let world = PiWorld::new();
    let checkpoint = world.plan();
    let ([view, full, owner], mut browser) = (share(&world, &checkpoint), Browser::new(&world));
    // The host's environment outlives a daemon.
    world.kill_daemon();
    world.say("list").text();
    for (tier, link) in [("view", &view), ("owner", &owner)] {
        browser.open(tier, link);
        browser.shows(tier, "#plan", "The plan.");
    }
    browser.run("owner", "page.getByLabel('Feedback for the host').fill('A draft.')", &[]);
    browser.submit("owner", "New branch", "two words", "Accept into a worktree");
    browser.shows("owner", "output", "cannot be a branch's name");
    browser.submit("owner", "New branch", "feature/parser", "Accept into a worktree");

    for (tier, old) in [("view", &view), ("owner", &owner)] {
        browser.shows(
            tier,
            "#reason",
            "being carried out in a fork of its conversation, on the branch feature/parser",
        );
        browser.run(tier, "page.getByRole('link', { name: 'Open' }).click()", &[]);
        browser.shows(tier, "#facts", &format!("{tier} link"));
        browser.shows(tier, "#transcript", "Done.");
        assert_lacks(browser.run(tier, "page.url()", &[]), secret(old));
    }
    assert_eq!(
        browser.run("owner", "page.getByLabel('Feedback for the host').inputValue()", &[]),
        "A draft."
    );
    for (page, old) in [("absent", &full), ("again", &owner)] {
        browser.open(page, old);
        browser.shows(page, "#reason", "The plan was accepted");
        assert_eq!(browser.offers(page), json!([]));
    }
    let (handoff, rooms) = (world.say("goal wait").json(), world.say("share list").json());
    assert_eq!(
        (rooms.each("rooms", "subject"), handoff.str("/branch")),
        (vec![handoff["id"].clone()], "feature/parser")
    );
    assert_eq!(rooms["rooms"][0].each("links", "tier"), ["view", "owner"]);
    let kinds = world.event_types("share.");
    assert_eq!(kinds, ["share.opened", "share.opened", "share.closed"]);
    browser.close();
}

#[test]
fn a_seventh_tab_acts_and_sees_every_file_of_a_cut_diff_and_a_check_that_is_out_of_date() {
    let world = World::new();
    let run = world
        .isolated("yes | head -20000 > long; touch unseen; finish")
        .flag("--check", "true")
        .json();
    world.within(world.ended(&run).path("/cwd"), "touch later");
    let ([_, link, _], mut browser) = (share(&world, run.id()), Browser::new(&world));
    let open_tabs = "{ const tabs = await browser.newContext(); for (let n = 0; n < 7; n++) { \
        pages.last = await tabs.newPage(); await pages.last.goto(it[0]); await pages.last.locator('#run').waitFor() } }";
    browser.run("first", open_tabs, &[&link]);
    browser.submit("last", "Feedback for the host", "From the seventh.", "Give feedback");
    browser.shows("last", "output", "The host has your feedback");
    browser.shows("last", "#diff", "added unseen");
    browser.shows("last", "#run-facts", "Check passed before later edits");
    browser.close();
}

#[test]
fn every_guest_reads_a_workers_question_and_the_owner_answers_it() {
    let world = World::new();
    let blocked = world.run(r"finish 'Result: blocked\nWhich <b>port</b>?'");
    let [_, full, owner] = share(&world, blocked.id());
    let mut browser = Browser::new(&world);
    for (page, link) in [("full", &full), ("owner", &owner)] {
        browser.open(page, link);
        browser.shows(page, "#question", "Which <b>port</b>?");
    }
    assert_lacks(browser.offers("full"), "Answer");
    browser.submit("owner", "Answer for the worker", "8080", "Answer");
    browser.shows("owner", "#run-title", "Run r2-");
    browser.close();
    assert_has(world.prompt_of(&world.say("wait r2").json()["runs"][0]), "> Answer: 8080");
}
