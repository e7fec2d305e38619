//! One message a line.

use cwctl_protocol::{Result, limits, text::inert_json};
use std::io;
use tokio_util::{
    bytes::{Bytes, BytesMut},
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder},
};

#[derive(Debug, PartialEq)]
pub enum Frame {
    Line(Bytes),
    /// Reported as soon as the limit is passed. The rest of the line is discarded.
    TooLong,
}

/// Unlike `LinesCodec`, this goes on after a line that is too long or not UTF-8.
pub struct Framing(AnyDelimiterCodec);

impl Framing {
    pub fn new() -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(
            b"\n".into(),
            Vec::new(),
            limits::REQUEST_BYTES,
        ))
    }
}

fn frame(decoded: Result<Option<Bytes>, AnyDelimiterCodecError>) -> io::Result<Option<Frame>> {
    match decoded {
        Ok(line) => Ok(line.map(Frame::Line)),
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => Ok(Some(Frame::TooLong)),
        Err(AnyDelimiterCodecError::Io(cause)) => Err(cause),
    }
}

impl Decoder for Framing {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        frame(self.0.decode(buffer))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        frame(self.0.decode_eof(buffer))
    }
}

pub fn encode(json: &str) -> String {
    inert_json(json).into_owned() + "\n"
}
