//! A host and path that some route serves, and when two of them get in each other's way.

use std::fmt;

use serde_json::Value;

use super::Route;

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// It may be a wildcard.
    pub host: String,
    /// With no `/` at its end, so the root is empty.
    pub path: String,
    /// It does not take what lies under the path.
    pub is_exact: bool,
}

/// Whose a claim is, to the server that wants one like it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    Server,
    /// A route of its own studio, under which it may have a path.
    OwnSite,
    OtherSite,
}

/// Whether `host` is `pattern`, or one label under its wildcard.
pub fn covers(pattern: &str, host: &str) -> bool {
    pattern == host || pattern.strip_prefix("*.").is_some_and(|domain| parent(host) == domain)
}

pub fn parent(host: &str) -> &str {
    host.split_once('.').unwrap_or_default().1
}

pub fn is_acme_challenge(path: &str) -> bool {
    path.starts_with("/.well-known/acme-challenge/")
}

fn lies_under(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Claim {
    pub fn on_each<'a>(hosts: impl IntoIterator<Item = &'a String>, path: &str) -> Vec<Self> {
        hosts.into_iter().map(|host| Self { host: host.clone(), path: path.into(), is_exact: false }).collect()
    }

    /// From a rule of an Ingress or HTTPRoute. Of a regular expression, the plain text at its start counts.
    pub fn served(host: &str, path: &str, path_type: &Value) -> Option<Self> {
        let plain = path.trim_start_matches('^').replace("[.]", ".");
        let start = plain.split(['(', '[', '*', '+', '?', '$', '{', '\\']).next().unwrap_or_default();
        let claim =
            Self { host: host.into(), path: start.trim_end_matches(['/', '.']).into(), is_exact: path_type == "Exact" };
        (!is_acme_challenge(path)).then_some(claim)
    }

    /// Whether a server that served this would take requests from `theirs`, or lose its own to it.
    pub fn collides_with(&self, theirs: &Self, rival: Rival) -> bool {
        // A site's wildcard is a fallback for the hosts that nobody has.
        let hosts_meet =
            covers(&self.host, &theirs.host) || (rival == Rival::Server && covers(&theirs.host, &self.host));
        let is_below_theirs = !theirs.is_exact && lies_under(&self.path, &theirs.path);
        hosts_meet && (lies_under(&theirs.path, &self.path) || (is_below_theirs && rival != Rival::OwnSite))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.host, self.path)
    }
}

impl Route {
    pub fn claims(&self) -> Vec<Claim> {
        Claim::on_each(self.hosts.iter().map(|host| &host.name), &self.prefix)
    }
}
