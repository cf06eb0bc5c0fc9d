//! Gives each session id one server, whichever replicas are asked and whenever they die.
//!
//! Before a session's allocation is written, a Lease named after the session is made to point at the server *and
//! its version*. The write is conditional on that version, so the server alone tells how the claim stands:
//!
//! | The server | The claim is |
//! |---|---|
//! | lists the session for its present match | held |
//! | is still at that version | open: the write may yet come |
//! | is anything else | void for good, and may be replaced |

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{GameServer, Meta, Room, names, resource},
    engine::{ApiError, Cluster, Index, Key, Store, Version, Watch},
};

const CLAIM_PREFIX: &str = "session-";

/// A digest of a session id and its namespace.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Session(String);

impl Session {
    pub fn new(namespace: &str, id: &str) -> Self {
        Self(names::digest(&format!("{namespace}/{id}"), 12))
    }

    pub fn of(room: &Room) -> Self {
        Self(room.digest())
    }

    pub fn is_held_by(&self, server: &GameServer) -> bool {
        server.sessions().any(|it| it == self.0)
    }

    pub fn record_on(&self, server: &mut GameServer) {
        server.add_session(&self.0);
    }
}

/// A Lease in Stadion's own namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: ClaimSpec,
}
resource!(Claim, "coordination.k8s.io", "v1", "Lease", "leases");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimSpec {
    /// `<namespace>/<name>@<resourceVersion>`
    holder_identity: String,
}

pub enum Standing {
    Held(Arc<GameServer>),
    Open(Arc<GameServer>),
    Void,
}

impl Claim {
    /// `None` for any other Lease, such as the leader's.
    fn parts(&self) -> Option<(Session, Key, Version)> {
        let session = Session(self.name().strip_prefix(CLAIM_PREFIX)?.into());
        let (server, version) = self.spec.holder_identity.split_once('@')?;
        let (namespace, name) = server.split_once('/')?;
        let is_sound = names::is_dns_label(namespace) && names::is_dns_subdomain(name);
        is_sound.then_some((session, Key::new(namespace, name), version.parse().ok()?))
    }

    pub fn holder(&self) -> &str {
        &self.spec.holder_identity
    }

    pub fn server(&self) -> Option<Key> {
        self.parts().map(|(_, server, _)| server)
    }

    /// How the claim stands by this copy of its server. `None` if the copy is older than the claim.
    pub fn judge(&self, server: Arc<GameServer>) -> Option<Standing> {
        let (session, _, claimed) = self.parts()?;
        match server.metadata.resource_version.as_ref()?.parse::<Version>().ok()? {
            version if version < claimed => None,
            version if version == claimed => Some(Standing::Open(server)),
            _ if session.is_held_by(&server) => Some(Standing::Held(server)),
            _ => Some(Standing::Void),
        }
    }
}

#[derive(Clone)]
pub struct Sessions {
    pub claims: Store<Claim>,
    pub servers: Store<GameServer>,
    by_session: Index<GameServer>,
    home: String,
}

impl Sessions {
    pub fn new(cluster: &mut Cluster, servers: Store<GameServer>, home: &str) -> Self {
        let watch = Watch { only_in: Some(home.into()), writes: &["create", "patch", "delete"], ..Default::default() };
        let by_session = Index::new(&servers, |server| Vec::from_iter(server.sessions().map(Into::into)));
        Self { claims: cluster.store(watch), servers, by_session, home: home.into() }
    }

    /// The server that says it holds the session. Its claim may have been lost with Stadion's namespace.
    pub async fn recover(&self, session: &Session, namespace: &str) -> Result<Option<Arc<GameServer>>, ApiError> {
        let Some(server) = self.cached_holder(session, namespace) else { return Ok(None) };
        Ok(self.servers.read_live(&Key::of(&*server)).await?.filter(|server| session.is_held_by(server)))
    }

    pub fn cached_holder(&self, session: &Session, namespace: &str) -> Option<Arc<GameServer>> {
        // Anyone who may write a server could list another namespace's session on it.
        self.by_session.get(&session.0).into_iter().find(|server| server.namespace() == namespace)
    }

    /// A Lease of Stadion's own, by its name.
    pub fn lease(&self, name: &str) -> Key {
        Key::new(&self.home, name)
    }

    fn key_of(&self, session: &Session) -> Key {
        self.lease(&format!("{CLAIM_PREFIX}{}", session.0))
    }

    /// It may be out of date, in which case [`Self::claim`] fails.
    pub fn cached_claim(&self, session: &Session) -> Option<Arc<Claim>> {
        self.claims.get(&self.key_of(session))
    }

    pub async fn live_claim(&self, session: &Session) -> Result<Option<Arc<Claim>>, ApiError> {
        self.claims.read_live(&self.key_of(session)).await
    }

    pub fn cached_standing(&self, claim: &Claim) -> Option<Standing> {
        claim.judge(self.servers.get(&claim.server()?)?)
    }

    /// Only a void claim stays as it is, so for the others the server is read afresh.
    pub async fn standing(&self, claim: &Claim) -> Result<Standing, ApiError> {
        let Some(key) = claim.server().filter(|_| !matches!(self.cached_standing(claim), Some(Standing::Void))) else {
            return Ok(Standing::Void);
        };
        Ok(self.servers.read_live(&key).await?.and_then(|server| claim.judge(server)).unwrap_or(Standing::Void))
    }

    /// Points the session at this version of `server`, unless its claim is no longer `void`. Returns whether it did.
    pub async fn claim(
        &self,
        session: &Session,
        void: Option<&Arc<Claim>>,
        server: &GameServer,
    ) -> Result<bool, ApiError> {
        let version = server.metadata.resource_version.as_deref().unwrap_or_default();
        self.hand_over(self.key_of(session), void, format!("{}@{version}", Key::of(server))).await
    }

    /// Gives a Lease to a holder, unless it is no longer as `void` shows it. Returns whether it did.
    pub async fn hand_over(&self, key: Key, void: Option<&Arc<Claim>>, holder: String) -> Result<bool, ApiError> {
        let spec = ClaimSpec { holder_identity: holder };
        let metadata = json!({"name": key.name(), "namespace": key.namespace()});
        let written = match void {
            Some(void) => self.claims.patch(void, json!({"spec": spec})).await,
            None => self.claims.create(json!({"metadata": metadata, "spec": spec})).await,
        };
        let claim = match written {
            Ok(claim) => Some(claim),
            Err(error) if matches!(error.code(), Some(404 | 409) | None) => self.claims.read_live(&key).await?,
            Err(error) => return Err(error),
        };
        Ok(claim.is_some_and(|claim| claim.spec == spec))
    }
}
