//! A file's YAML or JSON documents, with the line of each field.

use std::{collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

pub struct Document {
    pub value: Value,
    /// By path, with a dot before every key and index.
    lines: HashMap<String, u64>,
}

pub struct SyntaxError {
    pub line: Option<u64>,
    pub message: String,
}

impl Document {
    /// The line of a field, or of the nearest one around it.
    pub fn line_of(&self, path: &str) -> u64 {
        let enclosing = path.rmatch_indices('.').map(|(end, _)| &path[..end]);
        [path].into_iter().chain(enclosing).chain([""]).find_map(|path| self.lines.get(path).copied()).unwrap_or(1)
    }
}

/// Each item of a `List` counts as a document.
pub fn parse(bytes: &[u8]) -> Result<Vec<Document>, SyntaxError> {
    // As kubectl does: UTF-8, unless a byte order mark says UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let unlimited = usize::MAX;
    // The size of the file is limited, and so are aliases, which could make more of it.
    let budget = serde_saphyr::budget! { max_documents: unlimited, max_events: unlimited, max_nodes: 4_000_000 };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    let roots: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        let mut message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter).to_string();
        if let Some(index) = text.lines().position(|line| line.contains('\u{a0}')) {
            message += &format!("; line {} has a no-break space, as text copied from a web page may", index + 1);
        }
        SyntaxError {
            line: error.location().map(|location| location.line()),
            message: format!("not valid YAML or JSON: {message}"),
        }
    })?;

    let mut documents = Vec::new();
    for root in roots.into_iter().flat_map(items_of_list) {
        let line = root.referenced.line();
        let mut lines = HashMap::from([(String::new(), line)]);
        match root.value.into_value("", &mut lines) {
            Value::Null => {}
            value @ Value::Object(_) if value.get("kind").or(value.get("apiVersion")).is_some() => {
                documents.push(Document { value, lines })
            }
            // A values file or the like, which a shell pattern may well include.
            Value::Object(_) | Value::Array(_) => {}
            _ => return Err(SyntaxError { line: Some(line), message: "this is plain text, not a manifest".into() }),
        }
    }
    Ok(documents)
}

fn items_of_list(root: Spanned<Node>) -> Vec<Spanned<Node>> {
    let is_list_kind = |(key, node): &(Spanned<String>, Node)| {
        key.value == "kind" && matches!(node, Node::Scalar(Value::String(kind)) if kind.ends_with("List"))
    };
    match root.value {
        Node::Map(fields) if fields.iter().any(is_list_kind) => {
            let items = fields.into_iter().find(|(key, _)| key.value == "items");
            if let Some((_, Node::List(items))) = items { items } else { Vec::new() }
        }
        Node::List(items) if items.iter().all(|item| matches!(item.value, Node::Map(_))) => items,
        _ => vec![root],
    }
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl Node {
    fn into_value(self, path: &str, lines: &mut HashMap<String, u64>) -> Value {
        let mut child = |name: &dyn fmt::Display, line, node: Node| {
            let path = if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
            let value = node.into_value(&path, lines);
            lines.insert(path, line);
            value
        };
        match self {
            Self::Scalar(value) => value,
            Self::List(items) => items
                .into_iter()
                .enumerate()
                .map(|(index, item)| child(&index, item.referenced.line(), item.value))
                .collect(),
            Self::Map(fields) => fields
                .into_iter()
                .map(|(key, node)| (key.value.clone(), child(&key.value, key.referenced.line(), node)))
                .collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    /// kubectl sends `2.0` as `2`.
    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Scalar(if value as i64 as f64 == value { (value as i64).into() } else { value.into() }))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
