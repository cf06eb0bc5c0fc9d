//! `stadion check`: admission's verdict on files, without a cluster.

mod document;
#[cfg(test)]
mod fuzz;
mod schema;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use serde_json::Value;

use self::document::{Document, SyntaxError};
use crate::{
    admission::{Kind, Surroundings, Verdict},
    allocation::aggregated,
    api::{self, crd, names},
    routes::{Neighbours, Outlook, Policy},
};

const LARGEST_FILE: u64 = 16 << 20;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "As on the controller")]
    policy: Policy,
}

struct Checker {
    surroundings: Surroundings,
    /// By kind.
    definitions: HashMap<String, Value>,
    pod_schema: Value,
    out: BufWriter<io::Stdout>,
    checked: usize,
    errors: usize,
    warnings: usize,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let by_kind = |crd: Value| (crd["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned(), crd);
    let mut checker = Checker {
        surroundings: Surroundings { policy: options.policy, ..Default::default() },
        definitions: crd::all().into_iter().map(by_kind).collect(),
        pod_schema: crd::schema::<PodTemplateSpec>(),
        out: BufWriter::new(io::stdout()),
        checked: 0,
        errors: 0,
        warnings: 0,
    };
    for path in &options.files {
        checker.check_file(path)?;
    }
    let Checker { mut out, checked, errors, warnings, .. } = checker;
    let count = |number, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    writeln!(out, "{} checked: {}, {}", count(checked, "object"), count(errors, "error"), count(warnings, "warning"))?;
    out.flush()?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("the file is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(bytes)
}

impl Checker {
    fn check_file(&mut self, path: &Path) -> io::Result<()> {
        let file = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
        let bytes = read(path).map_err(|error| SyntaxError { line: None, message: error.to_string() });
        match bytes.and_then(|bytes| document::parse(&bytes)) {
            // Perhaps the command that should have written it failed.
            Ok(documents) if documents.is_empty() => {
                self.warnings += 1;
                writeln!(self.out, "{file}: warning: holds no Kubernetes object")
            }
            Ok(documents) => {
                self.surroundings.outlook = Outlook::File(neighbours(&documents).into());
                documents.iter().try_for_each(|document| self.check_document(&file, document))
            }
            Err(SyntaxError { line, message }) => {
                self.errors += 1;
                writeln!(
                    self.out,
                    "{file}{}: error: {message}",
                    line.map(|line| format!(":{line}")).unwrap_or_default()
                )
            }
        }
    }

    fn check_document(&mut self, file: &str, document: &Document) -> io::Result<()> {
        let Some(Verdict { errors, warnings, urls, .. }) = self.judge(&document.value) else { return Ok(()) };
        self.checked += 1;
        (self.errors, self.warnings) = (self.errors + errors.0.len(), self.warnings + warnings.0.len());
        let labelled = errors
            .0
            .iter()
            .map(|problem| (problem, "error"))
            .chain(warnings.0.iter().map(|problem| (problem, "warning")));
        let mut lines: Vec<_> =
            labelled.map(|(problem, level)| (document.line_of(&problem.path()), level, problem)).collect();
        lines.sort_by_key(|(line, ..)| *line);
        for (line, level, problem) in lines {
            writeln!(self.out, "{file}:{line}: {level}: {problem}")?;
        }
        if errors.is_empty() {
            let (object, text) = (&document.value, |value: &Value| value.as_str().map(str::to_owned));
            let name =
                text(&object["metadata"]["name"]).or(text(&object["metadata"]["generateName"])).unwrap_or_default();
            let place = if urls.is_empty() { String::new() } else { format!(" at {}", urls.join(", ")) };
            writeln!(
                self.out,
                "{file}:{}: ok: {} {name}{place}",
                document.line_of(""),
                text(&object["kind"]).unwrap_or_default()
            )?;
        }
        Ok(())
    }

    /// `None` for an object that is not Stadion's business.
    fn judge(&self, object: &Value) -> Option<Verdict> {
        let (api_version, kind_name) =
            (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default());
        let mut verdict = Verdict::default();
        if let Some(errors) = aggregated::check(object) {
            return Some(Verdict { errors, ..verdict });
        }
        let group = api_version.split('/').next().unwrap_or_default();
        let Some(kind) = Kind::named(kind_name.trim()) else {
            if !self.definitions.values().any(|crd| crd["spec"]["group"] == group) {
                return None;
            }
            verdict.errors.add("kind", "must be GameServer, GameServerSet, Fleet or FleetAutoscaler");
            return Some(verdict);
        };
        // Other projects have kinds with these names.
        if group.contains('.') && !group.to_ascii_lowercase().contains("agones") {
            return None;
        }
        let crd = &self.definitions.get(&format!("{kind:?}"))?["spec"];
        let wanted = format!("{}/v1", crd["group"].as_str()?);
        if api_version != wanted {
            verdict.errors.add(
                "apiVersion",
                format_args!("{api_version:?} is not served; use {wanted}, and check the fields against it"),
            );
            return Some(verdict);
        }
        if crd["names"]["kind"] != kind_name {
            verdict.errors.add("kind", format_args!("must be spelt {kind:?}"));
        }

        schema::check_object(object, &crd["versions"][0]["schema"]["openAPIV3Schema"], &mut verdict);
        check_name(&object["metadata"], &mut verdict);
        let Verdict { errors, warnings, urls, pod_template } = kind.review(object, None, &self.surroundings);
        pod_template.inspect(|(field, template)| schema::check_pod(template, &self.pod_schema, field, &mut verdict));
        verdict.errors.merge(errors);
        verdict.warnings.merge(warnings);
        Some(Verdict { urls, ..verdict })
    }
}

/// What a file holds that its routes may depend on.
fn neighbours(documents: &[Document]) -> Neighbours {
    let of_kind = |kind| documents.iter().map(|document| &document.value).filter(move |object| object["kind"] == kind);
    let certificate = |secret: Secret| {
        let in_text = secret.string_data.and_then(|mut data| data.remove("tls.crt")).map(String::into_bytes);
        secret.metadata.name.zip(in_text.or_else(|| Some(secret.data?.remove("tls.crt")?.0)))
    };
    Neighbours {
        classes: of_kind("IngressClass").filter_map(|class| api::parse(class.clone()).ok()).collect(),
        certificates: of_kind("Secret").filter_map(|secret| certificate(api::parse(secret.clone()).ok()?)).collect(),
    }
}

/// In a cluster, the API server does this.
fn check_name(metadata: &Value, verdict: &mut Verdict) {
    let generated = metadata["generateName"].as_str().map(|prefix| format!("{prefix}x"));
    match metadata["name"].as_str().or(generated.as_deref()) {
        None if metadata["name"].is_null() => verdict.errors.add("metadata.name", "is required"),
        Some(name) if !names::is_dns_subdomain(name) => {
            verdict.errors.add(
                "metadata.name",
                "must be lower-case letters, digits, '-' and '.', with a letter or digit at each end",
            );
        }
        _ => {}
    }
    if let Ok(found) = api::parse::<api::TemplateMeta>(metadata.clone()) {
        verdict.errors.nest("metadata", names::check_metadata(&found.labels, &found.annotations));
    }
}
