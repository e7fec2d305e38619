//! The methods of commands, the queue, groups, messages, roles and schedules.

use super::api::Api;
use crate::{
    caller::identify_submitter,
    calls::{
        answer::answer,
        group::{set_group, stop_group},
        queue::{resume_all, set_limits},
        schedule::{add_schedule, edit_schedule, pause_schedule, remove_schedule, resume_schedule},
        send::send_message,
        start::exec_command,
    },
    role,
    views::{
        groups::{group_status, list_groups},
        schedules::{list_schedules, schedule_status},
    },
};
use cwctl_core::queue::describe_queue;
use cwctl_protocol::{
    exec::Exec, group, message::SendMessage, question::Answer, queue, role::ListRoles, schedule,
};
use cwctl_system::blocking;

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, mut call: Exec| {
        let submitter = cx.identify(call.env.take()).await?;
        let executed = exec_command(&cx.daemon, call, submitter).await?;
        cx.daemon.reader.seen.note([&executed.status], cx.caller);
        Ok(executed)
    });
    api.add(async |cx, call: SendMessage| send_message(&cx.daemon, call).await);
    api.add(async |cx, mut call: Answer| {
        let submitter = cx.identify(call.env.take()).await?;
        answer(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, _: queue::GetQueue| Ok(describe_queue(&cx.daemon.view())));
    api.add(async |cx, call: queue::SetLimits| set_limits(&cx.daemon, call).await);
    api.add(async |cx, call: queue::ResumeAll| {
        resume_all(&cx.daemon, call.group, cx.submitter(call.env).await?).await
    });
    api.add(async |cx, call: group::GetGroup| group_status(&cx.daemon.reader, call.group).await);
    api.add(async |cx, _: group::ListGroups| Ok(cx.daemon.reader.blocking(list_groups).await));
    api.add(async |cx, call: group::SetGroup| set_group(&cx.daemon, call).await);
    api.add(async |cx, call: group::StopGroup| stop_group(&cx.daemon, call.group).await);
    api.add(async |cx, call: ListRoles| {
        blocking(move || role::list(&cx.daemon.root, &identify_submitter(call.env, cx.caller)?.env))
            .await
    });
    api.add(async |cx, mut call: schedule::AddSchedule| {
        let submitter = cx.submitter(call.env.take()).await?;
        add_schedule(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, mut call: schedule::EditSchedule| {
        let submitter = cx.submitter(call.env.take()).await?;
        edit_schedule(&cx.daemon, call, submitter).await
    });
    api.add(async |cx, _: schedule::ListSchedules| Ok(list_schedules(&cx.daemon.view())));
    api.add(async |cx, call: schedule::GetSchedule| {
        schedule_status(&cx.daemon.view(), &call.schedule)
    });
    api.add(async |cx, call: schedule::PauseSchedule| {
        pause_schedule(&cx.daemon, &call.schedule).await
    });
    api.add(async |cx, call: schedule::ResumeSchedule| {
        resume_schedule(&cx.daemon, &call.schedule, cx.submitter(call.env).await?).await
    });
    api.add(async |cx, call: schedule::RemoveSchedule| {
        remove_schedule(&cx.daemon, &call.schedule).await
    });
}
