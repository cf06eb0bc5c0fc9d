//! What one test has: a namespace, and the means to act in it.

use std::{
    collections::VecDeque,
    fs,
    ops::{Deref, RangeInclusive},
    path::PathBuf,
    process::Command,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_cluster::{
    Cluster, Controller, GATEWAY_DOMAIN, Kube, Router, Run, SYSTEM_NAMESPACE, eventually, last_lines, with_defaults,
};

use super::{api_proxy::ApiProxy, servers::Object};

/// Controllers that run side by side share the nodes, and know nothing of each other's host ports.
static FREE_PORT_RANGES: LazyLock<Mutex<VecDeque<RangeInclusive<u16>>>> =
    LazyLock::new(|| Mutex::new((11_000..23_000).step_by(1000).map(|first| first..=first + 999).collect()));

/// Dereferences to the administrator's [`Kube`] client, in the test's namespace.
pub struct World {
    pub cluster: Arc<Cluster>,
    pub namespace: String,
    /// A domain that no other test uses.
    pub domain: String,
    /// Host ports that no other test uses, and the default range of the test's own controllers.
    pub ports: RangeInclusive<u16>,
    kube: Kube,
    controllers: AtomicUsize,
}

impl Deref for World {
    type Target = Kube;

    fn deref(&self) -> &Kube {
        &self.kube
    }
}

impl Drop for World {
    fn drop(&mut self) {
        FREE_PORT_RANGES.lock().push_back(self.ports.clone());
    }
}

impl World {
    pub async fn create(cluster: Arc<Cluster>, test: &str) -> Result<Self> {
        let prefix = format!("{:.24}-", test.rsplit(':').next().unwrap_or(test).replace('_', "-"));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": prefix}});
        let namespace = cluster.kube.create(&namespace).await?.name().to_owned();
        let kube = cluster.kube.in_namespace(&namespace);
        // No pod is admitted before this exists.
        kube.wait_for("ServiceAccount", "default", |_| true).await?;
        let domain = format!("{namespace}.{GATEWAY_DOMAIN}");
        let ports = FREE_PORT_RANGES.lock().pop_front().context("at most 12 tests can run at once")?;
        Ok(Self { cluster, namespace, domain, ports, kube, controllers: AtomicUsize::new(0) })
    }

    /// A further namespace, which goes with this one.
    pub async fn neighbour(&self) -> Result<Kube> {
        let name = self.neighbours_name();
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        let kube = self.in_namespace(&name);
        kube.wait_for("ServiceAccount", "default", |_| true).await.map(|_| kube)
    }

    pub fn neighbours_name(&self) -> String {
        format!("{}-b", self.namespace)
    }

    /// Runs kubectl in the namespace and returns its output.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl_with_input(arguments, "").await
    }

    pub async fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(["--namespace", &self.namespace]).args(arguments).input(input)?;
        tokio::task::spawn_blocking(move || kubectl.text()).await?
    }

    /// The `stadion` binary, with the administrator's `KUBECONFIG`.
    pub fn stadion(&self) -> Command {
        Command::new(self.cluster.stadion())
    }

    /// The Events about the object `name`, of any kind.
    pub async fn events(&self, name: &str) -> Result<Vec<Value>> {
        Ok(self.list("Event").await?.into_iter().filter(|event| event["involvedObject"]["name"] == name).collect())
    }

    /// Waits for a Warning about `name` whose message contains `text`.
    pub async fn wait_for_warning(&self, name: &str, text: &str) -> Result<Value> {
        eventually(&format!("a Warning about {name} that says {text:?}"), async || {
            let says = |event: &Value| event["type"] == "Warning" && event.text("/message").contains(text);
            self.events(name).await?.into_iter().find(says).context("there is none")
        })
        .await
    }

    /// Waits until admission would accept `object` with a warning that contains `text`.
    pub async fn wait_for_admission_warning(&self, object: &Value, text: &str) -> Result<()> {
        eventually(&format!("a warning that says {text:?}"), async || {
            let mut kubectl = self.cluster.kubectl();
            kubectl.args(["--namespace", &self.namespace, "create", "--dry-run=server", "-f", "-"]);
            kubectl.input(&object.to_string())?;
            let output = tokio::task::spawn_blocking(move || kubectl.output()).await??;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(
                output.status.success() && said.starts_with("Warning: ") && said.contains(text),
                "kubectl said {said:?}"
            );
            Ok(())
        })
        .await
    }

    pub async fn wait_for_state(&self, server: &str, state: &str) -> Result<Value> {
        self.wait_for("GameServer", server, |server| server.state() == state).await.context(format!("never {state}"))
    }

    /// Writes a server's state, as its game or an allocator would.
    pub async fn set_state(&self, server: &str, state: &str) -> Result<Value> {
        self.patch("GameServer", server, json!({"status": {"state": state}})).await
    }

    /// Merges into a server's labels.
    pub async fn relabel(&self, server: &str, labels: Value) -> Result<Value> {
        self.patch("GameServer", server, json!({"metadata": {"labels": labels}})).await
    }

    /// Merges into a server's annotations.
    pub async fn annotate(&self, server: &str, annotations: Value) -> Result<Value> {
        self.patch("GameServer", server, json!({"metadata": {"annotations": annotations}})).await
    }

    /// Waits until the namespace has exactly `count` servers and all meet `condition`.
    pub async fn wait_for_servers(&self, count: usize, condition: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        eventually(&format!("{count} servers"), async || {
            let servers = self.list("GameServer").await?;
            let good = servers.iter().filter(|server| condition(server)).count();
            ensure!(servers.len() == count && good == count, "there are {}, and {good} are as wanted", servers.len());
            Ok(servers)
        })
        .await
    }

    /// Waits until the server gives a reason that contains `text` for its route.
    pub async fn wait_for_problem(&self, server: &str, text: &str) -> Result<Value> {
        self.wait_for("GameServer", server, |server| server.route_problem().contains(text)).await
    }

    /// Creates an IngressClass that no proxy serves, and returns its name.
    pub async fn unserved_class(&self, controller: &str) -> Result<String> {
        let metadata = json!({"generateName": format!("{}-", self.namespace)});
        let class = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata, "spec": {"controller": controller}});
        Ok(self.create(&class).await?.name().into())
    }

    /// The same, but its servers are marked without a probe.
    pub async fn trusted_class(&self, controller: &str) -> Result<String> {
        let class = self.unserved_class(controller).await?;
        self.patch("IngressClass", &class, json!({"metadata": {"annotations": {"stadion.dev/probe": "none"}}})).await?;
        Ok(class)
    }

    /// Creates a TLS Secret for the test's domain and the names directly under it, which the tests' clients trust.
    pub async fn tls_secret(&self, name: &str) -> Result<Value> {
        let identity = self.cluster.layout.authority()?.issue(&[&self.domain, &format!("*.{}", self.domain)])?;
        self.apply(&identity.secret(name)).await
    }

    /// Starts a controller for this namespace, with the installed one's rights, and waits until it is ready.
    pub async fn controller(&self, flags: &[&str]) -> Result<Controller> {
        let mut controller = self.spawn_controller(None, flags).await?;
        controller.ready().await?;
        Ok(controller)
    }

    /// The same, with its requests going through a new [`ApiProxy`].
    pub async fn proxied_controller(&self, flags: &[&str]) -> Result<(Controller, ApiProxy)> {
        let proxy = self.api_proxy().await?;
        let mut controller = self.spawn_controller(Some(&proxy), flags).await?;
        controller.ready().await?;
        Ok((controller, proxy))
    }

    /// A proxy that forwards with the controller's rights.
    pub async fn api_proxy(&self) -> Result<ApiProxy> {
        ApiProxy::start(&self.kubeconfig(&format!("{}-proxy", self.namespace), None).await?).await
    }

    /// The same, with every right.
    pub async fn administrators_proxy(&self) -> Result<ApiProxy> {
        ApiProxy::start(&self.cluster.layout.kubeconfig()).await
    }

    /// Starts a controller and does not wait, for tests of the start itself.
    pub async fn spawn_controller(&self, proxy: Option<&ApiProxy>, flags: &[&str]) -> Result<Controller> {
        self.grant_own_namespace().await?;
        let name = self.controller_name(self.controllers.fetch_add(1, Ordering::Relaxed));
        let kubeconfig = self.kubeconfig(&name, proxy.map(|proxy| proxy.url.as_str())).await?;
        let namespaces = format!("--namespaces={}", self.namespace);
        let ports = format!("--port-range={}-{}", self.ports.start(), self.ports.end());
        let mut flags = with_defaults(flags, &[&namespaces, &ports]);
        flags.extend((!self.cluster.layout.containers).then_some("--allow-local-webhooks"));
        Controller::spawn(&self.cluster, &name, &self.namespace, &kubeconfig, &flags)
    }

    /// Starts a router for this namespace. Nothing leads to it yet.
    pub async fn router(&self, proxy: Option<&ApiProxy>, flags: &[&str]) -> Result<Router> {
        self.grant_own_namespace().await?;
        let kubeconfig =
            self.kubeconfig(&format!("{}-router", self.namespace), proxy.map(|proxy| proxy.url.as_str())).await?;
        let namespaces = format!("--namespaces={}", self.namespace);
        Router::start(&self.cluster, &self.namespace, &kubeconfig, &with_defaults(flags, &[&namespaces])).await
    }

    fn controller_name(&self, index: usize) -> String {
        format!("{}-controller-{index}", self.namespace)
    }

    async fn kubeconfig(&self, name: &str, server: Option<&str>) -> Result<PathBuf> {
        let file = self.cluster.layout.dir.join(format!("kubeconfig-{name}"));
        self.cluster.layout.write_kubeconfig(&file, server, &self.cluster.controller_token().await?)?;
        Ok(file)
    }

    /// Gives the controller here the rights that it has in its own namespace.
    async fn grant_own_namespace(&self) -> Result<()> {
        for kind in ["Role", "RoleBinding"] {
            let mut copy = self.in_namespace(SYSTEM_NAMESPACE).get(kind, "stadion").await?;
            copy["metadata"] = json!({"name": "stadion"});
            self.apply(&copy).await?;
        }
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": format!("system:serviceaccount:{SYSTEM_NAMESPACE}:stadion"),
            "resourceAttributes":
                {"namespace": self.namespace, "group": "coordination.k8s.io", "resource": "leases", "verb": "create"},
        }});
        eventually("the right to hold a Lease", async || {
            ensure!(self.kube.create(&review).await?["status"]["allowed"] == true, "it is refused");
            Ok(())
        })
        .await
    }

    /// What someone needs to see when the test has failed.
    pub async fn describe(&self, shared_log: Option<String>) -> String {
        let mut sections = Vec::new();
        for what in
            ["gameservers", "pods --output=wide", "services,ingresses", "events --sort-by=.metadata.creationTimestamp"]
        {
            let arguments: Vec<_> = ["get"].into_iter().chain(what.split(' ')).collect();
            let listing = self.kubectl(&arguments).await.unwrap_or_else(|error| format!("{error:#}"));
            sections.push((format!("{} in {}", arguments[1], self.namespace), listing));
        }
        sections.extend(shared_log.map(|log| ("the installed controller".into(), log)));
        for name in (0..self.controllers.load(Ordering::Relaxed)).map(|index| self.controller_name(index)) {
            let log = fs::read_to_string(self.cluster.layout.log(&name)).unwrap_or_default();
            sections.push((name, log));
        }
        sections.retain(|(_, text)| !text.is_empty());
        sections.iter().map(|(title, text)| format!("\n--- {title}\n{}\n", last_lines(text, 40))).collect()
    }

    /// Deletes the namespaces. There may be no controller left to release their servers, so that is done here.
    pub(super) async fn remove(&self) -> Result<()> {
        for name in [&self.namespace, &self.neighbours_name()] {
            let kube = self.in_namespace(name);
            if kube.find("Namespace", name).await?.is_none_or(|namespace| namespace.is_deleting()) {
                continue;
            }
            kube.delete("Namespace", name).await?;
            kube.request(Method::DELETE, "Pod", "?gracePeriodSeconds=1", None).await?;
            let release = async |server: Value| {
                // The server may be gone already.
                let _ = kube.patch("GameServer", server.name(), json!({"metadata": {"finalizers": null}})).await;
            };
            stream::iter(kube.select("GameServer", stadion_cluster::nuisance::READABLE).await.unwrap_or_default())
                .for_each_concurrent(8, release)
                .await;
        }
        Ok(())
    }
}
