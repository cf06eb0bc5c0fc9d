//! Labels and annotations that a server hands on to its Service or route, by a prefix on the key.

mod reach;

use super::{Policy, Reading, template::Fields};
use crate::api::{GameServer, Meta, TemplateMeta, keys, names};

pub fn collect(server: &GameServer, prefix: &str, policy: &Policy, reading: &mut Reading) -> TemplateMeta {
    let (mut metadata, fields) = (TemplateMeta::default(), Fields::of(server));
    for (map, entries) in [("labels", server.labels()), ("annotations", server.annotations())] {
        for (source, value) in entries {
            let Some(key) = source.strip_prefix(prefix) else { continue };
            let field = format!("metadata.{map}[{source}]");
            let rendered = check_key(key)
                .and_then(|()| fields.render(value))
                .and_then(|rendered| reach::check(key, &rendered.text, server.namespace(), policy).map(|()| rendered));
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

fn check_key(key: &str) -> Result<(), String> {
    names::check_annotation_key(key).map_err(|rule| format!("would become {key:?}, but {rule}"))?;
    if key == keys::SERVER || key.starts_with(keys::OUR_PREFIX) {
        return Err(format!("would become {key}, which Stadion sets itself"));
    }
    Ok(())
}
