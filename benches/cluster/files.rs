use std::{fs, process::Command, time::Instant};

use anyhow::Result;
use serde_json::json;
use stadion_cluster::Run;

use crate::{
    fleets::{fleet, template},
    measure::report_time,
};

pub fn run(count: usize) -> Result<()> {
    let (folder, mut files) = (tempfile::tempdir()?, Vec::new());
    for number in 0..count {
        let manifest = fleet("default", &format!("arena-{number}"), number, &template(json!({}), "game:1"));
        files.push(folder.path().join(format!("{number}.yaml")));
        fs::write(&files[number], serde_saphyr::to_string(&manifest)?)?;
    }
    for count in [1, count] {
        let began = Instant::now();
        Command::new(env!("CARGO_BIN_EXE_stadion")).arg("check").args(files.iter().take(count)).text()?;
        report_time(&format!("stadion check, files: {count}"), began.elapsed());
    }
    Ok(())
}
