//! Agones' own SDKs. `tests/sdk-clients/run` builds them and runs these tests.

use std::{env, path::Path, process::Command};

use super::process::{NAME, Sidecar};
use crate::support::{Test, prelude::*};

const RUST_CLIENT: &str = "RUST_SDK_CLIENT";
const CALLS: &str = "ready,allocate,shutdown,health,reserve,gameserver,watch,setlabel,setannotation,getcounter,\
    updatecounter,setcountcounter,setcapacitycounter,getlist,updatelist,addlistvalue,removelistvalue";

pub fn tests() -> Vec<Test> {
    if env::var_os(RUST_CLIENT).is_none() {
        return Vec::new();
    }
    vec![
        Test::plain(module_path!(), "rust", || makes_every_call(&mut Command::new(env::var(RUST_CLIENT)?))),
        Test::plain(module_path!(), "node", || {
            makes_every_call(Command::new("node").arg(project::file("tests/sdk-clients/node/client.js")))
        }),
        Test::new(module_path!(), "rust_in_a_pod", |t| Box::pin(rust_in_a_pod(t))).containers(),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn makes_every_call(client: &mut Command) -> Result<()> {
    let mut sidecar = Sidecar::start(&["--test", CALLS, "--timeout=120"]).await?;
    client.env("AGONES_SDK_GRPC_PORT", sidecar.grpc.port().to_string()).text()?;
    sidecar.terminate()?;
    ensure!(sidecar.exited().await?.success(), "{}", sidecar.log());
    Ok(())
}

async fn rust_in_a_pod(t: &World) -> Result<()> {
    const IMAGE: &str = "sdk-client:test";
    image::load(IMAGE, Path::new(&env::var(RUST_CLIENT)?), &[])?;
    let server = Server::real().container(json!({"image": IMAGE})).spec(json!({
        "health": {"initialDelaySeconds": 120},
        "counters": {"rooms": {"count": 1, "capacity": 10}},
        "lists": {"players": {"capacity": 100, "values": ["test0", "test1", "test2"]}},
    }));
    // The finalizer keeps the last version to look at.
    t.apply(&merged(server.named(NAME), json!({"metadata": {"finalizers": ["example.com/keep"]}}))).await?;
    let server = t.wait_for_state(NAME, "Shutdown").await?;
    assert_eq!(server.annotation("agones.dev/sdk-uid"), Some(server.uid()));
    assert_eq!(server["status"]["counters"]["rooms"], json!({"count": 15, "capacity": 20}));
    assert_eq!(server["status"]["lists"]["players"], json!({"capacity": 4, "values": ["test0", "test2", "new"]}));
    Ok(())
}
