//! Records a forward to a server in the box. It is a way in, as a shell is, so each direction is captured whole.

use super::call::{Call, Io};
use super::relay::relay;
use crate::event::{Text, Via};
use crate::recorder::content::Content;
use crate::wire::FIRST_BYTES;

pub(super) async fn join(call: &Call, visitor: impl Io, server: impl Io, on_traffic: impl Fn() + Send) {
    let [mut sent, mut answered] = [(); 2].map(|()| Content::new(call.recorder(), Via::Network));
    let (to_box, from_box) = (&mut sent, &mut answered);
    let sending = move |data: &[u8]| {
        on_traffic();
        if to_box.length() == 0 {
            call.sent("loopback", data.get(..FIRST_BYTES).unwrap_or(data))?;
        }
        to_box.append(data)
    };
    let arrival = relay(call, visitor, server, sending, |data| from_box.append(data)).await;
    for (content, direction) in [(sent, "sent"), (answered, "answered")] {
        let url = Text::from(format!("tcp://{}/{direction}", call.target().lossy()));
        call.captured(content.finish(url, arrival));
    }
}
