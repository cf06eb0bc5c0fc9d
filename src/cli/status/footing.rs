//! What the nodes and owners say of each server. Whatever the user may not read is taken to be well.

use std::collections::HashMap;

use kube::api::ListParams;

use crate::{
    api::{Fleet, Footing, GameServer, GameServerSet, Meta, Node},
    engine::{Key, Object, Sender},
};

/// `None` for one that exists and cannot be read.
type Listed<K> = Option<HashMap<Key, Option<K>>>;

pub struct Grounds {
    nodes: Listed<Node>,
    sets: Listed<GameServerSet>,
    fleets: Listed<Fleet>,
}

async fn list<K: Object>(sender: &Sender, namespace: &str) -> Listed<K> {
    let mut all = HashMap::new();
    let listing = sender.list::<K>(namespace, ListParams::default(), |object| {
        let key = object.as_ref().map_or_else(|unreadable| Key::of_metadata(&unreadable.metadata), Key::of);
        all.insert(key, object.ok());
    });
    listing.await.ok().map(|()| all)
}

fn add_owner<'a, K: Object>(footing: &mut Footing, owners: &'a Listed<K>, object: &impl Meta) -> Option<&'a K> {
    let owner = match owners.as_ref()?.get(&Key::of_controller::<K>(object)?) {
        Some(listed) => Some(listed.as_ref()?).filter(|owner| object.is_controlled_by(*owner)),
        None => None,
    };
    *footing = footing.with_owner(owner);
    owner
}

impl Grounds {
    pub async fn read(sender: &Sender, namespace: &str) -> Self {
        let (nodes, sets, fleets) = tokio::join!(list(sender, ""), list(sender, namespace), list(sender, namespace));
        Self { nodes, sets, fleets }
    }

    pub fn footing_of(&self, server: &GameServer) -> Footing {
        let mut footing = Footing::default();
        if let Some(nodes) = &self.nodes {
            footing =
                footing.with_node(server, nodes.get(&Key::new("", &server.status.node_name)).and_then(Option::as_ref));
        }
        if let Some(set) = add_owner(&mut footing, &self.sets, server) {
            add_owner(&mut footing, &self.fleets, set);
        }
        footing
    }
}
