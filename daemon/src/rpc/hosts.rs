//! The methods for parent hosts, and for rooms.

use super::{api::Api, discover};
use cwctl_git::Scope;
use cwctl_protocol::{
    Error, ErrorKind, build,
    host::{Confine, Confinement, Discover, FindSubmission, Submission},
    inbox::{Acknowledge, ReadInbox},
    share::{ListRooms, OpenRoom, Revoke},
};
use cwctl_system::{blocking, input::folder};

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, call: ReadInbox| cx.runs.read_inbox(call, cx.caller).await);
    api.add(async |cx, call: Acknowledge| cx.runs.acknowledge(call).await);
    api.add(async |cx, call: FindSubmission| {
        Ok(build!(Submission {
            id: blocking(move || cx.runs.submission(&call.idempotency_key)).await
        }))
    });
    api.add(async |cx, mut call: OpenRoom| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.server.rooms.open(call, submitter).await
    });
    api.add(async |cx, call: Revoke| cx.server.rooms.revoke(call).await);
    api.add(async |cx, _: ListRooms| Ok(cx.server.rooms.list().await));
    api.add(async |cx, _: Discover| {
        Ok(blocking(move || discover::document(cx.server.methods.get().map_or(&[], |it| it))).await)
    });
    api.add(async |cx, call: Confine| {
        let path = blocking(move || {
            folder("the caller's folder", &call.caller_dir).map(|it| Scope::of(&it).path)
        })
        .await?;
        match cx.confined_to.get_or_init(|| path.clone()) {
            first if *first == path => Ok(build!(Confinement { path })),
            first => Err(Error::new(
                ErrorKind::Confined,
                format!("this connection is confined to {} already", first.display()),
                "That is for good.",
            )),
        }
    });
}
