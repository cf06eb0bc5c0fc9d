//! Container images made of one program and the libraries it links.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::json;

use crate::Run;

/// The name that `manifests/install.yaml` uses.
pub const STADION: &str = concat!("stadion:", env!("CARGO_PKG_VERSION"));
/// The example game.
pub const GAME: &str = "stadion-game:example";
/// The example game with controls for tests.
pub const PUPPET: &str = "stadion-puppet:test";
/// Does nothing, for ever.
pub const PAUSE: &str = "localhost/pause:1";

/// Gives the real node an image whose entry point is `program`, at the root, with `arguments`.
pub fn load(name: &str, program: &Path, arguments: &[&str]) -> Result<()> {
    let scratch = tempfile::tempdir_in("/run")?;
    let (work, root) = (scratch.path(), scratch.path().join("root"));
    let entry_point = format!("/{}", program.file_name().context("the program has no name")?.display());
    // ldd fails on a static program, which needs no libraries.
    let linked = Command::new("ldd").arg(program).text().unwrap_or_default();
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/')).map(|path| (Path::new(path), path));
    for (from, to) in libraries.chain([(program, entry_point.as_str())]) {
        let to = root.join(&to[1..]);
        fs::create_dir_all(to.parent().unwrap_or(&root))?;
        fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    }
    fs::create_dir_all(root.join("tmp"))?;
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777))?;

    let run = |line: &str| Command::new("sh").args(["-c", line]).current_dir(work).text();
    let checksum = run("tar -C root --mode a+rX -cf layer.tar . && sha256sum layer.tar")?;
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Entrypoint": ([&[entry_point.as_str()], arguments].concat())},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{checksum:.64}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    fs::write(work.join("config.json"), config.to_string())?;
    fs::write(work.join("manifest.json"), manifest.to_string())?;
    run("tar -cf image.tar manifest.json config.json layer.tar")?;
    import(&work.join("image.tar"))
}

/// Gives the real node the image in a Docker archive.
pub fn import(archive: &Path) -> Result<()> {
    Command::new("ctr").args(["--namespace", "k8s.io", "images", "import"]).arg(archive).text().map(drop)
}
