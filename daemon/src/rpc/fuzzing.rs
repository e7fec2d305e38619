#![allow(clippy::unwrap_used)]

use super::{
    Peer,
    api::parse,
    dispatch::Dispatcher,
    framing::{self, Frame, Framing},
};
use cwctl_protocol::{
    Call,
    checkpoint::Create,
    run::{Start, Wait},
};
use futures_util::FutureExt;
use jsonrpsee::{BoundedSubscriptions, MethodSink, RpcModule, types::ErrorObjectOwned};
use serde_json::Value;
use tokio_util::{bytes::BytesMut, codec::Decoder};

/// A method that only parses its parameters, and replies with them.
fn echo<C: Call + Clone>(module: &mut RpcModule<()>) {
    module
        .register_method(C::METHOD, |params, _, _| {
            parse::<C>(&params).map_err(ErrorObjectOwned::from)
        })
        .unwrap();
}

/// No byte is lost between frames, and each reply is one line of JSON-RPC with a hint on any error.
pub fn socket(bytes: &[u8]) {
    let mut module = RpcModule::new(());
    echo::<Start>(&mut module);
    echo::<Wait>(&mut module);
    echo::<Create>(&mut module);
    let dispatcher = Dispatcher {
        methods: module.into(),
        connection: 1usize.into(),
        peer: Peer { pid: None, gone: Default::default(), confined_to: Default::default() },
        sink: MethodSink::new(tokio::sync::mpsc::channel(1).0),
        subscriptions: BoundedSubscriptions::new(1),
    };
    let (mut framing, mut buffer, mut lines) = (Framing::new(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(bytes.len() % 61 + 1) {
        buffer.extend_from_slice(chunk);
        lines.extend(std::iter::from_fn(|| framing.decode(&mut buffer).unwrap()));
    }
    lines.extend(framing.decode_eof(&mut buffer).unwrap());
    let expected = bytes
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    assert!(lines.into_iter().eq(expected.clone().map(|line| Frame::Line(line.to_vec().into()))));

    for reply in expected.filter_map(|line| dispatcher.answer(line).now_or_never().unwrap()) {
        let line = framing::encode(reply.get());
        assert_eq!(line.find(['\n', '\r', '\u{2028}', '\u{2029}']), Some(line.len() - 1));
        let reply: Value = serde_json::from_str(&line).unwrap();
        for response in reply.as_array().map_or(std::slice::from_ref(&reply), Vec::as_slice) {
            assert_eq!(response["jsonrpc"], "2.0");
            assert!(
                response["result"].is_object() != response["error"]["data"]["hint"].is_string()
            );
        }
    }
}
