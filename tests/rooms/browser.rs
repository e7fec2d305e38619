//! The page in headless Chromium: who may do what, and how it goes on.

use super::{address, secret, share};
use crate::support::{browser::Browser, pi::PiWorld, *};
use std::io::{BufRead, Write};

const HOSTILE: &str = "<img src=x onerror=alert(1)><b>bold</b>";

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
    browser.shows("view", "#tasks", HOSTILE);
    browser.shows("view", "#facts", "500 tokens, $0.0080");
    assert_eq!([browser.offers("view"), browser.offers("full")], [json!([]), json!(["Send"])]);
    browser.submit("full", "Follow-up", "@@ say Heard from a guest.", "Send");
    browser.shows("full", "output", "The message is");
    browser.tab("full", "Feedback");
    browser.submit("full", "Feedback for the host", &format!("{HOSTILE}\u{202e}"), "Give feedback");
    for (tab, place, text) in [
        ("Plan", "#plan", "The plan."),
        ("Task", "#task-text", HOSTILE),
        ("Changes", "code.added", HOSTILE),
        ("Feedback", "#feedback-list", &format!("{HOSTILE}\\u{{202e}}")),
        ("Transcript", "#transcript", "[assignment]"),
    ] {
        browser.tab("view", tab);
        browser.shows("view", place, text);
        assert_eq!(browser.offers("view"), json!([]));
        assert_lacks(browser.text("view", "body"), world.root.to_str().unwrap());
    }

    world.kill_daemon();
    browser.shows("view", "#notice", "The daemon is away");
    arrival.release();
    world.rested();
    browser.shows("view", ".need", "It awaits review");
    browser.shows("view", "#transcript", "Heard from a guest.");
    assert_eq!(
        browser.run(
            "view",
            "(await page.innerText('#transcript')).split('[assignment]').length",
            &[]
        ),
        2
    );
    browser.tab("owner", "Changes");
    browser.shows("owner", "code.added", "<img");
    assert_eq!(browser.offers("owner"), json!(["Reject and retry", "Reject", "Accept"]));
    browser.submit("owner", "Note for the review", "Fine.", "Accept");
    browser.shows("view", "#tasks li", "integrated");
    browser.shows("owner", "output", "is accepted");
    assert_eq!(world.task("A1")["verdict"]["note"], "Fine.");
    let inbox = world.say("inbox").text();
    ["sent a follow-up to run", "says: <img", "accepted run"]
        .iter()
        .for_each(|deed| assert_has(&inbox, deed));

    let look = "{ await page.setViewportSize({ width: 320, height: 640 }); await page.emulateMedia({ colorScheme: it[0] }); \
        return page.evaluate(() => [document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]) }";
    let looks = ["light", "dark"].map(|scheme| browser.run("owner", look, &[scheme]));
    assert_eq!(looks, [json!([320, "rgb(245, 246, 248)"]), json!([320, "rgb(20, 22, 26)"])]);

    world.say(&format!("share revoke {} --tier full", board.id())).json();
    browser.shows("full", "#notice", "has been revoked");
    browser.open("late", &links[1]);
    browser.shows("late", "#notice", "has been revoked");
    assert_lacks(browser.run("full", "page.content()", &[]), "The plan.");
    browser.task("owner", "A2");
    assert_lacks(browser.text("owner", "body"), "is accepted");
    browser.tab("owner", "Transcript");
    browser.shows("owner", "#transcript", "Done.");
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
            "being carried out in a copy of its conversation, on the branch feature/parser",
        );
        browser.run(tier, "{ await page.reload() }", &[]);
        browser.click(tier, "Open");
        browser.shows(tier, "#facts", &format!("{tier} link"));
        browser.tab(tier, "Transcript");
        browser.shows(tier, "#transcript", "Done.");
        browser.tab(tier, "Feedback");
        assert_lacks(browser.run(tier, "page.url()", &[]), secret(old));
    }
    assert_eq!(
        browser.run("owner", "page.getByLabel('Feedback for the host').inputValue()", &[]),
        "A draft."
    );
    for (page, old) in [("absent", &full), ("again", &owner)] {
        browser.open(page, old);
        browser.shows(page, "#reason", "The plan was accepted");
        assert_lacks(browser.text(page, "body"), "Open");
    }
    let (handoff, rooms) = (world.say("goal wait").json(), world.say("share list").json());
    assert_eq!(
        (rooms.each("rooms", "subject"), handoff.str("/branch")),
        (vec![handoff["id"].clone()], "feature/parser")
    );
    assert_eq!(rooms["rooms"][0].each("links", "tier"), ["view", "owner"]);
    let mut kinds = world.event_types("share.");
    kinds.retain(|kind| kind != "share.feedback");
    assert_has(world.say("inbox").text(), "accepted the plan");
    assert_eq!(kinds, ["share.opened", "share.opened", "share.closed"]);
    browser.close();
}

#[test]
fn a_seventh_tab_acts_and_sees_a_check_that_is_out_of_date() {
    let world = World::new();
    let run = world
        .isolated("yes | head -20000 > long; touch unseen; finish")
        .flag("--check", "true")
        .json();
    world.within(world.ended(&run).path("/cwd"), "touch later");
    let ([_, link, _], mut browser) = (share(&world, run.id()), Browser::new(&world));
    let open_tabs = "{ const tabs = await browser.newContext(); for (let n = 0; n < 7; n++) { \
        pages.last = await tabs.newPage(); await pages.last.goto(it[0]); await pages.last.locator('#panel').waitFor() } }";
    browser.run("first", open_tabs, &[&link]);
    browser.shows("last", "#tree", "unseen");
    browser.shows("last", "#verdict", "The check passed on other files");
    browser.tab("last", "Feedback");
    browser.submit("last", "Feedback for the host", "From the seventh.", "Give feedback");
    browser.shows("last", "output", "The host has your feedback");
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
    browser.shows("owner", "#run-facts", "Run r2-");
    browser.close();
    assert_has(world.prompt_of(&world.say("wait r2").json()["runs"][0]), "> Answer: 8080");
    assert_has(world.say("inbox").text(), "answered run");
}

