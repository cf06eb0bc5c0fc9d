//! The checkout, and the programs built from it.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::Run;

/// A file of the checkout, given relative to its top.
pub fn file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Runs `cargo build` with `arguments`.
pub fn build(arguments: &[&str]) -> Result<()> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Cargo set these for the running program. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|set| name.to_string_lossy().starts_with(set)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(file("")).arg("build").args(arguments).show()
}

/// Where Cargo puts what it builds.
pub fn output_dir(release: bool) -> Result<PathBuf> {
    // Tests, examples and benchmarks all run from target/<profile>/<kind>/.
    let program = env::current_exe()?;
    let target = program.ancestors().nth(3).context("run this program through Cargo")?;
    Ok(target.join(if release { "release" } else { "debug" }))
}
