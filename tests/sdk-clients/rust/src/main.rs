//! Makes every stable and beta call through the official crate, and checks the answers.
//!
//! The server needs the counter `rooms` and the list `players` of local mode.

use std::time::Duration;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut sdk = agones::Sdk::new(None, None).await?;
    let pings = sdk.health_check();
    pings.send(()).await?;
    let mut watch = sdk.watch_gameserver().await?;
    let mut until_state = async |state: &str| {
        while watch.message().await.unwrap().unwrap().status.unwrap().state != state {}
    };

    sdk.reserve(Duration::from_secs(1)).await?;
    until_state("Reserved").await;
    until_state("Ready").await;
    sdk.ready().await?;
    sdk.allocate().await?;
    until_state("Allocated").await;

    let metadata = sdk.get_gameserver().await?.object_meta.unwrap();
    sdk.set_label("created", metadata.creation_timestamp.to_string()).await?;
    sdk.set_annotation("uid", &metadata.uid).await?;
    assert!(sdk.set_label("no/slash", "x").await.is_err());

    let mut beta = sdk.beta().clone();
    beta.set_counter_capacity("rooms", 20).await?;
    beta.set_counter_count("rooms", 12).await?;
    beta.increment_counter("rooms", 5).await?;
    beta.decrement_counter("rooms", 2).await?;
    assert!(beta.increment_counter("rooms", 6).await.is_err());
    assert_eq!((beta.get_counter_count("rooms").await?, beta.get_counter_capacity("rooms").await?), (15, 20));

    beta.set_list_capacity("players", 4).await?;
    beta.append_list_value("players", "new").await?;
    assert!(beta.append_list_value("players", "fifth").await.is_err());
    beta.delete_list_value("players", "test1").await?;
    assert_eq!(beta.get_list_values("players").await?, ["test0", "test2", "new"]);

    let refusal = sdk.alpha().clone().get_player_count().await.unwrap_err();
    assert!(format!("{refusal:?}").contains("Unimplemented"), "{refusal:?}");

    sdk.shutdown().await?;
    Ok(())
}
