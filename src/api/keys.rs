//! Every label, annotation and well-known name that Stadion reads or writes.

// Agones' keys.
pub const FINALIZER: &str = "agones.dev/controller";
pub const OLD_FINALIZER: &str = "agones.dev";
pub const FLEET: &str = "agones.dev/fleet";
pub const SET: &str = "agones.dev/gameserverset";
pub const SERVER: &str = "agones.dev/gameserver";
pub const ROLE: &str = "agones.dev/role";
pub const ROLE_SERVER: &str = "gameserver";
pub const CONTAINER: &str = "agones.dev/container";
pub const PASSTHROUGH_PORTS: &str = "agones.dev/container-passthrough-port-assignment";
pub const SAFE_TO_EVICT: &str = "agones.dev/safe-to-evict";
pub const SDK_PREFIX: &str = "agones.dev/sdk-";
pub const SDK_VERSION: &str = "agones.dev/sdk-version";
pub const LAST_ALLOCATED: &str = "agones.dev/last-allocated";
pub const ERRORED_AT: &str = "agones.dev/errored-at";
pub const READY_CONTAINER_ID: &str = "agones.dev/ready-container-id";
pub const DEV_ADDRESS: &str = "agones.dev/dev-address";
pub const AUTOSCALER_SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const KARPENTER_DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Those that mean something on a GameServer.
pub const AGONES_OWN: [&str; 8] =
    [FLEET, SET, SERVER, ROLE, LAST_ALLOCATED, ERRORED_AT, READY_CONTAINER_ID, DEV_ADDRESS];

// Octops' keys.
pub const INGRESS_MODE: &str = "octops.io/gameserver-ingress-mode";
pub const INGRESS_DOMAIN: &str = "octops.io/gameserver-ingress-domain";
pub const INGRESS_FQDN: &str = "octops.io/gameserver-ingress-fqdn";
pub const ROUTER_BACKEND: &str = "octops.io/router-backend";
pub const INGRESS_CLASS: &str = "octops.io/ingress-class-name";
pub const LEGACY_INGRESS_CLASS: &str = "octops-kubernetes.io/ingress.class";
pub const TERMINATE_TLS: &str = "octops.io/terminate-tls";
pub const TLS_SECRET: &str = "octops.io/tls-secret-name";
pub const TLS_ISSUER: &str = "octops.io/issuer-tls-name";
pub const GATEWAY_NAME: &str = "octops.io/gateway-name";
pub const GATEWAY_NAMESPACE: &str = "octops.io/gateway-namespace";
pub const GATEWAY_SECTION: &str = "octops.io/gateway-section-name";
pub const INGRESS_READY: &str = "octops.io/ingress-ready";
pub const TO_ROUTE_PREFIX: &str = "octops-";
pub const TO_SERVICE_PREFIX: &str = "octops.service-";

// Stadion's keys: routes.
pub const ROUTE_PORT: &str = "stadion.dev/route-port";
pub const STRIP_PATH: &str = "stadion.dev/strip-path";
pub const PROBE_PATH: &str = "stadion.dev/probe-path";
pub const URL_TEMPLATE: &str = "stadion.dev/url-template";
pub const LISTENS: &str = "stadion.dev/listens";
pub const ROUTER: &str = "stadion.dev/router";
pub const ROOMS: &str = "stadion.dev/rooms";
/// Also a label on the pod, for a NetworkPolicy.
pub const TICKETS: &str = "stadion.dev/tickets";
pub const TICKET_LIFETIME: &str = "stadion.dev/ticket-lifetime";
pub const ROUTE_SETTINGS: [&str; 9] =
    [ROUTER, ROUTE_PORT, STRIP_PATH, PROBE_PATH, URL_TEMPLATE, LISTENS, ROOMS, TICKETS, TICKET_LIFETIME];
