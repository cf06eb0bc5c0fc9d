//! The largest inputs that Stadion accepts.

pub const REPLICAS: i32 = 100_000;
pub const PORTS: usize = 500;
pub const HOSTS: usize = 16;
/// Counters on one server, and likewise lists.
pub const COUNTERS: usize = 1000;
pub const LIST_CAPACITY: i64 = 1000;
/// In all of a server's lists together.
pub const LIST_VALUES: usize = 10_000;
pub const LIST_BYTES: usize = 512 * 1024;
/// A server's labels and annotations. Kubernetes allows 256 KiB of the latter, and the controller needs some.
pub const METADATA_BYTES: usize = 224 * 1024;
/// Entries in an autoscaler's Chain policy.
pub const CHAIN: usize = 100;
pub const WEBHOOK_REPLY_BYTES: usize = 1024 * 1024;
pub const TEMPLATE_BYTES: usize = 16 * 1024;
/// Annotations and labels with a template, on one server.
pub const TEMPLATES: usize = 64;
/// Requests to proxies and pods, for one namespace. All together may have twice as many.
pub const PROBES_AT_ONCE: usize = 64;
pub const PROBES_A_SECOND: u32 = 1000;
/// The replicas of one proxy that a probe asks.
pub const PROXY_REPLICAS: usize = 64;
