//! After an upgrade, copies bytes both ways. Each thread has one buffer, so a socket holds none while it is idle.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use anyhow::anyhow;
use hyper::{body::Bytes, upgrade::OnUpgrade};
use hyper_util::{rt::TokioIo, server::conn::auto::upgrade::downcast};
use prometheus_client::metrics::counter::Counter;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    task::yield_now,
    time::{Sleep, sleep},
};

use super::{Shared, forward::Seat, listen::tune};

const BUFFER_BYTES: usize = 128 << 10;
/// Once one side has finished, the other may be quiet for this long.
const HALF_CLOSED: Duration = Duration::from_secs(300);

thread_local!(static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; BUFFER_BYTES].into()));

pub trait End: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> End for T {}

#[derive(Default)]
struct Direction {
    /// What the receiver has had no room for. Nothing more is read until that is gone.
    backlog: Bytes,
    needs_flush: bool,
    has_ended: bool,
    is_closed: bool,
    /// Set at each read.
    has_moved: bool,
}

impl Direction {
    fn beginning_with(early: &[u8]) -> Self {
        // A slice would keep the whole of HTTP's buffer.
        Self { backlog: Bytes::copy_from_slice(early), ..Default::default() }
    }

    fn write(&mut self, context: &mut Context, to: &mut impl End, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.needs_flush = true;
        let written = ready!(Pin::new(to).poll_write(context, bytes))?;
        Poll::Ready(if written == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(written) })
    }

    /// Ready once the sender's end has been passed on.
    fn poll_copy(
        &mut self,
        context: &mut Context,
        from: &mut impl End,
        to: &mut impl End,
        bytes: &Counter,
    ) -> Poll<io::Result<()>> {
        while !self.is_closed {
            while !self.backlog.is_empty() {
                let written = ready!(self.write(context, to, &self.backlog.clone()))?;
                self.backlog = self.backlog.slice(written..);
            }
            if self.needs_flush {
                ready!(Pin::new(&mut *to).poll_flush(context))?;
                self.needs_flush = false;
            }
            if self.has_ended {
                ready!(Pin::new(&mut *to).poll_shutdown(context))?;
                self.is_closed = true;
                break;
            }
            let length = ready!(BUFFER.with_borrow_mut(|buffer| self.poll_relay(context, from, to, buffer)))?;
            bytes.inc_by(length as u64);
            if length == BUFFER_BYTES {
                // A flood goes behind everyone else who has a message.
                ready!(pin!(yield_now()).poll(context));
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_relay(
        &mut self,
        context: &mut Context,
        from: &mut impl End,
        to: &mut impl End,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut read = ReadBuf::new(buffer);
        ready!(Pin::new(from).poll_read(context, &mut read))?;
        let read = read.filled();
        (self.has_moved, self.has_ended) = (true, read.is_empty());
        if !self.has_ended {
            let written = if let Poll::Ready(written) = self.write(context, to, read)? { written } else { 0 };
            self.backlog = Bytes::copy_from_slice(&read[written..]);
        }
        Poll::Ready(Ok(read.len()))
    }
}

/// `ends` are the player's and the game's.
pub async fn join<Stream: End>(ends: (OnUpgrade, OnUpgrade), seat: Seat, shared: Arc<Shared>) -> anyhow::Result<()> {
    let (mut player, mut game, mut up, mut down) = Box::pin(take_over::<Stream>(ends)).await?;
    let mut patience: Option<Pin<Box<Sleep>>> = None;
    let copy = poll_fn(|context| {
        if seat.load.is_cut() {
            return Poll::Ready(Ok(()));
        }
        let is_up_over = up.poll_copy(context, &mut player, &mut game, &shared.metrics.to_games)?.is_ready();
        let is_down_over = down.poll_copy(context, &mut game, &mut player, &shared.metrics.to_players)?.is_ready();
        if is_up_over == is_down_over {
            return if is_up_over { Poll::Ready(io::Result::Ok(())) } else { Poll::Pending };
        }
        patience.take_if(|_| std::mem::take(&mut up.has_moved) | std::mem::take(&mut down.has_moved));
        patience.get_or_insert_with(|| Box::pin(sleep(HALF_CLOSED))).as_mut().poll(context).map(Ok)
    });
    Ok(copy.await?)
}

/// Takes the bare streams back from HTTP, with what it had read past the heads.
async fn take_over<Stream: End>(
    (player, game): (OnUpgrade, OnUpgrade),
) -> anyhow::Result<(Stream, TcpStream, Direction, Direction)> {
    let player =
        downcast::<TokioIo<Stream>>(player.await?).map_err(|_| anyhow!("the player's stream is of another type"))?;
    let game =
        game.await?.downcast::<TokioIo<TcpStream>>().map_err(|_| anyhow!("the game's stream is of another type"))?;
    tune(game.io.inner().into())?;
    let (up, down) = (Direction::beginning_with(&player.read_buf), Direction::beginning_with(&game.read_buf));
    Ok((player.io.into_inner(), game.io.into_inner(), up, down))
}
