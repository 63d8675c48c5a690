//! The simulated internet's bounds, and what is on record when a connection goes wrong.

use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep};

use super::rig::{Record, Rig, Visit, until};
use crate::Locked;
use crate::internet::{Admitted, Route};
use crate::wire::{FIRST_DIALLED, Order, Process, Report, Stream};

fn online() -> Rig {
    Rig::new(json!({"internet": {}}), 1).0
}

fn admit(visit: &Visit, host: &str, port: u16) -> Option<Admitted> {
    visit.session.uplink()?.admit(Route::Forwarded(visit.connection.source.clone()), host.as_bytes(), port)
}

fn dial(visit: &Visit, port: u16) -> DuplexStream {
    let (near, far) = duplex(1 << 20);
    admit(visit, "far.test", port).unwrap().spawn(far);
    near
}

/// Sends all of it, and returns the answer.
async fn exchange(visit: &Visit, port: u16, sent: &[u8]) -> String {
    let (mut client, mut answer) = (dial(visit, port), Vec::new());
    client.write_all(sent).await.unwrap();
    client.shutdown().await.unwrap();
    client.read_to_end(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer).into()
}

fn dialler() -> Process {
    Process { pid: 7, ppid: 1, uid: 0, executable: "/bin/x".into(), argv: vec![], truncated: false }
}

fn gaps(record: &Record) -> String {
    json!(record.field("evidence.gap", "detail")).to_string()
}

