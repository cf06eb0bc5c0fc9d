//! The SDK service for counters and lists. Calls are checked against the server with all waiting changes applied.

use std::collections::BTreeMap;

use tonic::{Request, Response, Status};

use super::{
    change::Change,
    proto::beta::{
        AddListValueRequest, Counter, CounterUpdateRequest, GetCounterRequest, GetListRequest, List,
        RemoveListValueRequest, UpdateCounterRequest, UpdateListRequest, sdk_server,
    },
    sdk::{Reply, Sdk},
};
use crate::api::{GameServerStatus, Size, limits};

fn find<'a, T>(kind: &str, all: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T, Status> {
    all.get(name).ok_or_else(|| Status::not_found(format!("{kind} {name:?} not found; declare it under spec.{kind}s")))
}

fn counter(status: &GameServerStatus, name: &str) -> Result<Counter, Status> {
    let found = find("counter", &status.counters, name)?;
    Ok(Counter { name: name.into(), count: found.count, capacity: found.capacity })
}

fn list(status: &GameServerStatus, name: &str) -> Result<List, Status> {
    let found = find("list", &status.lists, name)?;
    Ok(List { name: name.into(), capacity: found.capacity, values: found.values.to_vec() })
}

fn check_room(
    status: &GameServerStatus,
    field: &str,
    added: &[String],
    replaced: Option<&String>,
) -> Result<(), Status> {
    let kept = status.lists.iter().filter(|(name, _)| Some(*name) != replaced).map(|(_, list)| list);
    let room = Size::of_lists(kept).check_room_for(Size::of_values(added));
    room.map_err(|limit| Status::invalid_argument(format!("{field}: {limit}")))
}

fn counter_change(status: &GameServerStatus, update: CounterUpdateRequest) -> Result<Change, Status> {
    let (count, capacity) = (update.count.map(|count| count.value), update.capacity.map(|capacity| capacity.value));
    if count.is_none() && capacity.is_none() && update.count_diff == 0 {
        return Err(Status::invalid_argument("one of count, capacity and countDiff must be set"));
    }
    let current = find("counter", &status.counters, &update.name)?;
    let limit = capacity.unwrap_or(current.capacity);
    if limit < 0 {
        return Err(Status::out_of_range(format!("capacity: {limit} is out of range; it must be 0 or more")));
    }
    let start = i128::from(count.unwrap_or(current.count.min(limit)));
    for (field, value) in [("count", start), ("countDiff", start + i128::from(update.count_diff))] {
        if !(0..=limit.into()).contains(&value) {
            return Err(Status::out_of_range(format!("{field}: a count of {value} is out of range 0 to {limit}")));
        }
    }
    Ok(Change::Counter { name: update.name, capacity, count, add: update.count_diff })
}

fn list_change(status: &GameServerStatus, new: List, mask: &[String]) -> Result<Change, Status> {
    // An empty mask, which the Node.js SDK sends, stands for the fields that are set.
    let is_masked = |field, is_set| if mask.is_empty() { is_set } else { mask.iter().any(|path| path == field) };
    let capacity = is_masked("capacity", new.capacity != 0).then_some(new.capacity);
    let values = is_masked("values", !new.values.is_empty()).then_some(new.values);
    let is_known = |path: &String| ["name", "capacity", "values"].contains(&path.as_str());
    if (capacity.is_none() && values.is_none()) || !mask.iter().all(is_known) {
        return Err(Status::invalid_argument("update_mask: must name capacity, values or both"));
    }
    let current = find("list", &status.lists, &new.name)?;
    if let Some(capacity) = capacity.filter(|capacity| !(0..=limits::LIST_CAPACITY).contains(capacity)) {
        let limit = limits::LIST_CAPACITY;
        return Err(Status::out_of_range(format!("capacity: {capacity} is out of range 0 to {limit}")));
    }
    // A list that is past the limits may still shrink.
    let is_shrinking = |values: &&Vec<String>| {
        values.len() <= current.values.len() && values.iter().all(|value| current.values.contains(value))
    };
    if let Some(values) = values.as_ref().filter(|values| !is_shrinking(values)) {
        check_room(status, "values", &values[..values.len().min(limits::LIST_CAPACITY as usize)], Some(&new.name))?;
    }
    Ok(Change::List { name: new.name, capacity, values })
}

