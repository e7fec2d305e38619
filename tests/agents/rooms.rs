//! A review on the page goes back to each agent's worker.

use crate::support::{agents::*, browser::Browser, *};

conformance!(a_comment_on_a_line_is_mended_and_accepted);

fn a_comment_on_a_line_is_mended_and_accepted(world: AgentWorld) {
    world.model.direct(|prompt: &str| {
        match (prompt.starts_with("Plan it."), prompt.contains("part:1\n")) {
            (true, _) => "@@ say The plan.".to_owned(),
            (_, false) => {
                "@@ bash pwd; echo draft > part\n@@ say Result: ready for review".to_owned()
            }
            (_, true) => "@@ bash echo final > part\n@@ say Result: ready for review".to_owned(),
        }
    });
    world.write("repo/todo.md", "- [ ] T01 Write the part\n");
    world.begin("Plan it.");
    let plan = world.say("go todo.md --yes --wait").json_exiting(3);
    let mut browser = Browser::new(&world);
    browser.open("own", world.say("open").json().str("/url"));
    browser.tab("own", "Transcript");
    browser.shows("own", "#transcript", "Result: ready for review");
    assert_lacks(browser.text("own", "body"), world.path("").to_str().unwrap());
    browser.tab("own", "Changes");
    browser.click("own", "Comment on line 1");
    browser.submit("own", "Comment on part", "Make it final.", "Reject and retry");
    browser.click("own", "Show the difference");
    browser.shows("own", "code.deleted", "draft");
    browser.click("own", "Accept");
    browser.shows("own", "#panel h2", "integrated");
    browser.close();
    assert_eq!(world.on_branch(&plan, "part"), "final\n");
}
