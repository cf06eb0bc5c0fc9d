//! The GameServerAllocationPolicy resource. Doc comments on fields become `kubectl explain` text.

use http::uri::Authority;
use k8s_openapi::ByteString;
use kube::core::ObjectMeta;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problems, is_default, names, null_as_default, resource};

const MOST_ENDPOINTS: usize = 16;

/// One cluster that an allocation with `multiClusterSetting` may take a server from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GameServerAllocationPolicy {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: AllocationPolicySpec,
}
resource!(
    GameServerAllocationPolicy,
    "multicluster.agones.dev",
    "v1",
    "GameServerAllocationPolicy",
    "gameserverallocationpolicies"
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllocationPolicySpec {
    /// Lower ones are tried first.
    #[schemars(range(min = 0))]
    pub priority: i32,
    /// Its share of the first tries among those of its priority. With 0 it is never tried.
    #[schemars(range(min = 0))]
    pub weight: i64,
    pub connection_info: ConnectionInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionInfo {
    /// Each name is tried once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_name: String,
    /// The cluster's allocator service, as HOST or HOST:PORT. With none it is this cluster.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(length(max = MOST_ENDPOINTS))]
    pub allocation_endpoints: Vec<String>,
    /// A Secret in the policy's namespace, with the client's tls.crt and tls.key, and perhaps a ca.crt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_name: String,
    /// Where the servers are, in that cluster.
    pub namespace: String,
    /// PEM certificates to trust beside ca.crt. With neither, the public authorities are trusted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("format" = "byte"))]
    pub server_ca: Option<ByteString>,
}

impl ConnectionInfo {
    /// Each with its port. `None` for one that is malformed.
    pub fn endpoints(&self) -> impl Iterator<Item = Option<Authority>> {
        self.allocation_endpoints.iter().map(|text| {
            let (text, given) = (text.trim(), text.trim().parse::<Authority>().ok()?);
            let is_plain = !given.host().is_empty() && !text.contains('@');
            let whole = if given.host() == text { format!("{text}:443").parse().ok()? } else { given };
            (is_plain && whole.port_u16().is_some()).then_some(whole)
        })
    }
}

impl GameServerAllocationPolicy {
    pub fn validate(&self) -> Problems {
        let (mut problems, info) = (Problems::default(), &self.spec.connection_info);
        if !names::is_dns_label(&info.namespace) {
            problems.add("namespace", "must name a namespace");
        }
        for (index, _) in info.endpoints().enumerate().filter(|(_, endpoint)| endpoint.is_none()) {
            problems
                .add(format_args!("allocationEndpoints[{index}]"), "must be HOST or HOST:PORT, with no scheme or path");
        }
        if !info.allocation_endpoints.is_empty() && !names::is_dns_subdomain(&info.secret_name) {
            problems.add("secretName", "must name the Secret that holds the client's certificate");
        }
        let has_certificate = |pem: &ByteString| CertificateDer::pem_slice_iter(&pem.0).any(|found| found.is_ok());
        if info.server_ca.as_ref().is_some_and(|pem| !pem.0.is_empty() && !has_certificate(pem)) {
            problems.add("serverCa", "must hold PEM certificates, in base64");
        }
        let mut nested = Problems::default();
        nested.nest("spec.connectionInfo", problems);
        nested
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_a_host_with_or_without_its_port() {
        let given =
            ["eu.test", " [::1] ", "192.0.2.1:8443", "https://eu.test", "eu.test:", "eu.test:x", "a@eu.test:1", ""];
        let info = ConnectionInfo { allocation_endpoints: given.map(Into::into).into(), ..Default::default() };
        let found = Vec::from_iter(info.endpoints().flatten().map(|endpoint| endpoint.to_string()));
        assert_eq!(found, ["eu.test:443", "[::1]:443", "192.0.2.1:8443"]);
    }
}
