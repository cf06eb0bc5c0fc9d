//! What must hold once the faults have ended.

use std::{collections::BTreeSet, time::Instant};

use super::storm::{DOMAIN, FLEET, PORTS, Storm};
use crate::support::prelude::*;

const CHILDREN: [&str; 4] = ["Pod", "Service", "Ingress", "EndpointSlice"];

impl Storm<'_> {
    pub async fn judge(&mut self) -> Result<()> {
        self.calm().await?;
        let distinct = BTreeSet::from_iter(&self.granted);
        ensure!(distinct.len() == self.granted.len(), "a server was given twice: {:?}", self.granted);
        // A lost match does not come back, so there is no point in waiting for it.
        self.check_matches().await?;
        eventually("the desired state", async || self.check_state().await).await?;
        self.silence().await?;
        let servers = eventually("the desired state to last", async || self.check_state().await).await?;
        self.check_matches().await?;
        if let Some(server) = servers.first() {
            self.check_that_the_mark_follows_the_route(server.name()).await?;
        }
        self.check_that_nothing_outlives_the_fleet().await?;
        self.check_that_every_port_is_free().await?;
        self.t.delete("Node", &self.node).await.map(drop)
    }

    /// Waits for three renewals of the Lease with no other write among them, but the neighbour's.
    pub async fn silence(&self) -> Result<()> {
        let proxies = || self.controllers.iter().map(|(replica, _)| &replica.proxy);
        let (mut seen, mut renewals) = (Vec::from_iter(proxies().map(|proxy| proxy.all_requests().len())), 0);
        eventually("the writes to end", async || {
            for (proxy, seen) in proxies().zip(&mut seen) {
                let recent = proxy.requests_from(*seen);
                *seen += recent.len();
                for write in recent
                    .iter()
                    .filter(|request| request.is_write() && !request.path.contains(&self.t.neighbours_name()))
                {
                    renewals = if write.resource() == "leases" { renewals + 1 } else { 0 };
                }
            }
            ensure!(renewals >= 3, "they go on");
            Ok(())
        })
        .await
    }

    /// A match may end only at the run's own hand, or once its limit has passed.
    pub async fn check_matches(&self) -> Result<()> {
        for name in self.granted.iter().filter(|name| !self.ended.contains(*name)) {
            let server = self.t.find("GameServer", name).await?.unwrap_or_default();
            let is_due = self.limited.get(name).is_some_and(|end| Instant::now() >= *end);
            let is_by_limit = server.is_null() || server.annotation("agones.dev/sdk-stadion-ended-by").is_some();
            let goes_on = server.state() == "Allocated" && !server.is_deleting();
            ensure!(goes_on || (is_due && is_by_limit), "the match on {name} was lost: {server}");
        }
        Ok(())
    }

    /// Exact counts, the newest template, a whole route for each server, and nothing else. Returns the servers.
    async fn check_state(&self) -> Result<Vec<Value>> {
        let (t, version) = (self.t, self.version.to_string());
        // Kubernetes marks the pods of a node that was not Ready, and leaves it to the kubelet to take that back.
        for pod in t.list("Pod").await?.iter().filter(|pod| pod.condition("Ready")["status"] == "False") {
            let conditions = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            t.patch("Pod", &format!("{}/status", pod.name()), json!({"status": conditions})).await?;
        }
        let servers = t.list("GameServer").await?;
        for server in &servers {
            let is_current = server.is_ready() && server.label("version") == Some(&version);
            let must_end = server.annotation("agones.dev/sdk-stadion-limits").is_some();
            let is_in_use = server.state() == "Allocated" && !server.is_deleting() && !must_end;
            ensure!((is_current || is_in_use) && server.is_routed(), "a server is not in service: {server}");
        }
        let allocated = servers.iter().filter(|server| server.state() == "Allocated").count();
        let size = self.replicas.max(allocated);
        ensure!(servers.len() == size, "there are {} servers, not {size}", servers.len());
        let status = t.get("Fleet", FLEET).await?["status"].take();
        let counts = ["replicas", "allocatedReplicas", "readyReplicas"].map(|count| status[count].as_u64());
        ensure!(counts.map(|count| count.unwrap_or(0) as usize) == [size, allocated, size - allocated], "{status}");

        for set in t.list("GameServerSet").await? {
            let is_used = servers.iter().any(|server| owner(server) == set.uid());
            ensure!(is_used || set["spec"]["template"].label("version") == Some(&version), "{} is left", set.name());
        }
        let mut children = Vec::new();
        for kind in CHILDREN {
            let found = t.list(kind).await?;
            ensure!(found.len() == size, "{size} servers have the {kind}s {:?}", names(&found));
            children.push(found);
        }
        servers.iter().try_for_each(|server| check_route(server, &children).context(server.name().to_owned()))?;
        Ok(servers)
    }

    async fn check_that_the_mark_follows_the_route(&self, name: &str) -> Result<()> {
        let set_broken = |broken| self.controllers.iter().for_each(|(_, weather)| weather.lock().broken = broken);
        set_broken(Some("ingresses"));
        let ingresses = self.t.select("Ingress", &format!("agones.dev/gameserver={name}")).await?;
        self.t.delete("Ingress", ingresses.first().context("there is no Ingress")?.name()).await?;
        self.t.wait_for("GameServer", name, |server| !server.is_routed()).await.context("a false mark")?;
        set_broken(None);
        Ok(())
    }

    async fn check_that_nothing_outlives_the_fleet(&self) -> Result<()> {
        self.t.delete("Fleet", FLEET).await?;
        for kind in ["GameServerSet", "GameServer"].into_iter().chain(CHILDREN) {
            eventually(&format!("each {kind} to go"), async || {
                let left = self.t.list(kind).await?;
                ensure!(left.is_empty(), "these are orphans: {:?}", names(&left));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Free ports are given out in turn, so two servers in a row cover the range unless a port still counts as held.
    async fn check_that_every_port_is_free(&self) -> Result<()> {
        let ports = Vec::from_iter((1..=PORTS / 2).map(|n| json!({"name": format!("p{n}"), "containerPort": n})));
        let probe = Server::simulated().spec(json!({"ports": ports})).pod(json!({"schedulerName": "none"}));
        let mut given = BTreeSet::new();
        for name in ["first", "second"] {
            self.t.create(&probe.named(name)).await?;
            let has_ports = |server: &Value| server["spec"]["ports"][0]["hostPort"].is_u64();
            let server = self.t.wait_for("GameServer", name, has_ports).await?;
            given
                .extend(server["spec"]["ports"].as_array().into_iter().flatten().map(|port| port["hostPort"].as_u64()));
            self.t.delete("GameServer", name).await?;
            self.t.wait_until_gone("GameServer", name).await?;
        }
        ensure!(given.len() == usize::from(PORTS), "a host port has leaked: only {given:?} are given out");
        Ok(())
    }
}

fn check_route(server: &Value, children: &[Vec<Value>]) -> Result<()> {
    let child = |index: usize| {
        let found = children[index].iter().find(|child| child.label("agones.dev/gameserver") == Some(server.name()));
        found.filter(|child| !child.is_deleting()).with_context(|| format!("it has no {}", CHILDREN[index]))
    };
    let (pod, service, ingress, slice) = (child(0)?, child(1)?, child(2)?, child(3)?);
    ensure!([pod, service, ingress].iter().all(|child| owner(child) == server.uid()), "it does not own its objects");
    let host = format!("{}.{}", server.name(), server.annotation(DOMAIN).unwrap_or_default());
    for (found, wanted) in [
        (&json!(server.url()), &json!(format!("http://{host}"))),
        (&ingress["spec"]["rules"][0]["host"], &json!(host)),
        (&ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"], &json!(service.name())),
        (&json!(slice.label("kubernetes.io/service-name")), &json!(service.name())),
        (&slice["endpoints"][0]["addresses"][0], &pod["status"]["podIP"]),
        (&server["status"]["ports"][0]["port"], &pod["spec"]["containers"][0]["ports"][0]["hostPort"]),
    ] {
        ensure!(found == wanted && !found.is_null(), "it has {found} in place of {wanted}");
    }
    Ok(())
}

fn owner(object: &Value) -> &str {
    object.text("/metadata/ownerReferences/0/uid")
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}
