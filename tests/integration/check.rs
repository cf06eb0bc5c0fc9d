//! `stadion check`.

use std::{fs, process::Command};

use crate::support::{Test, prelude::*};

pub fn tests() -> Vec<Test> {
    vec![
        Test::plain(module_path!(), "every_example_passes_with_no_warning", every_example_passes_with_no_warning),
        Test::plain(module_path!(), "each_problem_has_its_line_and_field", each_problem_has_its_line_and_field),
        Test::plain(module_path!(), "files_as_people_save_them_read_the_same", files_as_people_save_them_read_the_same),
        Test::plain(module_path!(), "a_file_that_cannot_be_used_says_why", a_file_that_cannot_be_used_says_why),
        Test::plain(module_path!(), "an_allocation_is_checked_too", an_allocation_is_checked_too),
        Test::plain(module_path!(), "the_objects_in_a_folder_are_related", the_objects_in_a_folder_are_related),
    ]
}

const GOOD: &str = "apiVersion: v1
kind: ConfigMap
---
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    metadata:
      annotations:
        octops.io/gameserver-ingress-mode: domain
        octops.io/gameserver-ingress-domain: example.com
    spec:
      ports:
        - containerPort: 7654
      template:
        spec:
          containers:
            - name: game
              image: game:1
";

/// Whether it passed, and what it printed.
fn check(input: impl AsRef<[u8]>) -> Result<(bool, String)> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, input)?;
    let output = Command::new(env!("CARGO_BIN_EXE_stadion")).args(["check", "-"]).stdin(file.reopen()?).output()?;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    Ok((output.status.success(), String::from_utf8(output.stdout)?))
}