#[tokio::test(start_paused = true)]
async fn what_follows_a_request_is_recorded_whatever_it_is() {
    let rig = online();
    let visit = rig.visit(1);
    let chunked = "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nLate: secret\r\n\r\n";
    exchange(&visit, 80, format!("{chunked}GET /b HTTP/1.1\r\n\r\n\0garbage").as_bytes()).await;
    exchange(&visit, 80, b"GET /c HTTP/1.0\r\n\r\nafterwards").await;
    exchange(&visit, 25, b"QUIT\r\nafter mail").await;
    exchange(&visit, 443, b"\x16\x03\x01\0\x01x").await;
    let record = visit.leave();
    record.end_reason().await;
    assert_eq!(record.field("http.", "url"), ["http://far.test/a", "http://far.test/b", "http://far.test/c"]);
    assert!(record.field("http.", "headers")[0].as_str().unwrap().contains("late: secret"));
    assert_eq!(
        record.field("network.sent", "data"),
        ["\0garbage", "afterwards", "QUIT\r\n", "after mail", "\x16\x03\x01\0\x01x"]
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_service_cannot_take_is_kept_from_its_first_byte() {
    let rig = online();
    let visit = rig.visit(1);
    let sent = [
        (80, "GET /shell?echo+x>y HTTP/1.1\r\nHost: a\r\n\r\n"),
        (80, "POST / HTTP/1.1\r\nContent-Length: abc\r\n\r\nbody"),
        (80, "GET /old\r\n"),
        (53, "\0\0secret"),
    ];
    for (port, data) in sent {
        exchange(&visit, port, data.as_bytes()).await;
    }
    exchange(&visit, 25, "NOOP\r\n".repeat(700).as_bytes()).await;
    let record = visit.leave();
    record.end_reason().await;
    assert_eq!(record.field("network.sent", "data")[..4], sent.map(|(_, data)| data));
    assert!(record.events("evidence.gap").len() == 1 && gaps(&record).contains("SMTP dialogue"));
}

#[tokio::test(start_paused = true)]
async fn what_is_sent_after_a_silence_is_recorded_for_as_long_as_the_connection_takes_it() {
    let rig = Rig::new(json!({"internet": {}, "limits": {"idleTimeout": "1h"}}), 1).0;
    let bad_handshake = "\x16\x03\x01\0\x04\x02\0\0\0";
    for opening in ["", "hello\n", "GET / HTTP/1.0\r\n\r\n", "HELO a\r\nQUIT\r\n", bad_handshake] {
        let visit = rig.visit(1);
        let mut client = dial(&visit, 4444);
        client.write_all(opening.as_bytes()).await.unwrap();
        for beacon in ["one", "two"] {
            sleep(Duration::from_secs(45)).await;
            client.write_all(beacon.as_bytes()).await.unwrap();
        }
        drop(client);
        let record = visit.leave();
        record.end_reason().await;
        let sent = record.field("network.sent", "data");
        assert!(sent.ends_with(&[json!("one"), json!("two")]) && gaps(&record) == "[]", "{opening:?}: {sent:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_fails_is_kept_as_first_bytes_however_it_came() {
    let rig = online();
    for rest in ["payload".into(), "x".repeat(5000)] {
        let visit = rig.visit(1);
        let mut client = dial(&visit, 443);
        client.write_all(b"\x16\x03").await.unwrap();
        sleep(Duration::from_secs(2)).await;
        client.write_all(rest.as_bytes()).await.unwrap();
        drop(client);
        let record = visit.leave();
        record.end_reason().await;
        assert_eq!(record.field("network.sent", "data"), [format!("\x16\x03{rest:.4094}")]);
        assert_eq!(gaps(&record).contains("first 4096 bytes"), rest.len() > 4094);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_is_greeted_only_where_the_server_speaks_first() {
    let rig = online();
    let visit = rig.visit(1);
    for (port, start) in [(21, "220 "), (22, "SSH-"), (23, "logi"), (110, "+OK "), (143, "* OK"), (4444, "")] {
        let mut greeting = String::new();
        dial(&visit, port).take(4).read_to_string(&mut greeting).await.unwrap();
        assert_eq!(greeting, start);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_has_a_hundred_recipients_and_the_record_says_so() {
    let rig = online();
    let visit = rig.visit(1);
    let dialogue = format!("HELO a\r\nMAIL FROM:<a>\r\n{}DATA\r\n.\r\n", "RCPT TO:<b>\r\n".repeat(101));
    assert_eq!(exchange(&visit, 25, dialogue.as_bytes()).await.matches("\n452 ").count(), 1);
    assert_eq!(visit.record.field("mail.sent", "to"), [json!(vec!["b"; 100])]);
    assert!(gaps(&visit.record).contains("100 recipients"));
}

#[tokio::test(start_paused = true)]
async fn an_envelope_that_is_not_utf8_is_kept_exactly() {
    let rig = online();
    let visit = rig.visit(1);
    exchange(&visit, 25, b"HELO a\r\nMAIL FROM:<\xff>\r\nRCPT TO:<b>\r\nRCPT TO:<\xfe>\r\nDATA\r\n.\r\n").await;
    assert_eq!(visit.record.field("mail.sent", "from_base64"), ["/w=="]);
    assert_eq!(visit.record.field("mail.sent", "to_base64"), [json!(["Yg==", "/g=="])]);
}

#[test]
fn a_diallers_program_that_is_not_utf8_is_kept_exactly() {
    let recorded = |process| json!(crate::recorder::observe::dialler(process))["executable_base64"].clone();
    assert_eq!(recorded(Process { executable: b"/\xff".to_vec().into(), ..dialler() }), "L/8=");
    assert_eq!(recorded(dialler()), json!(null));
}

#[tokio::test(start_paused = true)]
async fn starttls_is_taken_once_even_if_no_tls_follows() {
    let rig = online();
    let visit = rig.visit(1);
    let (mut client, mut replies) = (dial(&visit, 25), String::new());
    for _ in 0..2 {
        client.write_all(b"STARTTLS\r\n").await.unwrap();
        sleep(Duration::from_secs(2)).await;
    }
    client.shutdown().await.unwrap();
    client.read_to_string(&mut replies).await.unwrap();
    assert_eq!(replies.lines().map(|line| &line[..3]).collect::<Vec<_>>(), ["220", "220", "454"]);
}

#[tokio::test(start_paused = true)]
async fn the_record_says_when_a_query_held_more_than_its_name_and_options() {
    let rig = online();
    for extra in [64, 65] {
        let visit = rig.visit(1);
        let query = [&b"id\x01\0\0\x01\0\0\0\0\0\0\x04test\0\0\x01\0\x01"[..], &vec![0; extra]].concat();
        exchange(&visit, 53, &[&[0, query.len() as u8], &query[..]].concat()).await;
        assert!(visit.record.field("network.answered", "target").contains(&json!("test")));
        assert_eq!(gaps(&visit.record).contains("DNS query"), extra > 64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_forward_whose_server_does_not_read_is_closed_and_so_frees_its_connection() {
    let rig = online();
    let (visit, began, (mut client, near), (far, _unread)) = (rig.visit(1), Instant::now(), duplex(64), duplex(64));
    let joining = admit(&visit, "localhost", 80).unwrap().join(near, far, || {});
    assert!(tokio::join!(joining, client.write_all(&[0; 1000])).1.is_err());
    assert!(began.elapsed().as_secs() == 5 && gaps(&visit.record).contains("took nothing"));
    assert_eq!(visit.record.field("file.captured", "incomplete"), [true]);
}

#[tokio::test(start_paused = true)]
async fn a_body_or_a_message_that_breaks_off_is_kept_as_far_as_it_came() {
    let rig = online();
    let visit = rig.visit(1);
    let mut clients = [dial(&visit, 80), dial(&visit, 2500)];
    clients[0].write_all(b"PUT /a HTTP/1.1\r\nContent-Length: 99\r\n\r\nhalf a body").await.unwrap();
    clients[1].write_all(b"HELO a\r\nMAIL FROM:<a>\r\nRCPT TO:<b>\r\nDATA\r\nhalf a message").await.unwrap();
    let record = visit.leave();
    record.end_reason().await;
    let mut kept: Vec<_> = record.events("file.captured").iter().map(|event| rig.capture(event)).collect();
    kept.sort();
    assert_eq!(kept, [&b"half a body"[..], b"half a message"]);
    assert_eq!(record.field("file.captured", "incomplete"), [true, true]);
    assert_eq!((record.events("http.").len(), record.events("mail.sent").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_recorded_is_not_answered() {
    let rig = online();
    let visit = rig.visit(1);
    rig.fail_disk_after(Some(0));
    assert_eq!(exchange(&visit, 80, b"GET / HTTP/1.0\r\n\r\n").await, "");
}

#[tokio::test(start_paused = true)]
async fn a_connection_ends_when_it_is_silent_and_however_slowly_it_goes_on() {
    let rig = Rig::new(json!({"internet": {}, "limits": {"idleTimeout": "1h"}}), 1).0;
    let (visit, began) = (rig.visit(1), Instant::now());
    let mut silent = dial(&visit, 80);
    silent.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    silent.read_to_end(&mut Vec::new()).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 60);
    let mut slow = dial(&visit, 25);
    while slow.write_all(b"NOOP\r\n").await.is_ok() {
        sleep(Duration::from_secs(7)).await;
    }
    assert!((660..670).contains(&began.elapsed().as_secs()));
    assert!(gaps(&visit.record).contains("60 s in which") && gaps(&visit.record).contains("10 minutes"));
    assert_eq!(visit.record.field("network.sent", "data")[0], "GET / HTTP/1.1\r\n");
}

#[tokio::test(start_paused = true)]
async fn forwards_are_bounded_for_a_session_and_for_the_listener_and_in_their_targets() {
    let rig = online();
    let visits: Vec<_> = (1..=9).map(|source| rig.visit(source)).collect();
    let held = |visit| std::iter::from_fn(|| admit(visit, "far.test", 80)).collect::<Vec<_>>();
    let all: Vec<_> = visits.iter().map(held).collect();
    assert_eq!(all.iter().map(Vec::len).collect::<Vec<_>>(), [32, 32, 32, 32, 32, 0, 0, 0, 0]);
    assert!(gaps(&visits[8].record).contains("too many connections"));
    drop(all);
    assert_eq!((1..2000).filter(|port| admit(&visits[8], "far.test", *port).is_some()).count(), 1024);
    assert!(admit(&visits[8], "far.test", 1).is_some() && gaps(&visits[8].record).contains("1024 targets"));
}

#[tokio::test(start_paused = true)]
async fn a_session_sends_a_gibibyte_and_no_more() {
    let rig = online();
    let visit = rig.visit(1);
    let (mut client, piece, mut sent) = (dial(&visit, 4444), vec![0; 1 << 20], 0);
    while client.write_all(&piece).await.is_ok() {
        sent += 1;
    }
    assert!((1024..=1025).contains(&sent) && gaps(&visit.record).contains("1 GiB"));
    assert!(admit(&visit, "far.test", 80).is_none());
}

#[tokio::test(start_paused = true)]
async fn sessions_share_the_bounds_on_bytes_and_on_targets() {
    let rig = online();
    let visits = [1; 5].map(|source| rig.visit(source));
    let taken = visits.each_ref().map(|visit| visit.session.uplink().unwrap().take_bytes(1 << 30));
    assert!(taken == [true, true, true, true, false] && gaps(&visits[4].record).contains("bytes for this hour"));

    let fill = |visit: &Visit| (1..=1024).take_while(|port| admit(visit, "far.test", *port).is_some()).count();
    let visits: Vec<_> = (2..68).map(|source| rig.visit(source)).collect();
    assert_eq!(visits.iter().map(fill).skip(63).collect::<Vec<_>>(), [1024, 520, 8]);
    assert!(gaps(&visits[65].record).contains("65536 targets"));
    for visit in visits {
        visit.leave().end_reason().await;
    }
    assert_eq!(fill(&rig.visit(99)), 1024);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_a_box_lets_through_past_its_bound_is_closed_and_recorded() {
    let (rig, pool) = Rig::new(json!({"internet": {}}), 1);
    let visit = rig.visit(1);
    visit.output("echo a").await;
    let witness = pool.pod(0).witness.clone();
    for channel in FIRST_DIALLED..=FIRST_DIALLED + 144 {
        witness.0.locked().report(Report::Dialled { channel, host: "far.test".into(), port: 81, process: dialler() });
    }
    until(|| witness.has_got(|order| *order == Order::Hangup { channel: FIRST_DIALLED + 144 })).await;
    assert_eq!(visit.record.field("network.attempted", "target"), ["far.test:81"]);
    assert!(gaps(&visit.record).contains("too many connections"));
}

#[tokio::test(start_paused = true)]
async fn a_box_is_answered_over_its_stream_and_told_to_refuse_once_the_session_has_had_its_share() {
    let (rig, pool) = Rig::new(json!({"internet": {}}), 1);
    let visit = rig.visit(1);
    visit.output("echo a").await;
    let (witness, channel) = (pool.pod(0).witness.clone(), FIRST_DIALLED);
    witness.0.locked().report(Report::Dialled { channel, host: "far.test".into(), port: 81, process: dialler() });
    witness.0.locked().report(Report::Output {
        channel,
        stream: Stream::Stdout,
        data: "GET / HTTP/1.0\r\n\r\n".into(),
    });
    until(|| witness.has_got(|order| *order == Order::InputEnd { channel })).await;
    assert!(witness.has_got(|order| matches!(order, Order::Input { data, .. } if data.starts_with(b"HTTP/1.0 200"))));
    assert_eq!(visit.record.field("http.", "process"), [json!({"pid": 7, "uid": 0, "executable": "/bin/x"})]);

    assert_eq!(std::iter::from_fn(|| admit(&visit, "far.test", 80)).map(drop).count(), 19_998);
    until(|| witness.has_got(|order| *order == Order::Offline)).await;
    assert!(gaps(&visit.record).contains("20000 connections"));
}