#[test]
fn a_board_that_takes_a_shared_plan_up_takes_its_guests_along() {
    let world = World::new();
    let checkpoint = world.pin_todo("# The title\n- [ ] A1 One\n  touch one; finish\n");
    let ([view, ..], mut browser) = (share(&world, &checkpoint), Browser::new(&world));
    browser.open("view", &view);
    browser.shows("view", "#plan h3", "The title");
    world.say(&format!("plan start {checkpoint} --model mock/writer")).json();
    browser.shows("view", "#reason", "by a board of tasks");
    browser.click("view", "Open");
    browser.shows("view", "h1", "The title");
    browser.close();
}

#[test]
fn whoever_takes_the_port_gets_nothing_that_opens_the_room() {
    let world = World::new();
    let ([.., link], mut browser) = (share(&world, world.checkpoint()), Browser::new(&world));
    browser.open("owner", &link);
    browser.shows("owner", "#facts", "owner link");
    // It answers the handshake with all that a daemon has ever said in one.
    let (hello, old_token) = super::http::shake_hands(&link);
    world.say("daemon stop").json();
    let squatter = std::net::TcpListener::bind(address(&link)).unwrap();
    browser.shows("owner", "#notice", "The daemon is away");
    browser.submit("owner", "Feedback for the host", "A-SECRET-DRAFT", "Give feedback");
    browser.shows("owner", "output", "The daemon is away");
    for mut stream in squatter.incoming().take(2).map(Result::unwrap) {
        let mut heard = Vec::new();
        std::io::BufReader::new(&stream).read_until(b'}', &mut heard).unwrap();
        let heard = String::from_utf8(heard).unwrap();
        assert!(heard.starts_with("POST /hello "), "{heard}");
        [secret(&link), &old_token].iter().for_each(|private| assert_lacks(&heard, private));
        write!(stream, "HTTP/1.0 200 OK\r\n\r\n{hello}").unwrap();
    }
    drop(squatter);

    world.say("share list").json();
    assert_eq!(super::http::status_with_token(&link, &old_token), 403);
    browser.run("owner", "page.locator('#notice:empty').waitFor({ state: 'attached' })", &[]);
    browser.click("owner", "Give feedback");
    browser.shows("owner", "#feedback-list", "A-SECRET-DRAFT");
    browser.close();
}

#[test]
fn open_starts_the_browser_at_the_task_with_a_link_that_works_once() {
    let world = World::new();
    assert_has(world.say("open").refused(2, "not-found"), "board");
    world
        .board("- [ ] A1 One\n  touch one; finish\n- [ ] A2 Two\n  THE-TEXT\n", "--in-order --wait")
        .json_exiting(3);
    let gate = world.gate();
    let starter = world.script("bin/browser", &format!("echo \"$1\" > $HOME/opened; {gate}"));
    assert_has(&world.say("open A1").env("BROWSER", &starter).json()["url"], "&task=A1");
    assert!(!world.path("home/opened").exists());
    world.say("open a2").env("BROWSER", &starter).text();
    gate.open();

    let (link, mut browser) = (read(world.path("home/opened")), Browser::new(&world));
    browser.open("own", link.trim());
    browser.shows("own", "#task-text", "THE-TEXT");
    browser.run("own", "{ await page.reload() }", &[]);
    browser.shows("own", "#panel h2", "A2 Two");
    browser.open("onlooker", link.trim());
    browser.shows("onlooker", "#notice", "is wrong, or has been revoked");
    browser.close();
}

#[test]
fn a_guest_reviews_through_an_ssh_tunnel() {
    let world = World::new();
    let run = world.work("echo THE-LINE > made");
    let [.., link] = share(&world, run.id());
    let keys = "for key in host user; do /usr/bin/ssh-keygen -q -t ed25519 -N '' -f $key; done; echo far $(cat host.pub) > known";
    world.within(world.path("home"), keys);
    let home = world.path("home").display().to_string();
    // The server is the client's own child, so it has no port and ends with it.
    let server = format!(
        "/usr/sbin/sshd -i -f /dev/null -h {home}/host -o AuthorizedKeysFile={home}/user.pub -o StrictModes=no -o UsePAM=yes"
    );
    let near =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut tunnel = world
        .program(on_path("ssh"))
        .args([
            "-F",
            "/dev/null",
            "-o",
            "BatchMode=yes",
            "-o",
            "ExitOnForwardFailure=yes",
            "-o",
            "IdentitiesOnly=yes",
        ])
        .flag("-o", format!("UserKnownHostsFile={home}/known"))
        .flag("-o", format!("ProxyCommand={server}"))
        .flag("-i", format!("{home}/user"))
        .flag("-L", format!("{near}:{}", address(&link)))
        .args(["far", "echo CONNECTED; cat"])
        .converse();
    tunnel.await_line("CONNECTED");
    let mut browser = Browser::new(&world);
    browser.open("far", &link.replace(address(&link), &near));
    browser.shows("far", "code.added", "THE-LINE");
    browser.click("far", "Accept");
    browser.shows("far", "output", "is accepted");
    browser.close();
    tunnel.finish().exits(0);
}
