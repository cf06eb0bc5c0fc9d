//! Where a Fleet's rooms are: at the hosts and path that a server with the Fleet's name would have.

use super::{annotations, claim::Claim};
use crate::api::{Fleet, GameServer, Meta, Rooms, StringMap};

#[derive(Clone, Debug, PartialEq)]
pub struct Lobby {
    pub rooms: Rooms,
    pub hosts: Vec<String>,
    /// Empty in domain mode.
    pub prefix: String,
}

impl Lobby {
    pub fn of(fleet: &Fleet) -> Option<Self> {
        Self::new(fleet, &fleet.spec.template.metadata.annotations)
    }

    /// `None` unless the template, which has these annotations, asks for rooms.
    pub fn new(fleet: &impl Meta, template: &StringMap) -> Option<Self> {
        let (rooms, mut namesake) = (Rooms::read(template).ok()??, GameServer::default());
        (namesake.metadata.name, namesake.metadata.annotations) = (Some(fleet.name().into()), Some(template.clone()));
        annotations::places(&namesake).map(|(hosts, prefix)| Self { rooms, hosts, prefix })
    }

    pub(super) fn claims(&self) -> Vec<Claim> {
        Claim::on_each(&self.hosts, &self.prefix)
    }

    /// It has no `/` at its end.
    pub fn path_of(&self, room: &str) -> String {
        format!("{}/rooms/{room}", self.prefix)
    }

    /// The name in a path that is a room's, and whether a `/` follows it.
    pub fn room_in<'a>(&self, path: &'a str) -> Option<(&'a str, bool)> {
        let rest = path.strip_prefix(&self.prefix)?.strip_prefix("/rooms/").filter(|rest| !rest.is_empty())?;
        Some(rest.split_once('/').map_or((rest, false), |(name, _)| (name, true)))
    }

    /// The room's URL on each host, with the scheme and port of its server's URL there.
    pub fn urls(&self, room: &str, servers: &[http::Uri]) -> Vec<String> {
        let url = |(host, server): (&String, &http::Uri)| {
            let host = if host.starts_with('*') { server.host().unwrap_or(host) } else { host };
            let port = server.port().map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}://{host}{port}{}/", server.scheme_str().unwrap_or("http"), self.path_of(room))
        };
        self.hosts.iter().zip(servers.iter().cycle()).map(url).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{fixtures::server, keys};

    fn lobby(mode: &str, key: &str, hosts: &str) -> Lobby {
        let template = [(keys::ROOMS, "open"), (keys::INGRESS_MODE, mode), (key, hosts)];
        Lobby::new(&server("eu.arena"), &template.map(|(key, value)| (key.into(), value.into())).into()).unwrap()
    }

    #[test]
    fn a_rooms_url_leads_back_to_its_name() {
        let servers = ["wss://x.a.test:8443/play".parse().unwrap()];
        for (lobby, url) in [
            (lobby("domain", keys::INGRESS_DOMAIN, "a.test"), "wss://eu-arena.a.test:8443/rooms/red/"),
            (lobby("path", keys::INGRESS_FQDN, "*.a.test"), "wss://x.a.test:8443/eu.arena/rooms/red/"),
        ] {
            assert_eq!(lobby.urls("red", &servers), [url]);
            assert_eq!(lobby.room_in(url.parse::<http::Uri>().unwrap().path()), Some(("red", true)));
            let found = ["/", "/rooms", "/rooms/", "/roomsx/a/", "/x/rooms/a/", "/rooms/a"]
                .map(|path| lobby.room_in(&format!("{}{path}", lobby.prefix)).map(|(_, is_whole)| is_whole));
            assert_eq!(found, [None, None, None, None, None, Some(false)]);
        }
    }
}
