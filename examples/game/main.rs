//! A small WebSocket game that runs under Stadion, or alone: `cargo run --example game`.
//!
//! It listens on `$PORT` (7654 by default). With a sidecar beside it, it sends health pings and calls Ready.

mod arena;
mod sdk;

use anyhow::Result;

use crate::sdk::Sdk;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = arena::listen().await?;
    // Ready comes only now that players can connect.
    if let Some(sdk) = Sdk::from_environment() {
        tokio::spawn(sdk.clone().keep_healthy());
        tokio::spawn(sdk.ready());
    }
    arena::serve(listener).await
}
