//! Endings that the real agent cannot be made to show.

use crate::support::*;

#[test]
fn each_way_of_not_finishing_has_its_own_kind() {
    let world = World::new();
    for (script, ending, detail) in [
        ("true", "failed unsettled", "before its work had settled"),
        ("reply Done.", "failed unsettled", "before its work had settled"),
        ("settle", "failed unsettled", "never replied"),
        ("reply Going toolUse; settle", "failed unsettled", "`toolUse`"),
        (
            r#"reply Done.; echo '{"type":"agent_settled","aborted":true}'"#,
            "failed unsettled",
            "aborted",
        ),
        (
            r#"finish; echo '{"type":"agent_start"}'"#,
            "failed unsettled",
            "before its work had settled",
        ),
        ("reply Early; finish ' '", "failed empty-answer", "no text"),
        ("finish; echo broke >&2; exit 7", "failed exit-status", "exit status 7: broke"),
        ("reply '' error; kill -9 $$", "failed exit-status", "signal 9"),
        ("finish; rm $session", "failed session-mismatch", "saved no session"),
        ("emit Done.; settle", "failed session-mismatch", "does not end with"),
        ("finish; save 'Something else.'", "failed session-mismatch", "does not end with"),
        (
            "head -n 1 $history > $session; finish",
            "failed session-mismatch",
            "lacks the checkpoint's turn",
        ),
        ("emit Done.; model=other save Done.; settle", "failed model-mismatch", "mock/other"),
    ] {
        let run = world.run(script);
        assert_eq!(run.ending(), ending, "{script}");
        assert_has(run.str("/failure/message"), detail);
    }
}

#[test]
fn a_model_that_changes_at_the_second_reply_is_stopped_there() {
    let world = World::new();
    let run = world.run("reply One toolUse; model=cheaper; reply Two toolUse; hang");
    assert_eq!((&*run.ending(), &run["usage"]["turns"]), ("failed model-mismatch", &json!(2)));
    assert_eq!([run.str("/requested/model"), run.str("/resolved/model")], ["writer", "cheaper"]);
}

#[test]
fn a_later_good_reply_does_not_mend_a_mismatch() {
    let world = World::new();
    let start = world.start("trap '' TERM; thinking=low reply One toolUse; finish");
    let run = world.ended(&start.flag("--thinking", "high").json());
    assert_eq!(
        (&*run.ending(), run.str("/resolved/thinking")),
        ("failed thinking-mismatch", "low")
    );
}

#[test]
fn a_build_without_levels_on_its_replies_is_judged_by_the_sessions_setting() {
    let world = World::new();
    let run_at = |level: &str| {
        let change =
            json!({"type": "thinking_level_change", "id": "level", "thinkingLevel": level});
        let start = world.start(&format!("echo '{change}' >> $session; thinking=; finish"));
        world.ended(&start.flag("--thinking", "high").json())
    };
    assert_eq!(run_at("low").ending(), "failed thinking-mismatch");
    let run = run_at("high");
    assert_eq!(run.ending(), "finished-unreviewed");
    assert_eq!(run.each("warnings", "kind"), ["thinking-unverified", "no-changes"]);
}

#[test]
fn the_claim_is_the_reports_and_leaves_the_state_alone() {
    let world = World::new();
    for (script, claim, state) in [
        ("finish 'Result: blocked'", "blocked", "finished-unreviewed"),
        ("finish 'All good.'", "none", "finished-unreviewed"),
        ("reply 'Result: ready for review' length; settle", "none", "failed"),
    ] {
        let run = world.run(script);
        assert_eq!([run.str("/claim"), run.str("/state")], [claim, state], "{script}");
    }
}

#[test]
fn a_reply_that_was_saved_before_its_stop_reason_came_is_borne_out() {
    let run = World::new().run("save Done. none; emit Done.; settle");
    assert_eq!(run.ending(), "finished-unreviewed");
}