/// On an IngressClass or a Gateway.
pub const PROBE: &str = "stadion.dev/probe";
pub const ROUTABLE: &str = "stadion.dev/routable";
pub const URL: &str = "stadion.dev/url";
pub const URLS: &str = "stadion.dev/urls";
pub const ROUTE_PROBLEM: &str = "stadion.dev/route-problem";
pub const ROUTE_REASON: &str = "stadion.dev/route-reason";
pub const VERIFIED_ROUTE: &str = "stadion.dev/verified-route";
pub const ISOLATED: &str = "stadion.dev/isolated";
pub const MANAGED_KEYS: &str = "stadion.dev/managed-keys";

// Stadion's keys: lifecycle.
pub const PROBLEM: &str = "stadion.dev/problem";
/// The kind of cause, which outlasts the state that says that the server has failed.
pub const FAILURE: &str = "stadion.dev/failure";
/// On a Fleet.
pub const KEEP_FAILED: &str = "stadion.dev/keep-failed";
/// On a pod that is kept for debugging: its Fleet.
pub const FAILED_IN: &str = "stadion.dev/failed-in";
pub const HEALTH_DUE: &str = "stadion.dev/health-due";
pub const SIDECAR_HEALTH_PORT: &str = "stadion.dev/sidecar-health-port";
/// Marks the sidecar's last write. It lies under the SDK's prefix, as the sidecar may change no other key.
pub const SDK_WRITE: &str = "agones.dev/sdk-stadion-write";
pub const NOT_LISTENING: &str = "agones.dev/sdk-stadion-not-listening";
/// The sidecar's word on a call that it took and could not store.
pub const SDK_PROBLEM: &str = "agones.dev/sdk-stadion-problem";
/// The id of the match that the server is on.
pub const MATCH: &str = "agones.dev/sdk-stadion-match";
/// The limits that its allocations gave the match.
pub const MATCH_LIMITS: &str = "agones.dev/sdk-stadion-limits";
/// Whether the match has had players, and since when it has had none.
pub const ATTENDANCE: &str = "agones.dev/sdk-stadion-attendance";
/// The limit that ended the match.
pub const ENDED_BY: &str = "agones.dev/sdk-stadion-ended-by";
/// These last for one match.
pub const MATCH_NOTES: [&str; 4] = [MATCH, MATCH_LIMITS, ATTENDANCE, ENDED_BY];
/// Neither a game nor an allocation may set these.
pub const SIDECARS_OWN: [&str; 7] = [SDK_WRITE, NOT_LISTENING, SDK_PROBLEM, MATCH, MATCH_LIMITS, ATTENDANCE, ENDED_BY];
/// How often the game had exited by the time that it became Ready.
pub const EARLY_EXITS: &str = "stadion.dev/early-exits";
pub const FURNISHING: &str = "stadion.dev/provided-for";
pub const SDK: &str = "stadion.dev/sdk";
/// On a set: its part in the rollout of its Fleet.
pub const ROLLOUT: &str = "stadion.dev/rollout";
/// On a set: a digest of the Fleet's template that it was made for.
pub const MADE_FOR: &str = "stadion.dev/made-for";
/// On a Fleet.
pub const MIN_READY: &str = "stadion.dev/min-ready";

// Stadion's keys: matches.
pub const JOIN_TIMEOUT: &str = "stadion.dev/join-timeout";
pub const IDLE_TIMEOUT: &str = "stadion.dev/idle-timeout";
pub const MAX_DURATION: &str = "stadion.dev/max-duration";
/// The counter or list that says how many are playing.
pub const PLAYERS: &str = "stadion.dev/players";
pub const READY_WHEN_EMPTY: &str = "stadion.dev/ready-when-empty";
pub const COUNT_CONNECTIONS: &str = "stadion.dev/count-connections";
pub const MATCH_SETTINGS: [&str; 6] =
    [JOIN_TIMEOUT, IDLE_TIMEOUT, MAX_DURATION, PLAYERS, READY_WHEN_EMPTY, COUNT_CONNECTIONS];
pub const CONNECTIONS: &str = "stadion.dev/connections";

