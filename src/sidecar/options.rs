//! The sidecar's flags. Names and environment variables are Agones', so existing scripts keep working.

use std::path::PathBuf;

use clap::{ArgAction, builder::BoolishValueParser};
use tracing::Level;

use super::{conformance::CALLS, listen::Interface};
use crate::api::{DEFAULT_GRPC_PORT, DEFAULT_HTTP_PORT};

pub const DEFAULT_HEALTH_PORT: u16 = 9359;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The GameServer that this sidecar serves
    #[arg(long, env)]
    pub gameserver_name: Option<String>,
    /// Its namespace [default: that of the kubeconfig or the pod]
    #[arg(long, env)]
    pub pod_namespace: Option<String>,
    /// [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long)]
    pub kubeconfig: Option<PathBuf>,

    /// Where the SDK listens; empty for all interfaces
    #[arg(long, env, default_value = "localhost")]
    pub address: Interface,
    #[arg(long, env, default_value_t = DEFAULT_GRPC_PORT)]
    pub grpc_port: u16,
    #[arg(long, env, default_value_t = DEFAULT_HTTP_PORT)]
    pub http_port: u16,
    /// Serves /healthz: on all interfaces in a pod, else on --address [default: 9359 in a pod, else any free port]
    #[arg(long, env)]
    pub health_port: Option<u16>,
    /// Also serve PlayFab's GSDK, and write its configuration under this folder
    #[arg(long, value_name = "FOLDER")]
    pub gsdk: Option<PathBuf>,

    /// Run without a cluster, on a GameServer held in memory
    #[arg(long, env, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub local: bool,
    /// Run locally on the GameServer in this YAML or JSON file, reloading it when it changes
    #[arg(long, short, env)]
    pub file: Option<PathBuf>,
    /// Run locally, and fail at the end unless exactly these calls were made
    #[arg(long, env, value_delimiter = ',', value_parser = CALLS, value_name = "CALLS")]
    pub test: Vec<String>,
    /// Seconds to wait before listening, to try how a game copes
    #[arg(long, env, default_value_t = 0)]
    pub delay: u32,
    /// Seconds after which a local run ends; 0 for never
    #[arg(long, env, default_value_t = 0)]
    pub timeout: u32,
    /// error, info, debug or trace
    #[arg(long, env, default_value = "info")]
    pub log_level: Level,

    // Accepted for compatibility; they have no effect.
    #[arg(long, hide = true)]
    sdk_name: Option<String>,
    #[arg(long, hide = true)]
    feature_gates: Option<String>,
    #[arg(long, hide = true)]
    request_rate_limit: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    graceful_termination: Option<Option<String>>,
}

impl Options {
    pub fn is_in_pod(&self) -> bool {
        !self.is_local() && self.kubeconfig.is_none()
    }

    pub fn is_local(&self) -> bool {
        self.local || self.file.is_some() || !self.test.is_empty()
    }
}
