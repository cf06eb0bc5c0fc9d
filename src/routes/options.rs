use std::net::IpAddr;

use ipnet::IpNet;

use super::probe::Proxy;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "routes")]
pub struct Options {
    #[command(flatten)]
    pub policy: Policy,
    /// Whether servers may ask for an HTTPRoute. With auto they may once the Gateway API's CRDs are installed
    #[arg(long = "enable-gateway-api", value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub gateway_api: GatewayApi,
    /// Who writes the EndpointSlices of new Services: Kubernetes, which keeps them right while Stadion is down,
    /// or Stadion, which is faster
    #[arg(long, value_name = "MODE", default_value = "selector")]
    pub endpoints: Endpoints,
    /// Mark a route only once a request through its proxy reaches the game. NAME is an ingress class or a Gateway;
    /// repeatable, with an https URL for routes that use TLS
    #[arg(long = "probe-proxy", value_name = "NAME=URL")]
    pub proxies: Vec<Proxy>,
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
    /// Let any server's pass-through annotations name middlewares, Secrets and Services in these namespaces
    /// [default: only in its own]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub shared_namespaces: Vec<String>,
    /// Pass through every annotation, even those that configure the shared proxy or reach into other namespaces
    #[arg(long)]
    pub allow_snippets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum GatewayApi {
    Auto,
    #[value(name = "true")]
    On,
    #[value(name = "false")]
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Endpoints {
    Selector,
    Direct,
}

impl Policy {
    pub fn allowing_everything() -> Self {
        let dev_address_cidrs = vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())];
        Self { dev_address_cidrs, allow_snippets: true, ..Default::default() }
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
