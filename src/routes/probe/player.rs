//! Requests a server's URL as a player would: by way of DNS, and with its certificate checked.

use anyhow::{Context, bail};
use http::Uri;
use kube::{Client, Config, client::Body};
use tokio::time::timeout;

use super::answer::{Answer, NOBODY, REPLY_DEADLINE, Reply, get};

pub async fn reach_as_a_player(url: &str, probe_path: &str, server: &str) -> anyhow::Result<()> {
    let url = url.strip_prefix("ws").map_or(url.into(), |rest| format!("http{rest}"));
    let url: Uri = url.parse().with_context(|| format!("{url} is not a URL"))?;
    let (scheme, authority) = url.scheme().zip(url.authority()).with_context(|| format!("{url} has no host"))?;
    // kube's client is a plain HTTP client here: it follows no redirect, and has no credentials to send.
    let mut config = Config::new(format!("{scheme}://{authority}").parse()?);
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let ask = async |host: &str, path: &str| {
        let response = timeout(REPLY_DEADLINE, client.send(get(host, path).body(Body::empty())?)).await;
        let response = response.map_err(anyhow::Error::from).and_then(|response| Ok(response?));
        let response = response.map_err(|error| anyhow::anyhow!("no answer from {url}: {}", error.root_cause()))?;
        anyhow::Ok(Answer::Reply(Reply::read(response).await))
    };

    let (host, path) = (authority.host(), format!("{}{probe_path}", url.path().trim_end_matches('/')));
    let (answer, label) = (ask(host, &path).await?, server.replace('.', "-"));
    let (name, control) = match host.strip_prefix(&label).filter(|domain| domain.starts_with('.')) {
        Some(domain) => (&*label, (format!("{NOBODY}{domain}"), path.clone())),
        None => (server, (host.to_owned(), path.replacen(server, NOBODY, 1))),
    };
    let status = answer.status().unwrap_or_default();
    if status >= 500 || status == 421 {
        bail!("the proxy answers {status} for {url}");
    }
    if (status == 404 || (300..400).contains(&status)) && control != (host.to_owned(), path) {
        let (before, after) = (ask(&control.0, &control.1).await?, ask(&control.0, &control.1).await?);
        if !answer.stands_out(&before, &after, name) {
            bail!("the proxy answers {status} for {url}, as it does where there is no route");
        }
    }
    Ok(())
}
