//! A program's way back to its SSH channel.

use bytes::Bytes;
use russh::server::{Handle, Msg};
use russh::{ChannelWriteHalf, Sig};

use crate::session::channel::Sink;
use crate::wire::{Exit, Stream};

const STDERR: u32 = 1;

/// Errors mean that the connection is gone, which hangs the program up.
pub(super) struct ChannelSink {
    /// Waits for the channel's own window. Writing through the handle would queue, and stall every other channel.
    pub writer: ChannelWriteHalf<Msg>,
    pub handle: Handle,
}

impl Sink for ChannelSink {
    async fn send(&self, stream: Stream, data: Bytes) {
        let _ = match stream {
            Stream::Stdout => self.writer.data_bytes(data).await,
            Stream::Stderr => self.writer.extended_data_bytes(STDERR, data).await,
        };
    }

    /// The status goes first: a client that has sent its own end of file may close the channel as soon as it gets ours.
    async fn finish(&self, exit: Option<Exit>) {
        let id = self.writer.id();
        let _ = match exit {
            Some(Exit::Code(code)) => self.handle.exit_status_request(id, code.into()).await,
            Some(Exit::Signal { name, core_dumped, .. }) => {
                self.handle.exit_signal_request(id, Sig::Custom(name), core_dumped, String::new(), String::new()).await
            }
            None => Ok(()),
        };
        let _ = self.writer.eof().await;
        let _ = self.writer.close().await;
    }
}
