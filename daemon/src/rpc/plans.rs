//! The methods of boards and handoffs.

use super::api::Api;
use crate::{
    calls::{
        diff::diff_plan,
        go::go,
        handoff_control::{pause_handoff, resume_handoff, set_goal_budget},
        handoff_start::start_handoff,
        job::{change_job, resume_job, stop_job},
        plan_amend::amend_plan,
        plan_clear::clear_plan,
        plan_finish::finish_plan,
        plan_start::start_plan,
    },
    validate,
    views::{
        compare::compare,
        handoffs::{describe_handoff, handoff_status, list_handoffs, wait_for_handoff},
        jobs::{JobQuery, JobView},
        plans::{describe_plan, list_plans, plan_status, wait_for_plan},
        report::report,
    },
};
use cwctl_core::job::JobCommand;
use cwctl_core::job::Resumption;
use cwctl_protocol::{go::Go, handoff, plan};

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, mut call: plan::StartPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        start_plan(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: Go| {
        let submitter = cx.submitter(call.env.take()).await?;
        go(&cx.daemon, call, submitter, cx.caller, cx.caller_gone.clone()).await
    });
    api.add(async |cx, _: plan::ListPlans| Ok(cx.daemon.reader.blocking(list_plans).await));
    api.add(async |cx, call: plan::GetPlan| {
        plan_status(&cx.daemon.reader, JobQuery::plan(call.plan, call.caller_dir)).await
    });
    api.add(async |cx, call: plan::WaitForPlan| wait_for_plan(&cx.daemon.reader, call).await);
    api.add(async |cx, call: plan::PausePlan| {
        let job = JobQuery::plan(call.plan, call.caller_dir).find(&cx.daemon.reader).await?;
        Ok(describe_plan(&change_job(&cx.daemon, &job, JobCommand::Pause).await?))
    });
    api.add(async |cx, call: plan::ResumePlan| {
        let submitter = cx.submitter(call.env).await?;
        let job = JobQuery::plan(call.plan, call.caller_dir).find(&cx.daemon.reader).await?;
        let fallback = call.fallback;
        fallback
            .iter()
            .filter(|model| !model.is_empty())
            .try_for_each(|model| validate::argument("fallback", model))?;
        let terms =
            Resumption { fallback, resumes_at_reset: call.resume_at_reset, ..<_>::default() };
        Ok(describe_plan(&resume_job(&cx.daemon, &job, terms, submitter).await?))
    });
    api.add(async |cx, call: plan::StopPlan| {
        Ok(describe_plan(&stop_job(&cx.daemon, JobQuery::plan(call.plan, call.caller_dir)).await?))
    });
    api.add(async |cx, mut call: plan::AmendPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        amend_plan(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: plan::FinishPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        finish_plan(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: plan::ClearPlan| {
        let submitter = cx.submitter(call.env.take()).await?;
        clear_plan(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: plan::GetPlanDiff| {
        let env = cx.submitter(call.env.take()).await?.env;
        diff_plan(&cx.daemon.reader, call, env).await
    });
    api.add(async |cx, call: plan::GetPlanReport| {
        let job = JobQuery::plan(call.plan, call.caller_dir).find(&cx.daemon.reader).await?;
        Ok(cx.daemon.reader.blocking(move |view| report(&JobView::of(view, &job))).await)
    });
    api.add(async |cx, call: plan::CompareAttempts| compare(&cx.daemon.reader, call).await);

    api.add(async |cx, mut call: handoff::Implement| {
        let submitter = cx.submitter(call.env.take()).await?;
        start_handoff(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, _: handoff::ListHandoffs| {
        Ok(cx.daemon.reader.blocking(list_handoffs).await)
    });
    api.add(async |cx, call: handoff::GetHandoff| {
        handoff_status(&cx.daemon.reader, JobQuery::handoff(call.handoff, call.caller_dir)).await
    });
    api.add(async |cx, call: handoff::WaitForHandoff| {
        wait_for_handoff(&cx.daemon.reader, call).await
    });
    api.add(async |cx, call: handoff::PauseHandoff| {
        let query = JobQuery::handoff(call.handoff, call.caller_dir);
        Ok(describe_handoff(&pause_handoff(&cx.daemon, query).await?))
    });
    api.add(async |cx, mut call: handoff::ResumeHandoff| {
        let submitter = cx.submitter(call.env.take()).await?;
        Ok(describe_handoff(&resume_handoff(&cx.daemon, call, submitter).await?))
    });
    api.add(async |cx, call: handoff::StopHandoff| {
        let query = JobQuery::handoff(call.handoff, call.caller_dir);
        Ok(describe_handoff(&stop_job(&cx.daemon, query).await?))
    });
    api.add(async |cx, call: handoff::SetGoalBudget| {
        Ok(describe_handoff(&set_goal_budget(&cx.daemon, call).await?))
    });
}
