//! Installs Stadion from `manifests/install.yaml`.

use std::fs;

use anyhow::{Context, Result, ensure};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Cluster, Controller, Run, eventually, image, last_lines, project};

pub const SYSTEM_NAMESPACE: &str = "stadion-system";
/// The name of the Deployment and of its ServiceAccount.
const NAME: &str = "stadion";
const API_SERVICE: &str = "v1.allocation.agones.dev";

/// The running controller: a pod, or a process with the pod's rights where there are no containers.
pub struct Installed(Option<Controller>);

impl Cluster {
    /// Loads the images and applies the manifest, with no controller running.
    pub async fn install_stopped(&self) -> Result<()> {
        self.apply_manifest(|deployment| deployment["spec"]["replicas"] = json!(0)).await?;
        self.stop_pods().await
    }

    /// Loads the images, applies the manifest with `flags` added to the controller's, and waits until it is ready.
    pub async fn install(&self, flags: &[&str]) -> Result<Installed> {
        eprintln!("Installing Stadion");
        if !self.layout.containers {
            self.install_stopped().await?;
            let kubeconfig = self.layout.dir.join("kubeconfig-stadion");
            self.layout.write_kubeconfig(&kubeconfig, None, &self.controller_token().await?)?;
            let mut controller = Controller::spawn(self, NAME, SYSTEM_NAMESPACE, &kubeconfig, flags)?;
            controller.ready().await?;
            return Ok(Installed(Some(controller)));
        }

        self.apply_manifest(|deployment| {
            let pod = &mut deployment["spec"]["template"];
            // In a kept cluster, this replaces the pods of an earlier build.
            pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] = json!(Timestamp::now().to_string());
            if let Some(arguments) = pod["spec"]["containers"][0]["args"].as_array_mut() {
                arguments.extend(flags.iter().copied().map(Value::from));
            }
        })
        .await?;
        let (installed, system) = (Installed(None), self.kube.in_namespace(SYSTEM_NAMESPACE));
        let outcome = eventually("Stadion's pods", async || {
            let deployment = system.get("Deployment", NAME).await?;
            let (wanted, status) = (&deployment["spec"]["replicas"], &deployment["status"]);
            let rolled_out = status["observedGeneration"] == deployment["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == *wanted);
            let crashed = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(1);
            ensure!(rolled_out || system.list("Pod").await?.iter().any(crashed), "the Deployment's status is {status}");
            Ok(rolled_out)
        });
        let outcome =
            outcome.await.and_then(|rolled_out| rolled_out.then_some(()).context("the controller keeps crashing"));
        outcome.map_err(|error| anyhow::anyhow!("{error:#}\n{}", last_lines(&installed.log(self), 20)))?;
        let is_available = |service: &Value| service["status"]["conditions"][0]["status"] == "True";
        self.kube.wait_for("APIService", API_SERVICE, is_available).await?;
        Ok(installed)
    }

    /// A token of the controller's ServiceAccount.
    pub async fn controller_token(&self) -> Result<String> {
        let (system, request) =
            (self.kube.in_namespace(SYSTEM_NAMESPACE), json!({"spec": {"expirationSeconds": 864_000}}));
        let reply = system.request(Method::POST, "ServiceAccount", &format!("/{NAME}/token"), Some(&request)).await?;
        Ok(reply["status"]["token"].as_str().context("the reply holds no token")?.into())
    }

    async fn apply_manifest(&self, edit_deployment: impl Fn(&mut Value)) -> Result<()> {
        if self.layout.containers {
            match std::env::var_os("STADION_IMAGE") {
                Some(archive) => image::import(archive.as_ref())?,
                None => image::load(image::STADION, &self.stadion(), &[])?,
            }
            image::load(image::GAME, &self.programs.join("examples/game"), &[])?;
            image::load(image::PUPPET, &self.programs.join("examples/puppet"), &[])?;
        }
        let manifest = fs::read_to_string(project::file("manifests/install.yaml"))?;
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&manifest)?;
        objects.iter_mut().filter(|object| object["kind"] == "Deployment").for_each(edit_deployment);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.kubectl().args(["apply", "--filename", "-"]).input(&list.to_string())?.text()?;
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
            eventually(&format!("the kind {kind}"), async || self.kube.list(kind).await).await?;
        }
        Ok(())
    }

    async fn stop_pods(&self) -> Result<()> {
        let system = self.kube.in_namespace(SYSTEM_NAMESPACE);
        // With nothing behind it, it would hold up the deletion of every namespace.
        if self.kube.find("APIService", API_SERVICE).await?.is_some() {
            self.kube.delete("APIService", API_SERVICE).await?;
        }
        system.scale("Deployment", NAME, 0).await?;
        eventually("Stadion's pods to end", async || {
            ensure!(system.list("Pod").await?.is_empty(), "some still run");
            Ok(())
        })
        .await
    }
}

impl Installed {
    pub fn log(&self, cluster: &Cluster) -> String {
        if let Some(process) = &self.0 {
            return process.log();
        }
        let arguments = ["logs", "--namespace", SYSTEM_NAMESPACE, "--all-pods", &format!("deployment/{NAME}")];
        cluster.kubectl().args(arguments).text().unwrap_or_else(|error| format!("{error:#}"))
    }

    /// Ends the controller, and leaves the rest installed.
    pub async fn stop(self, cluster: &Cluster) -> Result<()> {
        drop(self.0);
        cluster.stop_pods().await
    }
}
