//! The route that a server asks for.

use crate::api::{Port, TemplateMeta};

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// Never empty, and no host is.
    pub hosts: Vec<Host>,
    /// `/<name>` in path mode, empty in domain mode.
    pub prefix: String,
    pub strip_prefix: bool,
    pub port: Port,
    pub backend: Backend,
    /// Labels and annotations for the Ingress or HTTPRoute.
    pub metadata: TemplateMeta,
    pub service_metadata: TemplateMeta,
    pub probe_path: String,
    pub url_template: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// Set if the Ingress ends TLS.
    pub tls_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backend {
    /// With no class, the cluster's default.
    Ingress {
        class: Option<String>,
    },
    Gateway {
        name: String,
        namespace: Option<String>,
        section: Option<String>,
    },
}

impl Route {
    /// The path that the proxy matches.
    pub fn path(&self) -> &str {
        if self.prefix.is_empty() { "/" } else { &self.prefix }
    }

    pub fn has_tls_secret(&self) -> bool {
        self.hosts.iter().any(|host| host.tls_secret.is_some())
    }
}