fn every_example_passes_with_no_warning() -> Result<()> {
    let files = fs::read_dir(project::file("examples"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let manifests = files.iter().filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    let report = Command::new(env!("CARGO_BIN_EXE_stadion")).arg("check").args(manifests).text()?;
    assert!(report.contains(": ok: GameServerSet") && report.trim().ends_with("0 errors, 0 warnings"), "{report}");
    Ok(())
}

fn each_problem_has_its_line_and_field() -> Result<()> {
    for (from, to, expected) in [
        ("replicas: 2", "replicas: '2'", ":9: error: spec.replicas: must be a whole number, with no quotes"),
        ("replicas: 2", "replicas: 9999999", ":9: error: spec.replicas: must be at most 100000"),
        ("replicas: 2", "replica: 2", ":9: error: spec.replica: is not a known field; did you mean replicas?"),
        (
            "mode: domain",
            "mode: true",
            ":13: error: spec.template.metadata.annotations[octops.io/gameserver-ingress-mode]: must be text; put",
        ),
        (
            "example.com",
            "http://example.com",
            ":14: error: spec.template.metadata.annotations[octops.io/gameserver-ingress-domain]",
        ),
        ("containerPort: 7654", "name: web", ":17: error: spec.template.spec.ports[0].containerPort: is required"),
        (
            "name: game",
            "name: game\n              comand: []",
            ":22: error: spec.template.spec.template.spec.containers[0].comand",
        ),
        (
            "agones.dev/v1",
            "stable.agones.dev/v1alpha1",
            ":4: error: apiVersion: \"stable.agones.dev/v1alpha1\" is not served; use agones.dev/v1",
        ),
        ("name: arena", "name: Arena", ":7: error: metadata.name"),
    ] {
        let (passed, report) = check(GOOD.replace(from, to))?;
        assert!(!passed && report.contains(&format!("<stdin>{expected}")), "{to}: {report}");
    }
    let (passed, report) = check(GOOD.replace("name: game", "name: game\n              fromTheFuture: 1"))?;
    assert!(passed && report.contains(":22: warning: "), "{report}");
    Ok(())
}

fn files_as_people_save_them_read_the_same() -> Result<()> {
    let windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": serde_saphyr::from_multiple::<Value>(GOOD)?});
    for input in [
        GOOD.into(),
        format!("---\n# nothing\n---\n{GOOD}---\n").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        serde_json::to_string_pretty(&list)?.replace("  ", "\t").into_bytes(),
    ] {
        let (passed, report) = check(input)?;
        let expected =
            "ok: Fleet arena at http://arena-xxxxx-xxxxx.example.com\n1 object checked: 0 errors, 0 warnings\n";
        assert!(passed && report.ends_with(expected), "{report}");
    }
    Ok(())
}

fn a_file_that_cannot_be_used_says_why() -> Result<()> {
    let aliases = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    for (input, cause) in [
        (GOOD.replace("  replicas", "\treplicas"), "<stdin>:9: error: not valid YAML"),
        (GOOD.replace("  replicas: 2", "  replicas: 2\n  replicas: 3"), "<stdin>:10: error: not valid YAML"),
        (format!("a0: &a0 x\n{}", String::from_iter(aliases)), "error: not valid YAML"),
        ("[".repeat(100_000), "error: not valid YAML"),
        ("#".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let (passed, report) = check(input)?;
        assert!(!passed && report.contains(cause), "{cause}: {report}");
    }
    Ok(())
}

fn an_allocation_is_checked_too() -> Result<()> {
    let (has_passed, output) = check(
        "apiVersion: allocation.agones.dev/v1\nkind: GameServerAllocation\nspec:\n  selectors: [{matchLabel: {}}]",
    )?;
    assert!(!has_passed && output.contains(":4: error: spec.selectors[0].matchLabel"), "{output}");
    for kind in ["", "kind:", "kind: GameserverAllocation"] {
        let (has_passed, output) = check(format!("apiVersion: allocation.agones.dev/v1\n{kind}\nspec: {{}}"))?;
        assert!(!has_passed && output.contains("kind: must be GameServerAllocation"), "{output}");
    }
    Ok(())
}

fn the_objects_in_a_folder_are_related() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, content: &dyn ToString| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, content.to_string()))
    };
    let run = || Command::new(env!("CARGO_BIN_EXE_stadion")).args(["check", "."]).current_dir(&folder).output();
    let report = || anyhow::Ok(String::from_utf8(run()?.stdout)?);
    assert!(report()?.contains("this folder has no .yaml"));

    let counter =
        json!({"type": "Counter", "buffer": null, "counter": {"key": "rooms", "bufferSize": 1, "maxCapacity": 9}});
    let selector = json!({"matchLabels": {"agones.dev/fleet": "arena"}, "lists": {"players": {}}});
    write(
        "fleet.YAML",
        &GOOD.replace("          containers:", "          serviceAccountName: own\n          containers:"),
    )?;
    write("scaling/autoscaler.json", &merged(from_zero("arena", 1), json!({"spec": {"policy": counter}})))?;
    write("take.yml", &crate::allocation::aggregated::allocation(json!({"selectors": [selector]})))?;
    [".git/a.yaml", "notes.txt", "chart/templates/a.yaml"].iter().try_for_each(|name| write(name, &"{{ broken"))?;
    write("chart/Chart.yaml", &"apiVersion: v2")?;
    let found = report()?;
    for expected in [
        "fleet.YAML:9: warning: spec.replicas: is its autoscaler's",
        "fleet.YAML:20: warning: spec.template.spec.template.spec.serviceAccountName: nothing here gives own",
        "autoscaler.json:1: error: spec.policy.counter.key: the Fleet arena has no counter \"rooms\"",
        "take.yml:1: warning: spec.selectors[0].lists[players]",
        "3 objects checked: 1 error, 3 warnings",
    ] {
        assert!(found.contains(expected), "{expected}: {found}");
    }
    write("rights.yaml", &json!({"kind": "RoleBinding", "subjects": [{"kind": "ServiceAccount", "name": "own"}]}))?;
    assert!(report()?.contains("1 error, 2 warnings"));
    Ok(())
}