// Stadion's keys: allocation.
pub const BUILD_ID: &str = "stadion.dev/build-id";
pub const SESSION_ID: &str = "stadion.dev/session-id";
pub const SESSION_COOKIE: &str = "stadion.dev/session-cookie";
pub const INITIAL_PLAYERS: &str = "stadion.dev/initial-players";
/// The annotations that describe a session. A request may set these.
pub const SESSION: &[&str] = &[SESSION_ID, SESSION_COOKIE, INITIAL_PLAYERS];
pub const WAIT: &str = "stadion.dev/wait";
/// Whom an allocation's ticket is for.
pub const PLAYER_ID: &str = "stadion.dev/player-id";
/// On a replica's Lease: what its waiting allocations need.
pub const DEMAND: &str = "stadion.dev/demand";
/// On a FleetAutoscaler.
pub const SCALE_DOWN_DELAY: &str = "stadion.dev/scale-down-delay";
/// Digests of the sessions that a server holds.
pub const SESSIONS: &str = "stadion.dev/sessions";
/// Marks the last allocation that each replica wrote.
pub const ALLOCATION_WRITES: &str = "stadion.dev/allocation-writes";

// Stadion's keys: operations.
pub const OPS_STATE: &str = "stadion.dev/ops-state";
pub const DELETION_PRIORITY: &str = "stadion.dev/deletion-priority";
pub const UPDATE_PRIORITY: &str = "stadion.dev/update-priority";
pub const NETWORK_DISABLED: &str = "stadion.dev/network-disabled";
pub const CONTROLS: [&str; 4] = [OPS_STATE, DELETION_PRIORITY, UPDATE_PRIORITY, NETWORK_DISABLED];
pub const STATE: &str = "stadion.dev/state";
pub const SYNC_PREFIX: &str = "gs-sync/";

// Stadion's keys: adopted pods.
pub const ADOPT: &str = "stadion.dev/adopt";
pub const ADOPTED: &str = "stadion.dev/adopted";
pub const ENDED_POD: &str = "stadion.dev/ended-pod";

pub const OUR_PREFIX: &str = "stadion.dev/";

/// The annotations under `octops.io/` or `stadion.dev/` that a GameServer may have. Any other is a slip.
pub const ANNOTATIONS: &[&str] = &[
    INGRESS_MODE,
    INGRESS_DOMAIN,
    INGRESS_FQDN,
    ROUTER_BACKEND,
    INGRESS_CLASS,
    TERMINATE_TLS,
    TLS_SECRET,
    TLS_ISSUER,
    GATEWAY_NAME,
    GATEWAY_NAMESPACE,
    GATEWAY_SECTION,
    INGRESS_READY,
    ROUTE_PORT,
    STRIP_PATH,
    PROBE_PATH,
    URL_TEMPLATE,
    LISTENS,
    ROUTER,
    ROOMS,
    TICKETS,
    TICKET_LIFETIME,
    URL,
    URLS,
    ROUTE_PROBLEM,
    ROUTE_REASON,
    VERIFIED_ROUTE,
    PROBLEM,
    FAILURE,
    HEALTH_DUE,
    EARLY_EXITS,
    ADOPTED,
    ENDED_POD,
    SIDECAR_HEALTH_PORT,
    SDK,
    SESSION_ID,
    SESSION_COOKIE,
    INITIAL_PLAYERS,
    SESSIONS,
    ALLOCATION_WRITES,
    JOIN_TIMEOUT,
    IDLE_TIMEOUT,
    MAX_DURATION,
    PLAYERS,
    READY_WHEN_EMPTY,
    COUNT_CONNECTIONS,
    CONNECTIONS,
];
/// Likewise its labels.
pub const LABELS: &[&str] = &[ROUTABLE, BUILD_ID, OPS_STATE, DELETION_PRIORITY, UPDATE_PRIORITY, NETWORK_DISABLED];

pub const SIDECAR_CONTAINER: &str = "agones-gameserver-sidecar";
