//! The game: players share a board, and score by hitting its one lit cell.
//!
//! The server greets with `{"server", "path"}`, and sends `{"target", "score"}` then and after every hit.
//! A player sends a cell's number.

use std::env;

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket, rejection::WebSocketUpgradeRejection},
    },
    http::Uri,
    response::{Html, IntoResponse, Response},
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

const CELLS: u8 = 16;
const LONGEST_MESSAGE: usize = 128;

#[derive(Clone, Copy, Default, Serialize)]
struct Board {
    target: u8,
    score: u64,
}

impl Board {
    /// Returns whether `cell` was the target.
    fn hit(&mut self, cell: u8) -> bool {
        let is_target = cell == self.target;
        if is_target {
            *self = Self { target: (cell + fastrand::u8(1..CELLS)) % CELLS, score: self.score + 1 };
        }
        is_target
    }
}

pub async fn listen() -> Result<TcpListener> {
    let port = env::var("PORT").map_or(Ok(7654), |port| port.parse()).context("PORT must be a port number")?;
    let listener = TcpListener::bind((env::var("LISTEN_IP").as_deref().unwrap_or("0.0.0.0"), port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    println!("listening on http://localhost:{}", listener.local_addr()?.port());
    Ok(listener)
}

/// Serves until SIGTERM. Every path is the same game, so it works whether or not a proxy strips a prefix.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let game = Router::new().fallback(page_or_socket).with_state(watch::Sender::new(Board::default()));
    tokio::select! {
        ended = axum::serve(listener, game) => Ok(ended?),
        _ = terminate.recv() => Ok(()),
    }
}

async fn page_or_socket(
    State(board): State<watch::Sender<Board>>,
    uri: Uri,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let Ok(upgrade) = upgrade else { return Html(include_str!("page.html")).into_response() };
    upgrade.max_frame_size(LONGEST_MESSAGE).max_message_size(LONGEST_MESSAGE).on_upgrade(async move |socket| {
        // An error only means that the player has left.
        let _ = play(socket, &board, uri.path()).await;
    })
}

async fn play(mut socket: WebSocket, board: &watch::Sender<Board>, path: &str) -> Result<()> {
    // A GameServer's pod has the server's name.
    let server = env::var("HOSTNAME").unwrap_or_else(|_| "local".into());
    socket.send(Message::text(json!({"server": server, "path": path}).to_string())).await?;
    let mut changes = board.subscribe();
    changes.mark_changed();
    loop {
        tokio::select! {
            _ = changes.changed() => {
                let now = *changes.borrow_and_update();
                socket.send(Message::text(serde_json::to_string(&now)?)).await?;
            }
            message = socket.recv() => {
                if let Message::Text(text) = message.context("closed")?? && let Ok(cell) = text.parse() {
                    board.send_if_modified(|board| board.hit(cell));
                }
            }
        }
    }
}
