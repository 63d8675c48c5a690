//! A command's standard input and output, over the API server's WebSocket.
//!
//! kube's own `exec` cuts input into messages of 4 KiB. The API server, the kubelet and the runtime pay for each one,
//! which halves an upload's speed.

use std::future::{Ready, ready};
use std::io;

use bytes::{Buf, Bytes};
use futures::{SinkExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, Request};
use kube::{Client, Resource};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::shape::ATTACH_COMMAND;
use crate::api::names;

/// Each message begins with the number of its stream.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
/// Sent once the command has ended.
const STATUS: u8 = 3;

/// What the pod's witness says, and the way to speak to it. Dropping both closes the connection.
pub(super) async fn witness(
    client: &Client,
    namespace: &str,
    pod: &str,
) -> kube::Result<(impl AsyncRead + Send + Unpin + use<>, impl AsyncWrite + Send + Unpin + use<>)> {
    let streams = AttachParams::default().container(names::WITNESS_CONTAINER).stdin(true).stderr(false);
    let request = Request::new(Pod::url_path(&(), Some(namespace))).exec(pod, ATTACH_COMMAND, &streams);
    let (sink, messages) = client.connect(request.map_err(kube::Error::BuildRequest)?).await?.into_stream().split();
    let output = messages
        .map_err(io::Error::other)
        .try_filter_map(|message| ready(Ok(message.is_binary().then(|| message.into_data()))))
        .try_take_while(|data| ready(Ok(data.first() != Some(&STATUS))))
        .try_filter_map(|mut data: Bytes| ready(Ok((data.try_get_u8() == Ok(STDOUT)).then_some(data))));
    let input = sink.sink_map_err(io::Error::other).with(numbered);
    Ok((StreamReader::new(output), SinkWriter::new(CopyToBytes::new(input))))
}

fn numbered<Message: From<Vec<u8>>>(data: Bytes) -> Ready<io::Result<Message>> {
    ready(Ok([&[STDIN], &data[..]].concat().into()))
}