fn addition(status: &GameServerStatus, list: String, value: String) -> Result<Change, Status> {
    let current = find("list", &status.lists, &list)?;
    if current.usage().free() <= 0 {
        let capacity = current.capacity;
        return Err(Status::out_of_range(format!("out of range: list {list:?} is full, at capacity {capacity}")));
    }
    if current.values.contains(&value) {
        return Err(Status::already_exists(format!("value: already exists in list {list:?}")));
    }
    check_room(status, "value", std::slice::from_ref(&value), None)?;
    Ok(Change::AddValue { list, value })
}

fn removal(status: &GameServerStatus, list: String, value: String) -> Result<Change, Status> {
    if !find("list", &status.lists, &list)?.values.contains(&value) {
        return Err(Status::not_found(format!("value: not found in list {list:?}")));
    }
    Ok(Change::RemoveValue { list, value })
}

impl Sdk {
    fn expected<T>(&self, read: impl FnOnce(&GameServerStatus) -> T) -> T {
        self.store.read(|ledger| read(ledger.expected().map_or(&Default::default(), |server| &server.status)))
    }

    async fn get<T>(&self, read: impl FnOnce(&GameServerStatus) -> Result<T, Status>) -> Reply<T> {
        self.store.load().await?;
        self.expected(read).map(Response::new)
    }

    /// Nothing comes between the check and the change, as the sidecar has one thread.
    async fn update<T>(
        &self,
        plan: impl FnOnce(&GameServerStatus) -> Result<Change, Status>,
        read: fn(&GameServerStatus, &str) -> Result<T, Status>,
    ) -> Reply<T> {
        self.store.load().await?;
        let change = self.expected(plan)?;
        let name = change.target().1.to_owned();
        self.store.accept(change)?;
        self.expected(|status| read(status, &name)).map(Response::new)
    }
}

#[tonic::async_trait]
impl sdk_server::Sdk for Sdk {
    async fn get_counter(&self, request: Request<GetCounterRequest>) -> Reply<Counter> {
        self.calls.record("getcounter");
        self.get(|status| counter(status, &request.get_ref().name)).await
    }

    async fn update_counter(&self, request: Request<UpdateCounterRequest>) -> Reply<Counter> {
        let update = request.into_inner().counter_update_request.unwrap_or_default();
        let calls = [
            ("setcapacitycounter", update.capacity.is_some()),
            ("setcountcounter", update.count.is_some()),
            ("updatecounter", update.count_diff != 0),
        ];
        calls.into_iter().filter(|(_, is_made)| *is_made).for_each(|(call, _)| self.calls.record(call));
        self.update(|status| counter_change(status, update), counter).await
    }

    async fn get_list(&self, request: Request<GetListRequest>) -> Reply<List> {
        self.calls.record("getlist");
        self.get(|status| list(status, &request.get_ref().name)).await
    }

    async fn update_list(&self, request: Request<UpdateListRequest>) -> Reply<List> {
        self.calls.record("updatelist");
        let UpdateListRequest { list: new, update_mask } = request.into_inner();
        let new = new.ok_or_else(|| Status::invalid_argument("list: is required"))?;
        self.update(|status| list_change(status, new, &update_mask.unwrap_or_default().paths), list).await
    }

    async fn add_list_value(&self, request: Request<AddListValueRequest>) -> Reply<List> {
        self.calls.record("addlistvalue");
        let AddListValueRequest { name, value } = request.into_inner();
        self.update(|status| addition(status, name, value), list).await
    }

    async fn remove_list_value(&self, request: Request<RemoveListValueRequest>) -> Reply<List> {
        self.calls.record("removelistvalue");
        let RemoveListValueRequest { name, value } = request.into_inner();
        self.update(|status| removal(status, name, value), list).await
    }
}
