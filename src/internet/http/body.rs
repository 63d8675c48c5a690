//! Captures a request's body as it arrives.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming};
use tokio::time::{Instant, timeout_at};

use crate::event::Via;
use crate::internet::call::Call;
use crate::recorder::content::{Arrival, Content};

/// Each write hands a worker over, so a body is written when this much has come, or this long after it came.
const BATCH: usize = 128 * 1024;
const BATCH_DELAY: Duration = Duration::from_millis(20);

/// Trailers are added to `headers`.
pub(super) async fn receive(mut body: Incoming, headers: &mut HeaderMap, call: &Call) -> (Content, Arrival) {
    let (mut content, mut ending) = (Content::new(call.recorder(), Via::Network), None);
    let mut batch = Vec::new();
    loop {
        let mut due = None;
        batch.clear();
        while ending.is_none() && batch.len() < BATCH {
            let frame = match due {
                Some(due) => timeout_at(due, body.frame()).await,
                None => Ok(body.frame().await),
            };
            due.get_or_insert_with(|| Instant::now() + BATCH_DELAY);
            match frame.map(|frame| frame.map(|frame| frame.map(Frame::into_data))) {
                Err(_) => break,
                Ok(None) => ending = Some(Arrival::Whole),
                Ok(Some(Err(_))) => ending = Some(Arrival::BrokenOff),
                Ok(Some(Ok(Ok(data)))) => batch.extend_from_slice(&data),
                Ok(Some(Ok(Err(trailers)))) => {
                    let trailers = trailers.trailers_ref().into_iter().flatten();
                    trailers.for_each(|(name, value)| _ = headers.append(name, value.clone()));
                }
            }
        }
        if let Some(ending) = content.append(&batch).map_or(Some(Arrival::BrokenOff), |()| ending) {
            return (content, ending);
        }
    }
}
