//! Finds the cluster's programs on `PATH`, or fetches them into a cache folder.
//!
//! Programs come in two sets. If one of a set is missing, the whole set is fetched and goes first on `PATH`, so
//! that its versions agree.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};

use crate::Run;

const CONTROL_PLANE: &[&str] =
    &["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"];
const CONTROL_PLANE_PACKAGES: &[&str] =
    &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd", "kubernetes-helm"];
const NODE: &[&str] = &["kubelet", "kube-proxy", "runc", "traefik"];
const NODE_PACKAGES: &[&str] = &["kubernetes-node=1.34.3", "runc", "traefik=3.7.1"];
const RUNTIME: &[&str] = &["containerd", "containerd-shim-runc-v2", "ctr", "iptables", "ip"];
const RUNTIME_PACKAGES: &[&str] = &["containerd", "containernetworking-plugins", "iptables", "iproute2"];
const CNI_FOLDERS: &[&str] = &["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];

/// Where the programs are.
pub struct Tools {
    /// The variables under which they run, `PATH` among them.
    pub environment: Vec<(&'static str, OsString)>,
    pub(crate) cni_plugins: Option<PathBuf>,
}

impl Tools {
    /// The control plane, kubectl and Helm; with `containers`, also what a real node needs.
    pub fn find_or_fetch(containers: bool) -> Result<Self> {
        let mut tools = Self { environment: Vec::new(), cni_plugins: None };
        let mut path = Vec::new();
        let proxy: &[_] = if cfg!(target_os = "linux") { &["traefik"] } else { &[] };
        let node = if containers { NODE } else { proxy };
        if let Some(missing) = first_missing(&[CONTROL_PLANE, node].concat()) {
            let packages =
                [CONTROL_PLANE_PACKAGES, if cfg!(target_os = "linux") { NODE_PACKAGES } else { &[] }].concat();
            path.push(cached("conda-1", |dir| fetch_from_conda_forge(dir, missing, &packages))?.join("bin"));
        }
        if containers {
            tools.cni_plugins = CNI_FOLDERS.iter().map(PathBuf::from).find(|dir| dir.join("portmap").exists());
            if let Some(missing) = first_missing(RUNTIME).or(tools.cni_plugins.is_none().then_some("portmap")) {
                let root = cached("debian-1", |dir| fetch_runtime(dir, missing))?.join("root");
                path.extend(["usr/bin", "usr/sbin", "bin", "sbin"].map(|folder| root.join(folder)));
                let libraries =
                    ["usr/lib", "lib"].map(|lib| root.join(lib).join(format!("{}-linux-gnu", env::consts::ARCH)));
                tools.environment.push(("XTABLES_LIBDIR", libraries[0].join("xtables").into()));
                tools.environment.push(("LD_LIBRARY_PATH", env::join_paths(libraries)?));
                tools.cni_plugins = Some(root.join("usr/lib/cni"));
            }
        }
        path.extend(search_path());
        tools.environment.push(("PATH", env::join_paths(path)?));
        Ok(tools)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.iter().cloned());
        command
    }
}

/// From `PATH`, or else from Debian, since conda-forge's Prometheus lacks it.
pub fn promtool() -> Result<PathBuf> {
    let fetch = |dir: &Path| fetch_from_debian(dir, "promtool", &["prometheus"]);
    on_path("promtool").map_or_else(|| Ok(cached("promtool-1", fetch)?.join("root/usr/bin/promtool")), Ok)
}

/// From `PATH`, or else from conda-forge.
pub fn actionlint() -> Result<PathBuf> {
    let fetch = |dir: &Path| fetch_from_conda_forge(dir, "actionlint", &["actionlint"]);
    on_path("actionlint").map_or_else(|| Ok(cached("actionlint-1", fetch)?.join("bin/actionlint")), Ok)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|dir| dir.join(program)).find(|file| file.is_file())
}

fn first_missing(programs: &[&'static str]) -> Option<&'static str> {
    programs.iter().copied().find(|program| on_path(program).is_none())
}

/// The cache's folder `name`, filled by `fetch` unless an earlier run completed it. Change a name when its packages change.
fn cached(name: &str, fetch: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let caches = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        caches.context("set HOME or XDG_CACHE_HOME, for the folder that keeps fetched programs")?.join("stadion");
    let dir = cache.join(name);
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock")).with_context(|| format!("cannot write to {}", cache.display()))?;
    lock.lock()?;
    if !dir.join("complete").exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fetch(&dir)?;
        File::create(dir.join("complete"))?;
    }
    Ok(dir)
}

fn fetch_from_conda_forge(dir: &Path, missing: &str, packages: &[&str]) -> Result<()> {
    let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) else {
        bail!("{missing} is not on PATH: install micromamba, mamba or conda, and it will be fetched with it");
    };
    eprintln!("Fetching {} from conda-forge into {}, once", packages.join(", "), dir.display());
    Command::new(conda)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(dir)
        .args(packages)
        .show()
}

fn fetch_runtime(dir: &Path, missing: &str) -> Result<()> {
    fetch_from_debian(dir, missing, RUNTIME_PACKAGES)?;
    // Installing the package would make these links.
    for family in ["iptables", "ip6tables"] {
        for suffix in ["", "-save", "-restore"] {
            symlink("xtables-nft-multi", dir.join(format!("root/usr/sbin/{family}{suffix}")))?;
        }
    }
    Ok(())
}

/// Downloads the packages, and those of their dependencies that the host lacks, with apt's state kept in `dir`.
fn fetch_from_debian(dir: &Path, missing: &str, packages: &[&str]) -> Result<()> {
    let names = packages.join(", ");
    if first_missing(&["apt-get", "dpkg-deb"]).is_some() {
        bail!("{missing} is missing: install {names}");
    }
    eprintln!("Fetching {names} from the system's package archive into {}, once", dir.display());
    let (apt, root) = (dir.join("apt"), dir.join("root"));
    for folder in ["lists/partial", "archives/partial"] {
        fs::create_dir_all(apt.join(folder))?;
    }
    // The host's hooks would act on the host's own caches.
    let configuration = format!(
        r#"Dir::State::Lists "{apt}/lists"; Dir::Cache "{apt}"; Debug::NoLocking "true";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"#,
        apt = apt.display()
    );
    fs::write(apt.join("apt.conf"), configuration)?;
    let apt_get = |arguments: &[&str]| {
        Command::new("apt-get").args(["--yes", "--config-file"]).arg(apt.join("apt.conf")).args(arguments).show()
    };
    apt_get(&["update"])?;
    apt_get(&[&["install", "--download-only", "--reinstall", "--no-install-recommends"], packages].concat())?;
    for entry in fs::read_dir(apt.join("archives"))? {
        let package = entry?.path();
        if package.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("--extract").arg(package).arg(&root).show()?;
        }
    }
    Ok(fs::remove_dir_all(apt)?)
}
