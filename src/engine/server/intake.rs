//! Reads each request's body before its handler runs, within a deadline and a share of memory.

use std::{cell::Cell, pin::pin, time::Duration};

use axum::body::Body;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use tokio::time::timeout;

use super::Limits;
use crate::engine::{Limiter, Place};

const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// For one client, and for all.
const REQUESTS: (usize, usize) = (1024, 2048);
/// A request brings room for this much of its body, so small ones get through whatever large ones do.
const BLOCK_BYTES: usize = 16 << 10;
/// Further blocks: 16 MiB for one client, and 24 MiB for all.
const BLOCKS: (usize, usize) = (1024, 1536);

type Refusal = (StatusCode, &'static str);
const BUSY: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "too many requests are under way; try again");
const STALLED: Refusal = (StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 10 s");

tokio::task_local!(static PLACE: Cell<Option<Place>>);

/// Runs a request's handler, which holds `place` until it ends or steps aside.
pub async fn holding<T>(place: Place, handler: impl Future<Output = T>) -> T {
    PLACE.scope(Cell::new(Some(place)), handler).await
}

/// Gives this request's place to another. For one that will wait for long, within a limit of its own.
pub fn step_aside() {
    _ = PLACE.try_with(Cell::take);
}

pub struct Intake {
    limits: Limits,
    requests: Limiter,
    blocks: Limiter,
}

impl Intake {
    pub fn new(limits: Limits) -> Self {
        Self { limits, requests: Limiter::new(REQUESTS.0, REQUESTS.1), blocks: Limiter::new(BLOCKS.0, BLOCKS.1) }
    }

    /// The first place is the request's, and any others are for its body. They must be held until the request is answered.
    pub async fn receive<B>(&self, request: Request<B>, client: &str) -> Result<(Request<Body>, Vec<Place>), Refusal>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static,
    {
        let mut places = vec![self.requests.of(client).try_enter().ok_or(BUSY)?];
        if self.limits.streams.contains(&request.uri().path()) {
            return Ok((request.map(Body::new), places));
        }
        let (head, body) = request.into_parts();
        let read = async {
            let (mut body, mut bytes) = (pin!(body), Vec::new());
            while bytes.len() <= self.limits.body_bytes
                && let Some(frame) = body.frame().await
            {
                let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body broke off"))?;
                bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                while places.len() * BLOCK_BYTES < bytes.len() {
                    places.push(self.blocks.of(client).try_enter().ok_or(BUSY)?);
                }
            }
            Ok(bytes)
        };
        let bytes = timeout(BODY_DEADLINE, read).await.unwrap_or(Err(STALLED))?;
        Ok((Request::from_parts(head, bytes.into()), places))
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, future::join_all, stream};

    use super::*;

    fn sending(bytes: usize, stalls: bool) -> Request<Body> {
        let start = stream::iter([Ok::<_, std::io::Error>(vec![0; bytes])]);
        Request::new(Body::from_stream(start.chain(stream::pending().take(stalls.into()))))
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_bodies_hold_bounded_memory_for_a_while_and_others_get_through() {
        let intake = Intake::new(Limits::API);
        let status =
            async |request, client| intake.receive(request, client).await.err().map(|refusal| refusal.0.as_u16());
        let stalled = join_all((0..25).map(|_| status(sending(1 << 20, true), "a")));
        let (stalled, small, others) =
            tokio::join!(stalled, status(sending(100, false), "a"), status(sending(1 << 20, false), "b"));
        let count = |code| stalled.iter().filter(|status| **status == Some(code)).count();
        assert_eq!((count(408), count(503), small, others), (16, 9, None, None));
    }
}
