//! Instruments, and the form of a result.

use std::{
    collections::HashSet,
    fmt::Display,
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::Value;
use stadion_cluster::Kube;
use tokio::{sync::watch, task::JoinSet};

pub fn report(what: &str, figure: impl Display) {
    println!("{what:<58} {figure}");
}

pub fn report_time(what: &str, took: Duration) {
    report(what, format_args!("{took:.2?}"));
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// A process's RssAnon, in MiB.
pub fn private_memory(pid: impl Display) -> Result<f64> {
    memory(pid, "RssAnon:")
}

/// The most that a process has had resident, its program included, in MiB.
pub fn peak_memory(pid: impl Display) -> Result<f64> {
    memory(pid, "VmHWM:")
}

fn memory(pid: impl Display, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    Ok(kib.with_context(|| format!("the status has no {field}"))? / 1024.0)
}

/// The CPU time of the threads that a process has now.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(statistics.split(' ').next().unwrap_or_default().parse()?))
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(of_thread).sum()
}

/// The median and the 99th percentile.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.2?}, 99% {:.2?}", times[times.len() / 2], times[times.len() * 99 / 100])
}

/// Writes so far, and how many of them were refused. The scheduler's and the kubelet's are left out.
pub async fn writes(kube: &Kube) -> Result<(f64, f64)> {
    const RESOURCES: [&str; 10] = [
        "gameservers",
        "gameserversets",
        "fleets",
        "pods",
        "services",
        "ingresses",
        "httproutes",
        "endpoints",
        "endpointslices",
        "events",
    ];
    let (mut all, mut refused) = (0.0, 0.0);
    for line in kube
        .text(Method::GET, "/metrics", None)
        .await?
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{"))
    {
        let label = |name: &str| {
            line.split_once(&format!("{name}=\"")).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default()
        };
        let is_write = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&label("verb"));
        let is_the_nodes =
            label("group") == "events.k8s.io" || (label(",resource") == "pods" && !label("subresource").is_empty());
        if is_write && RESOURCES.contains(&label(",resource")) && !is_the_nodes {
            let count: f64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
            all += count;
            refused += if label("code").starts_with('2') { 0.0 } else { count };
        }
    }
    Ok((all, refused))
}

pub async fn report_writes(kube: &Kube, before: (f64, f64), servers: usize) -> Result<()> {
    let (all, refused) = writes(kube).await.map(|now| (now.0 - before.0, now.1 - before.1))?;
    report(
        "writes for each server",
        format_args!("{:.2}, {:.2}% refused", all / servers as f64, 100.0 * refused / all),
    );
    Ok(())
}

/// Runs `requests` calls from `clients` callers, each sending its next as soon as its last is answered.
pub async fn closed_loop(
    what: &str,
    requests: usize,
    clients: usize,
    call: impl AsyncFn(usize) -> Result<()>,
) -> Result<()> {
    let (began, call) = (Instant::now(), &call);
    let timed = async |number| {
        let sent = Instant::now();
        call(number).await.map(|()| sent.elapsed())
    };
    let times =
        stream::iter(0..requests).map(timed).buffer_unordered(clients).try_collect().await.context(what.to_owned())?;
    let rate = requests as f64 / began.elapsed().as_secs_f64();
    report(&format!("{what}, {clients} at a time"), format_args!("{}, {rate:.0} a second", spread(times)));
    Ok(())
}

/// Servers, by `namespace/name`.
#[derive(Default)]
pub struct Census {
    pub present: HashSet<String>,
    /// Ready or Allocated, and marked.
    pub marked: HashSet<String>,
    pub with_endpoint: HashSet<String>,
}

impl Census {
    pub fn are_routable(&self, count: usize) -> bool {
        self.marked.len() >= count && self.marked.intersection(&self.with_endpoint).count() >= count
    }
}

/// Follows every server and endpoint in the cluster.
pub struct Observer {
    census: Arc<watch::Sender<Census>>,
    _tasks: JoinSet<()>,
}

impl Observer {
    pub async fn start(kube: &Kube) -> Result<Self> {
        let (census, mut tasks) = (Arc::new(watch::Sender::new(Census::default())), JoinSet::new());
        for kind in ["GameServer", "EndpointSlice"] {
            let (census, changes) = (census.clone(), kube.in_all_namespaces().watch(kind).await?);
            tasks.spawn(changes.for_each(move |(object, is_gone)| {
                census.send_modify(|census| count(census, kind, &object, is_gone));
                async {}
            }));
        }
        Ok(Self { census, _tasks: tasks })
    }

    pub async fn until(&self, is_done: impl Fn(&Census) -> bool) -> Result<()> {
        let mut census = self.census.subscribe();
        tokio::time::timeout(Duration::from_secs(3600), census.wait_for(is_done))
            .await
            .context("gave up after an hour")??;
        Ok(())
    }

    pub fn servers(&self) -> Vec<String> {
        self.census.borrow().present.iter().cloned().collect()
    }
}

fn count(census: &mut Census, kind: &str, object: &Value, is_gone: bool) {
    let key = |name: &str| format!("{}/{name}", text(object, "/metadata/namespace"));
    let file = |set: &mut HashSet<String>, key: String, belongs| {
        if belongs && !is_gone { set.insert(key) } else { set.remove(&key) }
    };
    if kind == "GameServer" {
        let is_marked = object["metadata"]["annotations"]["octops.io/ingress-ready"] == "true";
        let (name, state) = (text(object, "/metadata/name"), text(object, "/status/state"));
        file(&mut census.present, key(name), true);
        file(&mut census.marked, key(name), is_marked && ["Ready", "Allocated"].contains(&state));
    } else if let Some(server) = object["metadata"]["labels"]["agones.dev/gameserver"].as_str() {
        file(&mut census.with_endpoint, key(server), object["endpoints"][0].is_object());
    }
}
