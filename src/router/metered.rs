//! A body on its way through: counted, cut with its server's network, and perhaps given up on.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Sleep, sleep};

use super::table::Load;

#[derive(Debug, thiserror::Error)]
#[error("the body stopped coming")]
pub struct Stalled;

pub struct Metered<Held> {
    body: Incoming,
    held: Held,
    bytes: Counter,
    longest_pause: Option<Duration>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl<Held> Metered<Held> {
    pub fn new(body: Incoming, held: Held, bytes: Counter, longest_pause: Option<Duration>) -> Self {
        Self { body, held, bytes, longest_pause, pause: None }
    }
}

impl<Held: AsRef<Load> + Unpin> Body for Metered<Held> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.held.as_ref().is_cut() {
            return Poll::Ready(Some(Err("the server's network is disabled".into())));
        }
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            let Some(longest) = self.longest_pause else { return Poll::Pending };
            ready!(self.pause.get_or_insert_with(|| Box::pin(sleep(longest))).as_mut().poll(context));
            return Poll::Ready(Some(Err(Stalled.into())));
        };
        self.pause = None;
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            self.bytes.inc_by(data.len() as u64);
        }
        Poll::Ready(frame.map(|frame| Ok(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
