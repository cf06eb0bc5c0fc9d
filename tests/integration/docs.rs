//! The manual against the code. The metrics are checked where they are scraped.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use crate::support::{Test, prelude::*};

pub fn tests() -> Vec<Test> {
    vec![
        Test::plain(module_path!(), "the_reference_has_exactly_the_flags", the_reference_has_exactly_the_flags),
        Test::plain(module_path!(), "the_reference_has_exactly_the_keys", the_reference_has_exactly_the_keys),
        Test::plain(module_path!(), "every_link_leads_somewhere", every_link_leads_somewhere),
        Test::plain(module_path!(), "every_helm_upgrade_keeps_the_values", every_helm_upgrade_keeps_the_values),
    ]
}

/// What is in code spans in the first column of the reference's tables, from `heading` to the next of its level.
pub fn listed_under(heading: &str) -> Result<BTreeSet<String>> {
    let (page, level) =
        (fs::read_to_string(project::file("docs/reference.md"))?, heading.find(' ').unwrap_or_default());
    let ends_section = |line: &str| (1..=level).any(|hashes| line.starts_with(&format!("{} ", "#".repeat(hashes))));
    let section = page.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !ends_section(line));
    let first_cells = section.filter_map(|line| line.strip_prefix('|')?.split('|').next());
    Ok(first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(Into::into).collect())
}

pub fn assert_same(documented: &BTreeSet<String>, actual: &BTreeSet<String>) {
    let differences = Vec::from_iter(documented.symmetric_difference(actual));
    assert!(!actual.is_empty() && differences.is_empty(), "docs/reference.md and the code differ on {differences:?}");
}

fn the_reference_has_exactly_the_flags() -> Result<()> {
    for command in ["controller", "router", "sidecar", "ping", "check", "status", "release"] {
        let help = Command::new(env!("CARGO_BIN_EXE_stadion")).args([command, "-h"]).text()?;
        let entries = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let flags = entries.filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--")));
        assert_same(
            &listed_under(&format!("### stadion {command}"))?,
            &flags.filter(|flag| *flag != "--help").map(Into::into).collect(),
        );
    }
    Ok(())
}

fn the_reference_has_exactly_the_keys() -> Result<()> {
    let source = fs::read_to_string(project::file("src/api/keys.rs"))?;
    let constants =
        source.lines().filter(|line| line.starts_with("pub const")).filter_map(|line| line.split('"').nth(1));
    let keys =
        constants.filter(|text| (text.contains('/') || text.ends_with('-')) && *text != stadion::api::keys::OUR_PREFIX);
    let as_listed = |key: &str| if key.ends_with(['-', '/']) { format!("{key}*") } else { key.into() };
    assert_same(&listed_under("## Labels and annotations")?, &keys.map(as_listed).collect());
    Ok(())
}

fn pages() -> Result<Vec<PathBuf>> {
    let manual = fs::read_dir(project::file("docs"))?.map(|entry| Ok(entry?.path()));
    manual.chain(["README.md", "CHANGELOG.md"].map(|page| Ok(project::file(page)))).collect()
}

fn every_link_leads_somewhere() -> Result<()> {
    let pages = pages()?;
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages.iter().filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(page)?;
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            let exists =
                if wanted.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_anchor) };
            assert!(exists, "{} links to {link}", page.display());
        }
    }
    Ok(())
}

pub struct Block {
    pub language: String,
    /// The last line before it.
    pub lead: String,
    pub text: String,
}

/// A page's fenced blocks.
pub fn blocks_of(page: &str) -> Result<Vec<Block>> {
    let page = fs::read_to_string(project::file(page))?;
    let block = |pair: &[&str]| {
        let (language, text) = pair.get(1)?.split_once('\n')?;
        Some(Block {
            language: language.into(),
            lead: pair[0].trim().lines().last().unwrap_or_default().into(),
            text: text.into(),
        })
    };
    Ok(Vec::from_iter(page.split("```")).chunks(2).filter_map(block).collect())
}

fn every_helm_upgrade_keeps_the_values() -> Result<()> {
    let pages = Vec::from_iter(pages()?.iter().flat_map(fs::read_to_string)).concat().replace("\\\n", "");
    let upgrades = Vec::from_iter(pages.lines().filter(|line| line.contains("helm upgrade stadion")));
    assert!(
        !upgrades.is_empty() && upgrades.iter().all(|line| line.contains("--reset-then-reuse-values")),
        "{upgrades:#?}"
    );
    Ok(())
}
