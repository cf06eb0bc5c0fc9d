//! Go templates in annotation values, within limits.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use gtmpl_ng::{Context, Limits, Template, Value};

use super::typos::closest;
use crate::api::{GameServer, Meta, Port, keys, limits::TEMPLATE_BYTES};

const MOST_ITERATIONS: usize = 1000;
const MOST_NESTING: usize = 48;
/// For all of one server's templates that loop. Any other is bounded by its length.
const LOOPING_TIME: Duration = Duration::from_millis(250);

/// The server's values that are templates.
pub fn sources(server: &GameServer) -> impl Iterator<Item = &String> {
    let entries = server.labels().iter().chain(server.annotations());
    let is_rendered = |key: &str| key.starts_with("octops") || key == keys::URL_TEMPLATE;
    entries.filter(move |(key, value)| is_rendered(key) && value.contains("{{")).map(|(_, value)| value)
}

/// What a template may name, and until when it may loop.
#[derive(Clone)]
pub struct Fields(Vec<(&'static str, Value)>, Instant);

pub struct Rendered {
    pub text: String,
    /// Says which field is unknown. As in Octops, `text` is then what came before it, or else the template itself.
    pub warning: Option<String>,
}

impl Fields {
    pub fn of(server: &GameServer) -> Self {
        let port = server.spec.ports.first().map_or(0, Port::public_number);
        let fields = vec![
            ("Name", server.name().into()),
            ("Namespace", server.namespace().into()),
            ("Port", i64::from(port).into()),
        ];
        Self(fields, Instant::now() + LOOPING_TIME)
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.0.push((name, value.into()));
        self
    }

    pub fn render(&self, source: &str) -> Result<Rendered, String> {
        if !source.contains("{{") || !source.contains("}}") {
            return Ok(Rendered { text: source.into(), warning: None });
        }
        if source.len() > TEMPLATE_BYTES {
            return Err(format!("a template may have at most {TEMPLATE_BYTES} bytes"));
        }
        // The parser recurses on each, and a full stack cannot be recovered from.
        if source.matches("{{").count() + source.matches(['(', '|']).count() > MOST_NESTING {
            return Err(format!("a template may have at most {MOST_NESTING} actions, pipes and parentheses"));
        }
        // Templates that call one another can multiply work without a loop.
        if actions(source).any(|action| ["define", "block", "template"].iter().any(|word| action.starts_with(word))) {
            return Err("a template cannot define or call other templates".into());
        }
        let limits = Limits::default().with_iterations(MOST_ITERATIONS).with_total_iterations(MOST_ITERATIONS);
        let limits = limits.with_output_bytes(TEMPLATE_BYTES).with_function_output(TEMPLATE_BYTES);
        let time_left = self.1.saturating_duration_since(Instant::now());
        let mut template =
            Template::with_limits(if source.contains("range") { limits.with_deadline(time_left) } else { limits });
        template.parse(source).map_err(|error| format!("is not a valid template: {}", first_line(&error)))?;

        let fields: HashMap<_, _> = self.0.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let mut output = Vec::new();
        let outcome = template.execute(&mut output, &Context::from(Value::Object(fields)));
        let text = String::from_utf8_lossy(&output).into_owned();
        match (outcome, self.unknown_field(source)) {
            (Ok(()), _) => Ok(Rendered { text, warning: None }),
            (Err(_), warning @ Some(_)) => {
                Ok(Rendered { text: if text.is_empty() { source.into() } else { text }, warning })
            }
            (Err(error), None) => Err(format!("the template failed: {}", first_line(&error))),
        }
    }

    fn unknown_field(&self, source: &str) -> Option<String> {
        let known = || self.0.iter().map(|(name, _)| *name);
        let words = actions(source).flat_map(|action| action.split([' ', '(', ')', '|']));
        let field =
            words.filter_map(|word| word.strip_prefix('.')).find(|field| !known().any(|name| name == *field))?;
        Some(match closest(field, known()) {
            Some(name) => format!("the template has no field .{field}; did you mean .{name}?"),
            None => format!("the template has no field .{field}; it has .{}", known().collect::<Vec<_>>().join(", .")),
        })
    }
}

/// The text inside each pair of braces.
fn actions(source: &str) -> impl Iterator<Item = &str> {
    source
        .split("{{")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once("}}")?.0.trim_matches(|c: char| c == '-' || c.is_whitespace())))
}

fn first_line(error: &impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::server;

    fn render(source: &str) -> Result<Rendered, String> {
        let mut server = server("game-1");
        server.spec.ports[0].host_port = 7001;
        Fields::of(&server).render(source)
    }

    #[test]
    fn fields_pipelines_and_conditions_work() {
        let source = r#"/{{ .Name }}:{{ .Port | printf "%05d" }}{{ if eq .Port 7001 }}!{{ end }}"#;
        assert_eq!(render(source).unwrap().text, "/game-1:07001!");
    }

    #[test]
    fn an_unknown_field_is_a_warning_with_a_suggestion() {
        let rendered = render("/{{ .name }}").unwrap();
        assert_eq!(rendered.text, "/");
        assert!(rendered.warning.unwrap().contains("did you mean .Name?"));
    }

    #[test]
    fn the_deepest_nesting_allowed_fits_the_stack() {
        let depth = MOST_NESTING - 1;
        assert_eq!(render(&format!("{{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth))).unwrap().text, "1");
    }

    #[test]
    fn a_template_cannot_run_long_or_grow_without_bound() {
        let doubling = r#"{{ $a := "x" }}{{ range 60 }}{{ $a = print $a $a }}{{ end }}"#;
        let recursive = r#"{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#;
        let nested = format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000));
        for source in [
            "{{ range 999 }}{{ range 999 }}{{ end }}{{ end }}",
            r#"{{ printf "%99999d" 1 }}"#,
            doubling,
            recursive,
            &nested,
        ] {
            assert!(render(source).is_err(), "{source}");
        }
    }
}
