//! Kubernetes' rules for names, label keys and label values.

use super::{Problems, StringMap};

pub const MAX_LABEL: usize = 63;
pub const MAX_SUBDOMAIN: usize = 253;

type Checked = Result<(), &'static str>;

fn is_word(text: &str, allowed: impl Fn(u8) -> bool) -> bool {
    let is_edge = |byte: Option<u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric());
    text.len() <= MAX_LABEL && is_edge(text.bytes().next()) && is_edge(text.bytes().last()) && text.bytes().all(allowed)
}

pub fn is_dns_label(text: &str) -> bool {
    is_word(text, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN && text.split('.').all(is_dns_label)
}

pub fn check_label_value(value: &str) -> Checked {
    if value.is_empty() || is_word(value, |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return Ok(());
    }
    Err("must be at most 63 letters, digits, '-', '_' or '.', and begin and end with a letter or digit")
}

/// Checks the key of a label.
pub fn check_key(key: &str) -> Checked {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && check_label_value(name).is_ok() {
        return Ok(());
    }
    Err("a key is an optional domain and '/', then 1 to 63 letters, digits, '-', '_' or '.', \
         beginning and ending with a letter or digit")
}

/// As for a label, but the domain may have capitals.
pub fn check_annotation_key(key: &str) -> Checked {
    check_key(&key.to_ascii_lowercase())
}

/// Checks the `labels` and `annotations` fields of some metadata.
pub fn check_metadata(labels: &StringMap, annotations: &StringMap) -> Problems {
    let mut problems = Problems::default();
    for (key, value) in labels {
        problems.check(
            "labels",
            check_key(key).and(check_label_value(value)).map_err(|rule| format!("{key}={value}: {rule}")),
        );
    }
    for key in annotations.keys() {
        problems.check("annotations", check_annotation_key(key).map_err(|rule| format!("{key}: {rule}")));
    }
    problems
}

/// `<base>-<five random characters>`, cut to fit a label value. Choosing the name makes a create safe to repeat.
pub fn generate(base: &str) -> String {
    // No vowels, so no words.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix: String = (0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect();
    with_suffix(base, &suffix, MAX_LABEL)
}

/// `<base>-<suffix>` in at most `limit` bytes, shortening the base.
pub fn with_suffix(base: &str, suffix: &str, limit: usize) -> String {
    let base = &base[..base.floor_char_boundary(limit - suffix.len() - 1)];
    format!("{}-{suffix}", base.trim_end_matches(['.', '-']))
}

/// `bytes * 2` hex digits that stand for `text`, the same in every release.
pub fn digest(text: &str, bytes: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hash.as_ref().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// A UUID that follows from `text`.
pub fn uuid_of(text: &str) -> String {
    let hex = digest(text, 16);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_kubernetes_rules() {
        for key in ["a", "example.com/A_b.c", &"x".repeat(63)] {
            assert_eq!(check_key(key), Ok(()), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "-a", "a b", "é", &"x".repeat(64)] {
            assert!(check_key(key).is_err(), "{key}");
        }
    }

    #[test]
    fn a_generated_name_is_valid_however_long_its_base() {
        let name = generate(&format!("{}.tail-of-it", "a".repeat(56)));
        assert!(is_dns_subdomain(&name) && name.len() <= MAX_LABEL, "{name}");
    }
}
