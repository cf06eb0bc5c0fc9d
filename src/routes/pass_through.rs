//! Labels and annotations that a server hands on to its Service or route, by a prefix on the key.

mod reach;

use super::{Policy, Reading, route::Host, template::Fields};
use crate::api::{GameServer, Meta, TemplateMeta, keys, names};

/// A server, and what its values are judged by.
pub struct Source<'a> {
    pub server: &'a GameServer,
    pub policy: &'a Policy,
    pub fields: &'a Fields,
    pub hosts: &'a [Host],
    /// Others have paths on the same hosts.
    pub shares_hosts: bool,
}

impl Source<'_> {
    pub fn collect(&self, prefix: &str, reading: &mut Reading) -> TemplateMeta {
        let mut metadata = TemplateMeta::default();
        for (map, entries) in [("labels", self.server.labels()), ("annotations", self.server.annotations())] {
            for (source, value) in entries {
                let Some(key) = source.strip_prefix(prefix) else { continue };
                let field = format!("metadata.{map}[{source}]");
                let rendered = check_key(key)
                    .and_then(|()| self.fields.render(value))
                    .and_then(|rendered| self.check_reach(key, &rendered.text, prefix).map(|()| rendered));
                match rendered {
                    Err(message) => reading.errors.add(field, message),
                    Ok(rendered) => {
                        rendered.warning.inspect(|warning| reading.warnings.add(field, warning));
                        let target = if map == "labels" { &mut metadata.labels } else { &mut metadata.annotations };
                        target.insert(key.into(), rendered.text);
                    }
                }
            }
        }
        metadata
    }
}

fn check_key(key: &str) -> Result<(), String> {
    names::check_annotation_key(key).map_err(|rule| format!("would become {key:?}, but {rule}"))?;
    if key == keys::SERVER || key.starts_with(keys::OUR_PREFIX) {
        return Err(format!("would become {key}, which Stadion sets itself"));
    }
    Ok(())
}
