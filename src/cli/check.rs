//! `stadion check`: admission's verdict on files, without a cluster.

mod document;
#[cfg(test)]
mod fuzz;
mod relations;
mod schema;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use serde_json::Value;
use walkdir::WalkDir;

use self::{
    document::{Document, SyntaxError},
    relations::Relations,
};
use crate::{
    admission::{Kind, Surroundings, Verdict},
    allocation::aggregated,
    api::{self, crd, names},
    routes::{Neighbours, Outlook, Policy},
};

const LARGEST_FILE: u64 = 16 << 20;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// YAML or JSON files, folders of them, or - for standard input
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
    let files = Vec::from_iter(options.files.iter().flat_map(|path| files_under(path)).map(|path| (load(&path), path)));
    let relations = Relations::among(files.iter().flat_map(|(documents, _)| documents).flatten().map(|it| &it.value));
    for (documents, path) in &files {
        checker.check_file(path, documents, &relations)?;
    }
    let Checker { mut out, checked, errors, warnings, .. } = checker;
    let count = |number, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    writeln!(out, "{} checked: {}, {}", count(checked, "object"), count(errors, "error"), count(warnings, "warning"))?;
    out.flush()?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A folder's manifests, but for hidden ones and Helm's templates. A path that gives none stands for itself.
fn files_under(path: &Path) -> Vec<PathBuf> {
    let is_passed_over = |entry: &walkdir::DirEntry| {
        let (name, is_in_chart) = (entry.file_name(), || entry.path().with_file_name("Chart.yaml").exists());
        name.as_encoded_bytes().starts_with(b".") || name == "node_modules" || (name == "templates" && is_in_chart())
    };
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let entries =
        WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter().filter_entry(|it| !is_passed_over(it));
    // What cannot be entered is kept, so that reading it says why.
    let found = Vec::from_iter(entries.filter_map(|entry| match entry {
        Ok(entry) => Some(entry.into_path()).filter(|path| is_manifest(path) && !path.is_dir()),
        Err(error) => error.path().map(Into::into),
    }));
    if found.is_empty() || path == Path::new("-") { vec![path.into()] } else { found }
}

type Loaded = Result<Vec<Document>, SyntaxError>;

fn load(path: &Path) -> Loaded {
    document::parse(&read(path).map_err(|error| SyntaxError { line: None, message: error.to_string() })?)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path.is_dir() {
        return Err(fs::read_dir(path)
            .err()
            .unwrap_or(io::Error::other("this folder has no .yaml, .yml or .json file")));
    }
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("the file is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(bytes)
}

impl Checker {
    fn check_file(&mut self, path: &Path, loaded: &Loaded, relations: &Relations) -> io::Result<()> {
        let file = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
        match loaded {
            // Perhaps the command that should have written it failed.
            Ok(documents) if documents.is_empty() => {
                self.warnings += 1;
                writeln!(self.out, "{file}: warning: holds no Kubernetes object")
            }
            Ok(documents) => {
                self.surroundings.outlook = Outlook::File(neighbours(documents).into());
                documents.iter().try_for_each(|document| self.check_document(&file, document, relations))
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

    fn check_document(&mut self, file: &str, document: &Document, relations: &Relations) -> io::Result<()> {
        let Some(mut verdict) = self.judge(&document.value) else { return Ok(()) };
        relations.check(&document.value, &mut verdict);
        let Verdict { errors, warnings, urls, .. } = verdict;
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
            verdict
                .errors
                .add("kind", "must be GameServer, GameServerSet, Fleet, FleetAutoscaler or GameServerAllocationPolicy");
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
