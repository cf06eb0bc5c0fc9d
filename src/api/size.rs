//! How large a server is once stored. etcd takes 1.5 MiB, and a server that is too full cannot even shut down.

use std::ops::Add;

use super::{GameServer, List, Meta, limits};

/// The bytes of a string in the API server's JSON, with its quotes and comma.
fn stored_length(text: &str) -> usize {
    let width = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
        _ => c.len_utf8(),
    };
    3 + text.chars().map(width).sum::<usize>()
}

/// The parts of a server that grow while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    values: usize,
    list_bytes: usize,
    metadata_bytes: usize,
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            values: self.values + other.values,
            list_bytes: self.list_bytes + other.list_bytes,
            metadata_bytes: self.metadata_bytes + other.metadata_bytes,
        }
    }
}

impl Size {
    pub fn of_values<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        let one = |value: &String| Self { values: 1, list_bytes: stored_length(value), metadata_bytes: 0 };
        values.into_iter().map(one).fold(Self::default(), Add::add)
    }

    pub fn of_lists<'a>(lists: impl IntoIterator<Item = &'a List>) -> Self {
        Self::of_values(lists.into_iter().flat_map(|list| list.values.iter()))
    }

    pub fn of_entries<'a>(entries: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let metadata_bytes = entries.into_iter().map(|(key, value)| stored_length(key) + stored_length(value)).sum();
        Self { metadata_bytes, ..Self::default() }
    }

    /// Fails if `added` would take this past a limit. What is past one already may still change in other ways.
    pub fn check_room_for(self, added: Self) -> Result<(), String> {
        let total = self + added;
        if added.values > 0 && total.values > limits::LIST_VALUES {
            Err(format!("the lists would exceed {} values in all", limits::LIST_VALUES))
        } else if added.values > 0 && total.list_bytes > limits::LIST_BYTES {
            Err(format!("the lists would exceed {} KiB as JSON", limits::LIST_BYTES / 1024))
        } else if added.metadata_bytes > 0 && total.metadata_bytes > limits::METADATA_BYTES {
            Err(format!("labels and annotations would exceed {} KiB as JSON", limits::METADATA_BYTES / 1024))
        } else {
            Ok(())
        }
    }
}

impl GameServer {
    /// Its labels and annotations, but for those that are to be replaced.
    pub fn size_of_metadata(&self, is_replaced: impl Fn(&str) -> bool) -> Size {
        Size::of_entries(self.labels().iter().chain(self.annotations()).filter(|(key, _)| !is_replaced(key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_counts_as_go_escapes_it() {
        let fits = |value: String| Size::default().check_room_for(Size::of_values([&value])).is_ok();
        assert_eq!(["a", "<", "\u{1}"].map(|letter| fits(letter.repeat(300_000))), [true, false, false]);
    }
}
