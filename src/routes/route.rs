//! The route that a server asks for.

use crate::{
    api::{Port, TemplateMeta},
    engine::Key,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// Never empty, and no host is.
    pub hosts: Vec<Host>,
    /// `/<name>` in path mode, empty in domain mode.
    pub prefix: String,
    pub strip_prefix: bool,
    pub port: Port,
    pub via: Via,
    /// Labels and annotations for the Ingress or HTTPRoute.
    pub metadata: TemplateMeta,
    pub service_metadata: TemplateMeta,
    pub probe_path: String,
    /// What the URL template gives for each host, without TLS and with it.
    pub custom_urls: Option<[Vec<String>; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// Set if the Ingress ends TLS.
    pub tls_secret: Option<String>,
}

/// The proxy that is to carry the route.
#[derive(Clone, Debug, PartialEq)]
pub enum Via {
    /// An ingress class; with no name, the cluster's default.
    Class(Option<String>),
    Gateway(Parent),
    Router {
        wants_tls: bool,
    },
}

/// A Gateway, and perhaps one of its listeners.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Parent {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(rename = "sectionName")]
    pub section: Option<String>,
}

impl Parent {
    /// `home` is the route's namespace.
    pub fn key(&self, home: &str) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(home), &self.name)
    }
}

pub fn scheme(ends_tls: bool) -> &'static str {
    if ends_tls { "https" } else { "http" }
}

impl Route {
    /// The path that the proxy matches.
    pub fn path(&self) -> &str {
        if self.prefix.is_empty() { "/" } else { &self.prefix }
    }

    /// What to give a player, for each host.
    pub fn urls(&self, ends_tls: bool) -> Vec<String> {
        let plain =
            || self.hosts.iter().map(|host| format!("{}://{}{}", scheme(ends_tls), host.name, self.prefix)).collect();
        self.custom_urls.as_ref().map_or_else(plain, |urls| urls[usize::from(ends_tls)].clone())
    }

    pub fn has_secure_url(&self) -> bool {
        self.urls(false).iter().any(|url| url.starts_with("https:") || url.starts_with("wss:"))
    }

    pub fn is_by_router(&self) -> bool {
        matches!(self.via, Via::Router { .. })
    }

    /// What the host has in common with those of the server's siblings.
    pub fn domain_of(&self, host: &Host) -> String {
        if self.prefix.is_empty() { format!("*.{}", super::claim::parent(&host.name)) } else { host.name.clone() }
    }

    pub fn parent(&self) -> Option<&Parent> {
        if let Via::Gateway(parent) = &self.via { Some(parent) } else { None }
    }

    /// Each host that the Ingress ends TLS for, with its Secret.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.hosts.iter().filter_map(|host| Some((&*host.name, host.tls_secret.as_deref()?)))
    }

    pub fn has_tls_secret(&self) -> bool {
        self.secrets().next().is_some()
    }
}
