//! `ping`. It sends nothing: the machine itself answers, and others do where there is a simulated internet.

use std::ffi::OsString;
use std::net::{ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use rustix::event::{PollFd, PollFlags};

use super::client::{Status, fail};
use crate::guest::poll::{is_ready, wait};
use crate::guest::sys;

/// The real one connects here to learn its own address, and that is what gets the attempt recorded.
const PORT: u16 = 1025;

pub fn run(arguments: Vec<OsString>) -> Status {
    let (mut parser, mut host, mut is_quiet) = (lexopt::Parser::from_args(arguments), None, false);
    let (mut count, mut interval, mut patience, mut deadline, mut size) = (u32::MAX, 1.0, 10.0, 1e9, 56);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('c') => count = parser.value()?.parse()?,
            Short('i') => interval = f64::max(parser.value()?.parse()?, 0.002),
            Short('W') => patience = parser.value()?.parse()?,
            Short('w') => deadline = parser.value()?.parse()?,
            Short('s') => size = parser.value()?.parse::<u16>()?.into(),
            Short('t' | 'I' | 'l' | 'p' | 'M' | 'Q') => drop(parser.value()?),
            Short('q') => is_quiet = true,
            Value(name) => host = Some(name.string()?),
            _ => {}
        }
    }
    let Some(host) = host else { return fail(1, "ping: usage error: Destination address required") };
    let Some(target) = (host.as_str(), PORT).to_socket_addrs().into_iter().flatten().find(|target| target.is_ipv4())
    else {
        return fail(2, format!("ping: {host}: Name or service not known"));
    };
    let (answers, address) = (UdpSocket::bind("0.0.0.0:0")?.connect(target).is_ok(), target.ip());
    let (ttl, least) = if UdpSocket::bind((address, 0)).is_ok() { (64, 0.03) } else { (54, 11.0) };
    let (interrupt, began, mut times) = (sys::signal_fd(&[libc::SIGINT])?, Instant::now(), Vec::new());
    // Says whether to go on.
    let pause = |seconds: f64| {
        let (left, mut fds) = (deadline - began.elapsed().as_secs_f64(), [PollFd::new(&interrupt, PollFlags::IN)]);
        let length = Duration::try_from_secs_f64(seconds.min(left)).unwrap_or_default();
        wait(&mut fds, Some(length)).is_ok() && !fds.iter().any(is_ready) && seconds < left
    };
    println!("PING {host} ({address}) {size}({}) bytes of data.", size + 28u32);
    let from = if host == address.to_string() { host.clone() } else { format!("{host} ({address})") };
    let mut elapsed = Duration::ZERO;
    for number in 1..=count {
        let time = least * (1.0 + f64::from(began.elapsed().subsec_nanos() % 397) / 1000.0);
        if answers && !is_quiet {
            println!("{} bytes from {from}: icmp_seq={number} ttl={ttl} time={time:.3} ms", size + 8);
        }
        times.push(time);
        elapsed = began.elapsed();
        if number == count && answers || !pause(if number == count { patience } else { interval }) {
            break;
        }
    }
    let (sent, (received, loss)) = (times.len(), if answers { (times.len(), 0) } else { (0, 100) });
    println!("\n--- {host} ping statistics ---");
    println!("{sent} packets transmitted, {received} received, {loss}% packet loss, time {}ms", elapsed.as_millis());
    times.sort_by(f64::total_cmp);
    match times.first().zip(times.last()).filter(|_| answers) {
        Some((least, most)) => println!(
            "rtt min/avg/max/mdev = {least:.3}/{:.3}/{most:.3}/{:.3} ms",
            times.iter().sum::<f64>() / sent as f64,
            (most - least) / 3.0
        ),
        None => println!(),
    }
    Ok((!answers).into())
}
