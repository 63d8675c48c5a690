//! The TCP connections between the box and the listener, each a channel with the credit that paces it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Buf;
use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::stream::Stream;
use super::wake::Interest;
use crate::wire::{self, Answer, CHUNK, Channel, FIRST_DIALLED, Order, Process, Raw, Report, WINDOW};

/// Loopback answers at once, unless the server's queue is full. Each tick then looks again.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long one that the listener has closed may take no input, before the rest of that is dropped.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most connections into the box.
const MAX_FORWARDS: usize = 128;

/// The far end of a connection that a visitor's process has made.
pub struct Dialled {
    pub socket: TcpStream,
    pub host: Raw,
    pub port: u16,
    pub process: Process,
    /// Counts it as open.
    pub place: Arc<()>,
}

#[derive(Default)]
pub struct Connections {
    open: BTreeMap<Channel, Connection>,
    connecting: Vec<Connecting>,
    dialled: u32,
}

struct Connecting {
    id: u32,
    channel: Channel,
    socket: TcpStream,
    began: Instant,
}

struct Connection {
    socket: TcpStream,
    unwritten: VecDeque<Raw>,
    owed_credit: u32,
    /// When input was last written.
    progressed: Instant,
    credit: u32,
    next: Next,
    output_ended: bool,
    _place: Option<Arc<()>>,
}

/// What follows once all input is written.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Wait,
    Shutdown,
    Close,
}

impl Connections {
    pub fn accept(&mut self, Dialled { socket, host, port, process, place }: Dialled, stream: &mut Stream) {
        let channel = FIRST_DIALLED | self.dialled;
        self.dialled = self.dialled.wrapping_add(1);
        stream.send(&Report::Dialled { channel, host, port, process });
        self.open.insert(channel, Connection::new(socket, Some(place)));
    }

    /// Answers the question `id` once that has worked or failed. The witness is outside the box's filters, and so
    /// dials nothing but loopback.
    pub fn connect(&mut self, id: u32, channel: Channel, address: SocketAddr) -> io::Result<()> {
        let is_loopback = address.is_ipv4() && address.ip().is_loopback();
        if !is_loopback || self.open.range(..FIRST_DIALLED).count() + self.connecting.len() >= MAX_FORWARDS {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &address)
            .or_else(|error| if error == Errno::INPROGRESS { Ok(()) } else { Err(error) })?;
        self.connecting.push(Connecting { id, channel, socket: socket.into(), began: Instant::now() });
        Ok(())
    }

    /// Hands back an order that is for no connection.
    pub fn obey(&mut self, order: Order) -> Option<Order> {
        use Order::{Credit, Hangup, Input, InputEnd};
        let (Input { channel, .. } | InputEnd { channel } | Credit { channel, .. } | Hangup { channel }) = &order
        else {
            return Some(order);
        };
        let Some(connection) = self.open.get_mut(channel) else { return Some(order) };
        match order {
            Input { data, .. } => connection.unwritten.push_back(data),
            Credit { bytes, .. } => connection.credit = connection.credit.saturating_add(bytes),
            InputEnd { .. } => connection.next = Next::Shutdown,
            _ => (connection.next, connection.output_ended) = (Next::Close, true),
        }
        None
    }

    pub fn clear(&mut self) {
        self.open.clear();
        self.connecting.clear();
    }

    /// Whether all that the box has sent is on its way to the listener.
    pub fn are_drained(&self) -> bool {
        self.open.values().all(|connection| connection.output_ended)
    }

    pub fn interests(&self, stream_has_room: bool) -> impl Iterator<Item = Interest<'_>> {
        self.open.values().filter_map(move |connection| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, stream_has_room && connection.may_read());
            flags.set(PollFlags::OUT, !connection.unwritten.is_empty());
            (!flags.is_empty()).then(|| (connection.socket.as_fd(), flags))
        })
    }

    pub fn advance(&mut self, stream: &mut Stream) {
        for connecting in std::mem::take(&mut self.connecting) {
            let Connecting { id, channel, began, .. } = connecting;
            if connecting.socket.peer_addr().is_ok() {
                self.open.insert(channel, Connection::new(connecting.socket, None));
                stream.send(&Report::Answer { id, answer: Answer::Yes });
            } else if began.elapsed() < CONNECT_TIMEOUT && matches!(connecting.socket.take_error(), Ok(None)) {
                self.connecting.push(connecting);
            } else {
                stream.send(&Report::Answer { id, answer: Answer::No });
            }
        }
        self.open.retain(|&channel, connection| {
            connection.write(channel, stream);
            connection.read(channel, stream);
            connection.next != Next::Close
                || !connection.unwritten.is_empty() && connection.progressed.elapsed() < CLOSE_TIMEOUT
        });
    }
}

