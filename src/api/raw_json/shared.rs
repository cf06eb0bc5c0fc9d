//! Every server of a set has the same pod template, often kilobytes long. It is parsed once, and held once.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, value::RawValue};

use super::RawJson;

/// How much new text is taken in before the texts that nothing uses are dropped.
const SWEEP_AFTER_BYTES: usize = 64 << 10;

static KNOWN: Mutex<Texts> = Mutex::new(Texts::NONE);

struct Texts {
    all: BTreeSet<Arc<str>>,
    bytes_since_sweep: usize,
}

impl Texts {
    const NONE: Self = Self { all: BTreeSet::new(), bytes_since_sweep: 0 };

    fn share(&mut self, text: Arc<str>) -> Arc<str> {
        if let Some(known) = self.all.get(&text) {
            return known.clone();
        }
        self.bytes_since_sweep += text.len();
        // The second term keeps the cost of sweeping in step with the text read.
        if self.bytes_since_sweep > SWEEP_AFTER_BYTES + self.all.len() {
            self.all.retain(|known| Arc::strong_count(known) > 1);
            self.bytes_since_sweep = 0;
        }
        self.all.insert(text.clone());
        text
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        if let Some(known) = KNOWN.lock().all.get(text.get()) {
            return Ok(Self(known.clone()));
        }
        let object = serde_json::from_str(text.get()).map_err(|_| D::Error::custom("expected a map"))?;
        let Self(normal) = Value::Object(object).into();
        Ok(Self(KNOWN.lock().share(normal)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_object_shares_one_copy() {
        let read = |text| serde_json::from_str::<RawJson>(text);
        let first = read(r#"{"metadata":{},"spec":{"a":"<"}}"#).unwrap();
        for text in [first.as_str(), r#"{"spec": {"a": "\u003c", "b": null}, "metadata": {}}"#] {
            assert!(Arc::ptr_eq(&read(text).unwrap().0, &first.0), "{text}");
        }
        assert_ne!(read(r#"{"metadata":{},"spec":{"a":">"}}"#).unwrap(), first);
        assert!(read("[]").is_err() && read("null").is_err());
    }

    #[test]
    fn texts_that_nothing_uses_are_forgotten() {
        let (mut texts, text) = (Texts::NONE, |number: usize| format!("{number:20000}").into());
        let used = texts.share(text(0));
        (1..100).for_each(|number| drop(texts.share(text(number))));
        assert!(texts.all.len() <= 5 && texts.all.contains(&used), "{}", texts.all.len());
    }
}
