//! A player of the example game.

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

pub struct Player {
    /// The name that the server gave in its greeting.
    pub server: String,
    /// The path that the server was asked for, after any rewriting on the way.
    pub path: String,
    board: Value,
    socket: WebSocketStream<Box<dyn Connection>>,
}

impl Player {
    /// Opens a WebSocket for `url` over `connection`, and reads the greeting. An `http` URL stands for its `ws` twin.
    pub async fn join(url: &str, connection: Box<dyn Connection>) -> Result<Self> {
        let url = url.strip_prefix("http").map_or_else(|| url.to_owned(), |rest| format!("ws{rest}"));
        let (mut socket, _) = client_async(&url, connection).await.with_context(|| format!("cannot join {url}"))?;
        let greeting = receive(&mut socket).await?;
        let field = |name: &str| greeting[name].as_str().map(str::to_owned).context("the first message is no greeting");
        Ok(Self { server: field("server")?, path: field("path")?, board: receive(&mut socket).await?, socket })
    }

    /// One round trip: hits the target, and returns the score once it has risen.
    pub async fn play(&mut self) -> Result<u64> {
        let before = self.board["score"].as_u64();
        self.socket.send(Message::text(self.board["target"].to_string())).await?;
        self.board = receive(&mut self.socket).await?;
        self.board["score"].as_u64().filter(|&score| Some(score) > before).context("the score did not rise")
    }
}

async fn receive(socket: &mut WebSocketStream<Box<dyn Connection>>) -> Result<Value> {
    let message = socket.next().await.context("the server closed the connection")??;
    serde_json::from_str(message.to_text()?).with_context(|| format!("the server sent {message:?}"))
}
