//! Reads straight from the API server.

use http::Method;
use kube::{
    api::ListParams,
    core::{ListMeta, ObjectMeta, Request},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ApiError, Key, Object, Sender};
use crate::api::{LeanMeta, Meta};

const PAGE_SIZE: u32 = 250;
/// A page that is larger, or too slow, is asked for again with fewer objects.
const PAGE_BYTES: usize = 8 << 20;

/// An object that does not fit our type for it.
#[derive(Debug, thiserror::Error)]
#[error("Stadion ignores this object until it is fixed: {cause}")]
pub struct Unreadable {
    pub metadata: ObjectMeta,
    cause: String,
}

impl Unreadable {
    pub(super) fn new(object: &RawValue, error: &serde_json::Error) -> serde_json::Result<Self> {
        let error = error.to_string();
        Ok(Self {
            metadata: header(object)?,
            cause: error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause).into(),
        })
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Sender {
    pub async fn get<K: Object>(&self, key: &Key) -> Result<Option<K>, ApiError> {
        match self.send(Method::GET, &path_of::<K>(key), None).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => Ok(Some(serde_json::from_str(&reply?)?)),
        }
    }

    /// Shows `visit` each object in `namespace`, or in all if that is empty, holding only one page at a time.
    pub async fn list<K: Object>(
        &self,
        namespace: &str,
        params: ListParams,
        mut visit: impl FnMut(Result<K, Unreadable>),
    ) -> Result<(), ApiError> {
        let visit_item = |item: &RawValue| {
            match serde_json::from_str(item.get()) {
                Ok(object) => visit(Ok(object)),
                Err(error) => visit(Err(Unreadable::new(item, &error)?)),
            }
            Ok(())
        };
        self.list_pages(collection::<K>(namespace), params, visit_item).await.map(drop)
    }

    /// The cluster's present version.
    pub(super) async fn version_of(&self, collection: String) -> Result<String, ApiError> {
        self.list_pages(collection, ListParams::default().fields("metadata.name=-"), |_| Ok(())).await
    }

    /// Returns the version of the list.
    pub(super) async fn list_pages(
        &self,
        collection: String,
        params: ListParams,
        mut visit: impl FnMut(&RawValue) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let (requests, mut params, mut size) = (Request::new(collection), params, PAGE_SIZE);
        loop {
            params.limit = Some(size);
            let request = requests.list(&params).map_err(kube::Error::BuildRequest)?;
            let reply = match self.request_at_most(request, if size > 1 { PAGE_BYTES } else { usize::MAX }).await {
                Ok(Some(reply)) => reply,
                Ok(None) if size > 1 => {
                    size = size.div_ceil(8);
                    continue;
                }
                Ok(None) => return Err(ApiError::timed_out()),
                Err(error) => return Err(error),
            };
            if reply.len() < PAGE_BYTES / 4 {
                size = PAGE_SIZE.min(2 * size);
            }
            let Page { metadata, items } = serde_json::from_str(&reply)?;
            items.unwrap_or_default().into_iter().try_for_each(&mut visit)?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }
}

pub(super) fn header(object: &RawValue) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Header {
        // `managedFields` is as deep as the object, which may be too deep to read.
        #[serde(with = "LeanMeta")]
        metadata: ObjectMeta,
    }
    serde_json::from_str::<Header>(object.get()).map(|header| header.metadata)
}

pub(super) fn collection<K: Meta>(namespace: &str) -> String {
    K::url_path(&(), Some(namespace).filter(|namespace| !namespace.is_empty()))
}

pub(super) fn path_of<K: Meta>(key: &Key) -> String {
    format!("{}/{}", collection::<K>(key.namespace()), key.name())
}
