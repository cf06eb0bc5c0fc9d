//! `docs/tutorial.md`, as it is written. `tests/tutorial/run` prepares and runs this.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use stadion_cluster::{SYSTEM_NAMESPACE, last_lines};

use crate::{
    docs::blocks_of,
    install::uninstall_everything,
    support::{Test, prelude::*},
};

pub fn tests() -> Vec<Test> {
    let test = Test::new(module_path!(), "every_step_works", |t| Box::pin(every_step_works(t)));
    Vec::from_iter(env::var_os("CHART").map(|_| test.containers().own_controller().alone().slow()))
}

async fn every_step_works(t: &World) -> Result<()> {
    let (mut script, mut expected) =
        (format!("kubectl config set-context --current --namespace={}\n", t.namespace), Vec::new());
    for block in blocks_of("docs/tutorial.md")? {
        match (&*block.language, block.lead.rsplit('`').nth(1)) {
            ("sh", _) => script += &block.text,
            ("text", _) => expected.push(block.text),
            (_, name) => {
                script += &format!("cat > {} <<'SAVED'\n{}SAVED\n", name.context("a file has no name")?, block.text)
            }
        }
    }

    uninstall_everything(t).await?;
    t.delete("Namespace", SYSTEM_NAMESPACE).await?;
    t.wait_until_gone("Namespace", SYSTEM_NAMESPACE).await?;
    image::load(&format!("localhost/{}", image::STADION), &t.cluster.stadion(), &[])?;
    let (home, authority) = (tempfile::tempdir()?, t.cluster.layout.authority()?);
    let (certificate, file) = (authority.issue(&[&format!("*.{}", t.domain)])?, |name| home.path().join(name));
    let curl = format!("cacert = {}\nconnect-to = \"::{}:\"\n", file("ca.crt").display(), PROXY_HTTP.ip());
    let files = [("tls.crt", certificate.certificate), ("tls.key", certificate.key), ("ca.crt", authority.certificate)];
    for (name, content) in files.into_iter().chain([(".curlrc", curl), ("steps.sh", script)]) {
        fs::write(file(name), content)?;
    }
    fs::copy(t.cluster.layout.kubeconfig(), file("kubeconfig"))?;
    symlink(t.cluster.stadion(), file("stadion"))?;

    let (stand_ins, mut bash) = (project::file("tests/tutorial/stand-ins"), Command::new("bash"));
    let npm_cache = Command::new("npm").args(["config", "get", "cache"]).text()?;
    let log = fs::File::create(file("log"))?;
    bash.args(["-e", "-u", "-o", "pipefail", "steps.sh"]).current_dir(&home).stdout(log.try_clone()?).stderr(log);
    bash.envs([("HOME", file("")), ("KUBECONFIG", file("kubeconfig")), ("NODE_EXTRA_CA_CERTS", file("ca.crt"))]);
    bash.envs([("DOMAIN", &*t.domain), ("CLASS", INGRESS_CLASS), ("REGISTRY", "localhost")]);
    bash.envs([("npm_config_offline", "true"), ("npm_config_cache", npm_cache.trim())]).env_remove("CURL_CA_BUNDLE");
    bash.env("PATH", format!("{}:{}:{}", stand_ins.display(), home.path().display(), env::var("PATH")?));
    bash.env("NODE_OPTIONS", format!("--require={}/dns.cjs", stand_ins.display()))
        .env("PROXY", PROXY_HTTP.ip().to_string());
    let status = tokio::process::Command::from(bash).kill_on_drop(true).status().await?;
    let output = fs::read_to_string(file("log"))?;
    ensure!(status.success() && !output.contains("Warning:"), "{}", last_lines(&output, 60));
    assert!(expected.len() >= 3 && expected.iter().all(|lines| output.contains(lines)), "{output}");
    Ok(())
}
