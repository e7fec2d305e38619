//! The methods for parent hosts, and for rooms.

use super::{api::Api, discover};
use crate::{
    calls::inbox::acknowledge,
    views::{inbox::read_inbox, runs::find_submission},
};
use cwctl_keeper::spec::scope_of;
use cwctl_protocol::{
    Error, ErrorKind, build,
    host::{Confine, Confinement, Discover, FindSubmission, Submission},
    inbox::{Acknowledge, ReadInbox},
    share::{ListRooms, OpenRoom, Revoke, VisitRoom},
};
use cwctl_system::{blocking, input::folder};

pub(super) fn add_to(api: &mut Api) {
    api.add(async |cx, call: ReadInbox| read_inbox(&cx.daemon.reader, call, cx.caller).await);
    api.add(async |cx, call: Acknowledge| acknowledge(&cx.daemon, call).await);
    api.add(async |cx, call: FindSubmission| {
        Ok(build!(Submission {
            id: cx
                .daemon
                .reader
                .blocking(move |view| find_submission(view, &call.idempotency_key))
                .await
        }))
    });
    api.add(async |cx, mut call: OpenRoom| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.server.rooms.open(call, submitter).await
    });
    api.add(async |cx, mut call: VisitRoom| {
        let submitter = cx.submitter(call.env.take()).await?;
        cx.server.rooms.visit(call, submitter).await
    });
    api.add(async |cx, call: Revoke| cx.server.rooms.revoke(call).await);
    api.add(async |cx, _: ListRooms| Ok(cx.server.rooms.list().await));
    api.add(async |cx, _: Discover| {
        Ok(blocking(move || {
            discover::document(cx.server.methods.get().map_or(&[], |methods| methods))
        })
        .await)
    });
    api.add(async |cx, call: Confine| {
        let path = blocking(move || {
            folder("the caller's folder", &call.caller_dir).map(|folder| scope_of(&folder).path)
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
