use std::net::IpAddr;

use ipnet::IpNet;

use super::{namespaces::Namespaces, proxies::NamedProxy};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "routes")]
pub struct Options {
    #[command(flatten)]
    pub policy: Policy,
    /// Whether servers may ask for an HTTPRoute. With auto they may once the Gateway API's CRDs are installed
    #[arg(long = "enable-gateway-api", value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub gateway_api: GatewayApi,
    /// Where to probe a proxy that publishes no address. NAME is an ingress class or a Gateway; repeatable, for
    /// https and for further replicas
    #[arg(long = "probe-proxy", value_name = "NAME=URL")]
    pub proxies: Vec<NamedProxy>,
    #[arg(long = "endpoints", hide = true, value_parser = only_selector)]
    _endpoints: Option<()>,
}

fn only_selector(mode: &str) -> Result<(), &'static str> {
    let refusal =
        "remove this flag: Kubernetes keeps the endpoints, and existing Services get a selector by themselves";
    if mode == "selector" { Ok(()) } else { Err(refusal) }
}

/// What the installer lets a server ask for.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Policy {
    /// Route only these domains and their subdomains [default: any]
    #[arg(long, value_name = "DOMAINS", value_delimiter = ',')]
    pub allowed_domains: Vec<String>,
    /// Route development servers whose address lies in these ranges [default: none]
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    pub dev_address_cidrs: Vec<IpNet>,
    /// Let any server's pass-through annotations name middlewares, Secrets and Services in these namespaces, and its
    /// path lie under their sites [default: only its own]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub shared_namespaces: Vec<String>,
    /// Pass through every annotation, even those that configure the shared proxy or reach into other namespaces
    #[arg(long)]
    pub allow_snippets: bool,
    #[arg(skip)]
    pub namespaces: Namespaces,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum GatewayApi {
    Auto,
    #[value(name = "true")]
    On,
    #[value(name = "false")]
    Off,
}

impl Policy {
    pub fn allowing_everything() -> Self {
        let dev_address_cidrs = vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())];
        Self { dev_address_cidrs, allow_snippets: true, ..Default::default() }
    }

    /// Whether a server in `home` may use what is in `namespace`.
    pub fn shares(&self, home: &str, namespace: &str) -> bool {
        home == namespace || self.shared_namespaces.iter().any(|shared| shared.trim() == namespace)
    }

    pub fn allows_host(&self, host: &str) -> bool {
        let is_within = |domain: &String| {
            let domain = domain.trim().trim_matches(['*', '.']).to_ascii_lowercase();
            host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        self.allowed_domains.is_empty() || self.allowed_domains.iter().any(is_within)
    }

    pub fn allows_dev_address(&self, address: &str) -> bool {
        address
            .parse::<IpAddr>()
            .is_ok_and(|address| self.dev_address_cidrs.iter().any(|range| range.contains(&address)))
    }
}
