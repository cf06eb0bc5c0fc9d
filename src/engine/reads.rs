//! Reads straight from the API server.

use http::Method;
use kube::{
    api::ListParams,
    core::{ListMeta, ObjectMeta, Request},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ApiError, Key, Object, Sender};
use crate::api::Meta;

const PAGE_SIZE: u32 = 250;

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
        self.get_text::<K>(key).await?.map(|text| Ok(serde_json::from_str(&text)?)).transpose()
    }

    pub(super) async fn get_text<K: Meta>(&self, key: &Key) -> Result<Option<String>, ApiError> {
        match self.send(Method::GET, &path_of::<K>(key), None).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Shows `visit` each object in `namespace`, or in all if that is empty, holding only one page at a time.
    pub async fn list<K: Object>(
        &self,
        namespace: &str,
        params: ListParams,
        mut visit: impl FnMut(Result<K, Unreadable>),
    ) -> Result<(), ApiError> {
        let visit_page = |_: &str, items: &[&RawValue]| {
            for item in items {
                match serde_json::from_str(item.get()) {
                    Ok(object) => visit(Ok(object)),
                    Err(error) => visit(Err(Unreadable::new(item, &error)?)),
                }
            }
            Ok(())
        };
        self.list_pages(collection::<K>(namespace), params, visit_page).await.map(drop)
    }

    /// `visit` also gets the version of the list, which is returned at the end.
    pub(super) async fn list_pages(
        &self,
        collection: String,
        params: ListParams,
        mut visit: impl FnMut(&str, &[&RawValue]) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let (requests, mut params) = (Request::new(collection), params.limit(PAGE_SIZE));
        loop {
            let reply = self.request(requests.list(&params).map_err(kube::Error::BuildRequest)?).await?;
            let Page { metadata, items } = serde_json::from_str(&reply)?;
            let version = metadata.resource_version.unwrap_or_default();
            visit(&version, &items.unwrap_or_default())?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(version);
            }
        }
    }
}

pub(super) fn header(object: &RawValue) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Header {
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
