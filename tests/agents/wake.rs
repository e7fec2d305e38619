//! The real Claude Code, in its own interface, is woken by the work that it started.

use crate::support::{agents::*, *};

#[test]
fn a_parent_at_its_prompt_is_woken_once_with_no_key_pressed() {
    let world = AgentWorld::new(Agent::Claude);
    let trust = json!({world.repo.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    let keys = json!({"approved": ["SECRET-KEY"]});
    let state =
        json!({"hasCompletedOnboarding": true, "customApiKeyResponses": keys, "projects": trust});
    world.write("home/.claude.json", state.to_string());
    world.say("integrations install claude --yes").text();
    let (gate, planner) = (world.gate(), world.agent.planner());
    let work = world.script("work", &gate.to_string());
    let start = format!("bash cwctl exec -- {}", work.display());
    world.model.queue(planner, &[&start, "say STARTED", "say STILL-WAITING", "say I-WAS-WOKEN"]);

    let mut claude = world.terminal(&format!(
        "claude --model {planner} --permission-mode acceptEdits --allowedTools Bash -- Begin."
    ));
    let arrival = gate.arrival();
    claude.shows(&["STARTED"]);
    claude.press(&["Anything?", "Enter"]);
    claude.shows(&["STILL-WAITING"]);
    arrival.release();
    claude.shows(&["I-WAS-WOKEN"]);
    let request = world.model.last_request().to_string();
    assert_eq!(request.matches("News from cwctl").count(), 1);
    assert_has(request, "ended as finished-unreviewed");
    claude.press(&["/exit", "Enter"]);
    claude.shows(&["[exit 0]"]);
}

#[test]
fn a_single_prompt_is_not_held_up_and_its_news_stays_in_the_inbox() {
    let world = AgentWorld::new(Agent::Claude);
    world.say("integrations install claude --yes").text();
    let gate = world.gate();
    let work = world.script("work", &gate.to_string());
    world.opening(&format!("@@ bash cwctl exec -- {}", work.display())).text();
    gate.open();
    let inbox = world.say("inbox --wait 60").env("CLAUDE_CODE_SESSION_ID", world.session().id());
    assert_eq!(inbox.json().each("items", "kind"), ["ended"]);
}
