//! The methods of boards and handoffs.

use super::api::Api;
use crate::run::Subject;
use cwctl_protocol::{go, handoff, plan};

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, mut call: plan::StartPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.start_plan(call, submitter).await
    });
    api.add(async |cx, mut call: go::Go| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.go(call, submitter, cx.caller, cx.caller_gone.clone()).await
    });
    api.add(async |cx, _: plan::ListPlans| Ok(cx.runs.list_plans().await));
    api.add(async |cx, call: plan::GetPlan| {
        cx.runs.plan_status(Subject::plan(call.plan, call.caller_dir)).await
    });
    api.add(async |cx, call: plan::WaitForPlan| {
        cx.runs
            .wait_for_plan(
                Subject::plan(call.plan, call.caller_dir),
                call.timeout_seconds,
                call.after,
            )
            .await
    });
    api.add(async |cx, call: plan::PausePlan| {
        cx.runs.pause_plan(Subject::plan(call.plan, call.caller_dir)).await
    });
    api.add(async |cx, call: plan::ResumePlan| {
        let submitter = cx.submitter(call.env).await?;
        cx.runs.resume_plan(Subject::plan(call.plan, call.caller_dir), submitter).await
    });
    api.add(async |cx, call: plan::StopPlan| {
        cx.runs.stop_plan(Subject::plan(call.plan, call.caller_dir)).await
    });
    api.add(async |cx, mut call: plan::AmendPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.amend_plan(call, submitter).await
    });
    api.add(async |cx, mut call: plan::FinishPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.finish_plan(call, submitter).await
    });

    api.add(async |cx, mut call: handoff::Implement| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.implement(call, submitter).await
    });
    api.add(async |cx, _: handoff::ListHandoffs| Ok(cx.runs.list_handoffs().await));
    api.add(async |cx, call: handoff::GetHandoff| {
        cx.runs.handoff_status(Subject::handoff(call.handoff, call.caller_dir)).await
    });
    api.add(async |cx, call: handoff::WaitForHandoff| {
        cx.runs
            .wait_for_handoff(Subject::handoff(call.handoff, call.caller_dir), call.timeout_seconds)
            .await
    });
    api.add(async |cx, call: handoff::PauseHandoff| {
        cx.runs.pause_handoff(Subject::handoff(call.handoff, call.caller_dir)).await
    });
    api.add(async |cx, mut call: handoff::ResumeHandoff| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.resume_handoff(call, submitter).await
    });
    api.add(async |cx, call: handoff::StopHandoff| {
        cx.runs.stop_handoff(Subject::handoff(call.handoff, call.caller_dir)).await
    });
    api.add(async |cx, call: handoff::SetGoalBudget| {
        cx.runs.set_goal_budget(Subject::handoff(call.handoff, call.caller_dir), call.budget).await
    });
}
