//! The methods of commands, the queue, groups, messages, roles and schedules.

use super::api::Api;
use crate::{role, run::Submitter};
use cwctl_protocol::{exec::Exec, group, message::SendMessage, queue, role::ListRoles, schedule};
use cwctl_system::blocking;

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, call: Exec| {
        cx.runs.exec(call, cx.caller).await.inspect(|it| cx.runs.note_seen([&it.status], cx.caller))
    });
    api.add(async |cx, call: SendMessage| cx.runs.send(call).await);
    api.add(async |cx, _: queue::GetQueue| Ok(cx.runs.queue()));
    api.add(async |cx, call: queue::SetLimits| cx.runs.set_limits(call).await);
    api.add(async |cx, call: queue::ResumeAll| {
        cx.runs.resume_all(call.group, cx.submitter(call.env).await?).await
    });
    api.add(async |cx, call: group::GetGroup| cx.runs.group_status(call.group).await);
    api.add(async |cx, _: group::ListGroups| Ok(cx.runs.list_groups().await));
    api.add(async |cx, call: group::SetGroup| cx.runs.set_group(call).await);
    api.add(async |cx, call: group::StopGroup| cx.runs.stop_group(call.group).await);
    api.add(async |cx, call: ListRoles| {
        blocking(move || role::list(&cx.runs.root, &Submitter::identify(call.env, cx.caller)?.env))
            .await
    });
    api.add(async |cx, mut call: schedule::AddSchedule| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.add_schedule(call, submitter).await
    });
    api.add(async |cx, mut call: schedule::EditSchedule| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.runs.edit_schedule(call, submitter).await
    });
    api.add(async |cx, _: schedule::ListSchedules| Ok(cx.runs.schedules()));
    api.add(async |cx, call: schedule::GetSchedule| cx.runs.schedule(&call.schedule));
    api.add(async |cx, call: schedule::PauseSchedule| cx.runs.pause_schedule(call.schedule).await);
    api.add(async |cx, call: schedule::ResumeSchedule| {
        cx.runs.resume_schedule(call.schedule, cx.submitter(call.env).await?).await
    });
    api.add(async |cx, call: schedule::RemoveSchedule| {
        cx.runs.remove_schedule(call.schedule).await
    });
}
