//! The listener's link against the witness's stream, over connections that break in mid-frame.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use futures::FutureExt;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, copy};

use super::*;
use crate::Locked;
use crate::guest::link::Link as Socket;
use crate::sandbox::link::{Link, Witnessed};
use crate::sandbox::transport::{Redialled, Streams};
use crate::wire::VERSION;

/// Sends each input back as content, until no more execs can come.
fn echo(execs: mpsc::Receiver<Exec>) {
    let (mut stream, mut newcomer) = (None::<Stream>, None);
    loop {
        match execs.recv_timeout(Duration::from_micros(100)) {
            Ok(exec) => newcomer = Some(exec),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
        if let Some(mut exec) = newcomer.take() {
            let mut length = 0;
            match exec.fill().and_then(|()| exec.take(&mut length)) {
                Ok(Some(Order::Resume { received })) => Stream::resume(stream.as_mut(), exec, received),
                Ok(Some(_)) => {
                    stream.insert(Stream::new(exec, length)).send(&Report::Hello { version: VERSION, session: None });
                }
                _ => newcomer = Some(exec),
            }
        }
        let Some(stream) = &mut stream else { continue };
        stream.fill().unwrap();
        while let Some(order) = stream.take().unwrap() {
            if let Order::Input { data, .. } = order {
                stream.send(&Report::Content { data });
            }
        }
        stream.flush().unwrap();
    }
}

/// A connection that breaks, and loses what is on its way, once either direction has carried its number of bytes.
fn connect(execs: &mpsc::Sender<Exec>, (up, down): (u64, u64)) -> Streams {
    let [(attach, accepted), (far, stdio)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let attach = Socket::new(attach);
    attach.send(&(), &[stdio.as_fd(), stdio.as_fd()]).unwrap();
    execs.send(Exec::accept(accepted).unwrap()).unwrap();
    far.set_nonblocking(true).unwrap();
    let (ours, near) = tokio::io::duplex(4096);
    tokio::spawn(async move {
        let ((near_input, mut near), _attach) = (tokio::io::split(near), attach);
        let (far_input, mut far) = tokio::net::UnixStream::from_std(far).unwrap().into_split();
        let (mut orders, mut reports) = (near_input.take(up), far_input.take(down));
        tokio::select! { _ = copy(&mut orders, &mut far) => {}, _ = copy(&mut reports, &mut near) => {} }
    });
    let (input, output) = tokio::io::split(ours);
    Streams::new(input, output)
}

async fn echoed(pieces: &[Vec<u8>], mut breaks: Vec<(u64, u64)>) -> Vec<Vec<u8>> {
    let (execs, coming) = mpsc::channel();
    std::thread::spawn(|| echo(coming));
    let (first, breaks) = (connect(&execs, breaks.pop().unwrap()), Mutex::new(breaks));
    let redial = move || {
        let streams = connect(&execs, breaks.locked().pop().unwrap_or((u64::MAX, u64::MAX)));
        async { Redialled::Open(streams) }.boxed()
    };
    let (mut attachment, _) = Link::over(first, 0, Some(Box::new(redial))).await.unwrap();
    let end = [b"end".to_vec()];
    pieces
        .iter()
        .chain(&end)
        .for_each(|piece| attachment.link.send(Order::Input { channel: 1, data: piece.clone().into() }));
    let mut echoed = Vec::new();
    loop {
        match attachment.witnessed.recv().await {
            Some(Witnessed::Content(data)) if data == "end" => return echoed,
            Some(Witnessed::Content(data)) => echoed.push(data.into()),
            _ => panic!("{}", attachment.link.failure()),
        }
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..crate::seeded() })]

    #[test]
    fn however_the_stream_breaks_no_byte_is_lost_or_doubled(
        lengths in prop::collection::vec(4usize..60_000, 1..30),
        breaks in prop::collection::vec((200u64..400_000, 200u64..400_000), 1..8),
    ) {
        let pieces: Vec<_> = lengths.iter().zip(0..).map(|(length, number)| vec![number; *length]).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        prop_assert!(runtime.block_on(echoed(&pieces, breaks)) == pieces);
    }
}