impl Connection {
    fn new(socket: TcpStream, place: Option<Arc<()>>) -> Self {
        let _ = socket.set_nodelay(true);
        let (unwritten, next) = (VecDeque::new(), Next::Wait);
        Self {
            socket,
            unwritten,
            owed_credit: 0,
            progressed: Instant::now(),
            credit: WINDOW,
            next,
            output_ended: false,
            _place: place,
        }
    }

    fn may_read(&self) -> bool {
        self.credit > 0 && !self.output_ended
    }

    fn write(&mut self, channel: Channel, stream: &mut Stream) {
        while let Some(data) = self.unwritten.front_mut() {
            let written = match self.socket.write(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => written.unwrap_or(data.len()),
            };
            self.owed_credit += written as u32;
            self.progressed = Instant::now();
            data.advance(written);
            self.unwritten.pop_front_if(|data| data.is_empty());
        }
        // Where the reader is what holds things up, the listener must hear that it still reads.
        if self.owed_credit >= WINDOW / 2 || self.owed_credit > 0 && !self.unwritten.is_empty() {
            stream.send(&Report::Credit { channel, bytes: std::mem::take(&mut self.owed_credit) });
        }
        if self.next == Next::Shutdown && self.unwritten.is_empty() {
            self.next = Next::Wait;
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    /// One read a turn shares the stream fairly.
    fn read(&mut self, channel: Channel, stream: &mut Stream) {
        if !self.may_read() || !stream.has_room() {
            return;
        }
        let mut data = Vec::with_capacity(CHUNK.min(self.credit as usize));
        match rustix::io::read(&self.socket, spare_capacity(&mut data)) {
            Ok(length @ 1..) => {
                self.credit = self.credit.saturating_sub(length as u32);
                stream.send(&Report::Output { channel, stream: wire::Stream::Stdout, data: data.into() });
            }
            Err(Errno::AGAIN) => {}
            _ => {
                self.output_ended = true;
                stream.send(&Report::OutputEnd { channel });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::TcpListener;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::guest::link;
    use crate::wire::Decoder;

    /// A connection that has more input than its socket takes, its client, the stream, and the listener's end of that.
    fn clogged() -> (Connections, TcpStream, Stream, UnixStream) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let (client, far) = (TcpStream::connect(server.local_addr().unwrap()).unwrap(), server.accept().unwrap().0);
        far.set_nonblocking(true).unwrap();
        rustix::net::sockopt::set_socket_send_buffer_size(&far, 4096).unwrap();
        rustix::net::sockopt::set_socket_recv_buffer_size(&client, 4096).unwrap();
        let ((attach, witness), (pipe, listener)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        link::send(&attach, &(), &[pipe.as_fd(), pipe.as_fd()]).unwrap();
        let mut connections = Connections::default();
        connections.open.insert(1, Connection::new(far, None));
        connections.obey(Order::Input { channel: 1, data: vec![0; WINDOW as usize].into() });
        (connections, client, Stream::new(super::super::exec::Exec::accept(witness).unwrap(), 0), listener)
    }

    #[test]
    fn the_listener_hears_of_the_little_that_a_slow_reader_has_taken() {
        let (mut connections, _client, mut stream, mut listener) = clogged();
        connections.advance(&mut stream);
        stream.flush().unwrap();
        drop(stream);
        let (mut reports, mut decoder) = (Vec::new(), Decoder::for_orders());
        listener.read_to_end(&mut reports).unwrap();
        decoder.feed(&reports);
        assert!(matches!(decoder.take().unwrap(), Some(Report::Credit { bytes, .. }) if bytes < WINDOW / 2));
    }

    #[test]
    fn a_closed_connection_is_let_go_once_its_client_has_stopped_reading() {
        let (mut connections, _client, mut stream, _listener) = clogged();
        connections.obey(Order::Hangup { channel: 1 });
        connections.advance(&mut stream);
        assert_eq!(connections.open.len(), 1);
        // The kernel may yet take a little, which counts as reading.
        for _ in 0..100 {
            connections.open.values_mut().for_each(|open| open.progressed = Instant::now() - CLOSE_TIMEOUT);
            connections.advance(&mut stream);
        }
        assert!(connections.open.is_empty());
    }

    #[test]
    fn nothing_but_loopback_is_dialled() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let (mut connections, port) = (Connections::default(), server.local_addr().unwrap().port());
        let unspecified = connections.connect(1, 1, ([0, 0, 0, 0], port).into());
        assert_eq!(unspecified.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        connections.connect(1, 1, server.local_addr().unwrap()).unwrap();
    }
}
