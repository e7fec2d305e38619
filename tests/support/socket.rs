//! Speaks to the daemon as a host with no client library would.

use super::{PATIENCE, Value, json};
use cwctl_client::protocol::endpoint;
use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::Path,
};

pub struct Socket(BufReader<UnixStream>);

impl Socket {
    pub fn connect(root: &Path) -> std::io::Result<Self> {
        let stream =
            endpoint::with_short_path(&root.join("cwctld.sock"), |it| UnixStream::connect(it))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    pub fn send(&mut self, line: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
        self
    }

    pub fn request(&mut self, id: u64, method: &str, params: Value) -> &mut Self {
        self.send(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        )
    }

    /// Empty once the daemon has closed the connection.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(cause) if cause.kind() != std::io::ErrorKind::ConnectionReset => panic!("{cause}"),
            _ => line,
        }
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(1, method, params).receive();
        assert!(response["error"].is_null(), "{response:#}");
        response["result"].take()
    }

    #[track_caller]
    pub fn event(&mut self) -> Value {
        self.receive()["params"]["result"].take()
    }
}
