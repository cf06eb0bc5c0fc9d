//! Runs the tests in one cluster, in two phases: first those that share the installed Stadion, then, with that
//! stopped, those that start controllers of their own.

use std::{env, panic::AssertUnwindSafe, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{FutureExt, future::LocalBoxFuture};
use libtest_mimic::{Arguments, Completion, Trial};
use stadion_cluster::{Cluster, Installed, Settings};
use tokio::{
    runtime::Runtime,
    sync::{Mutex, RwLock, watch},
    time::timeout,
};

use super::world::World;

const TESTS_AT_ONCE: usize = 6;

/// Lists a module's tests, each an `async fn(&World) -> Result<()>`, with any of [`Test`]'s options in brackets.
macro_rules! tests {
    ($($test:ident $([$($option:ident),*])?),* $(,)?) => {
        pub fn tests() -> Vec<$crate::support::Test> {
            vec![$(
                $crate::support::Test::new(module_path!(), stringify!($test), |world| Box::pin($test(world)))
                    $($(.$option())*)?
            ),*]
        }
    };
}

type ClusterTest = for<'a> fn(&'a World) -> LocalBoxFuture<'a, Result<()>>;

#[derive(Clone, Copy)]
enum Body {
    Plain(fn() -> Result<()>),
    InCluster(ClusterTest),
}

#[derive(Clone)]
pub struct Test {
    name: String,
    body: Body,
    containers: bool,
    gateway: bool,
    own_controller: bool,
    alone: bool,
    checkers: bool,
    deadline: Duration,
}

impl Test {
    pub fn new(module: &str, name: &str, body: ClusterTest) -> Self {
        Self::with_body(module, name, Body::InCluster(body))
    }

    /// A test that needs no cluster.
    pub fn plain(module: &str, name: &str, body: fn() -> Result<()>) -> Self {
        Self::with_body(module, name, Body::Plain(body))
    }

    fn with_body(module: &str, name: &str, body: Body) -> Self {
        let name = format!("{}::{name}", module.trim_start_matches("integration::"));
        let deadline = Duration::from_secs(240);
        Self {
            name,
            body,
            containers: false,
            gateway: false,
            own_controller: false,
            alone: false,
            checkers: false,
            deadline,
        }
    }

    /// Needs the real node or Traefik.
    pub fn containers(self) -> Self {
        Self { containers: true, ..self }
    }

    /// Needs the Gateway API's CRDs.
    pub fn gateway(self) -> Self {
        Self { gateway: true, ..self }
    }

    /// Runs while the installed Stadion is stopped, and starts its own controllers, if any.
    pub fn own_controller(self) -> Self {
        Self { own_controller: true, ..self }
    }

    /// Runs with no other test, as it changes or measures the whole cluster.
    pub fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    /// Runs promtool or actionlint, which must be fetched before the cluster cuts off the network.
    pub fn checkers(self) -> Self {
        Self { checkers: true, ..self }
    }

    /// May take ten minutes instead of four.
    pub fn slow(self) -> Self {
        Self { deadline: Duration::from_secs(600), ..self }
    }

    fn needs_cluster(&self) -> bool {
        matches!(self.body, Body::InCluster(_))
    }

    fn shares_stadion(&self) -> bool {
        self.needs_cluster() && !self.own_controller
    }
}

pub fn run(tests: Vec<Test>) -> ExitCode {
    try_run(tests).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn try_run(mut tests: Vec<Test>) -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(TESTS_AT_ONCE);
    if let Some(filters) = arguments.filter.take_if(|filter| filter.contains(',')) {
        tests.retain(|test| filters.split(',').any(|filter| test.name.contains(filter)));
    }
    // Tests start in this order, so a test of the second phase never holds up one of the first.
    tests.sort_by_key(|test| (test.own_controller, test.alone));
    let will_run = |test: &&Test| {
        let trial = Trial::test(&test.name, || Ok(()));
        !(arguments.list || arguments.is_filtered_out(&trial) || arguments.is_ignored(&trial))
    };
    let selected: Vec<_> = tests.iter().filter(will_run).collect();

    if selected.iter().any(|test| test.checkers) {
        stadion_cluster::tools::promtool()?;
        stadion_cluster::tools::actionlint()?;
    }
    let runtime = Runtime::new()?;
    let stage = if selected.iter().any(|test| test.needs_cluster()) {
        let sharing = selected.iter().filter(|test| test.shares_stadion()).count();
        Some(Arc::new(runtime.block_on(Stage::prepare(sharing))?))
    } else {
        None
    };
    let trials = tests.into_iter().map(|test| {
        let (stage, runtime) = (stage.clone(), runtime.handle().clone());
        Trial::ignorable_test(test.name.clone(), move || {
            let outcome = match (test.body, stage) {
                (Body::Plain(body), _) => body().map(|()| Completion::Completed),
                (Body::InCluster(body), Some(stage)) => runtime.block_on(stage.run(&test, body)),
                (Body::InCluster(_), None) => Err(anyhow!("no cluster was started")),
            };
            outcome.map_err(|error| format!("{error:#}").into())
        })
    });
    Ok(libtest_mimic::run(&arguments, trials.collect()).exit_code())
}

/// What all tests share.
struct Stage {
    cluster: Arc<Cluster>,
    installed: Mutex<Option<Installed>>,
    /// How many tests have yet to finish with the installed Stadion.
    sharing: watch::Sender<usize>,
    company: RwLock<()>,
}

impl Stage {
    async fn prepare(sharing: usize) -> Result<Self> {
        let cluster = Cluster::enter(&Settings { simulated_nodes: 4, ..Settings::default() }).await?;
        let installed = if sharing > 0 {
            Some(cluster.install(&[]).await?)
        } else {
            cluster.install_stopped().await?;
            None
        };
        let (installed, sharing) = (Mutex::new(installed), watch::Sender::new(sharing));
        Ok(Self { cluster: Arc::new(cluster), installed, sharing, company: RwLock::default() })
    }

    async fn run(&self, test: &Test, body: ClusterTest) -> Result<Completion> {
        let layout = &self.cluster.layout;
        let outcome = if test.containers && !layout.containers {
            let reason = "needs containers, and so root on Linux";
            match env::var("CI").as_deref() {
                Ok("true") => Err(anyhow!("{reason}; with CI=true it may not be skipped")),
                _ => Ok(Completion::ignored_with(reason)),
            }
        } else if test.gateway && layout.gateway_crds.is_none() {
            Ok(Completion::ignored_with("needs GATEWAY_API_CRDS"))
        } else {
            self.run_in_turn(test, body).await.map(|()| Completion::Completed)
        };
        if test.shares_stadion() {
            self.sharing.send_modify(|left| *left -= 1);
        }
        outcome
    }

    async fn run_in_turn(&self, test: &Test, body: ClusterTest) -> Result<()> {
        if test.own_controller {
            self.sharing.subscribe().wait_for(|&left| left == 0).await?;
            let mut installed = self.installed.lock().await;
            if let Some(stadion) = installed.take() {
                stadion.stop(&self.cluster).await?;
            }
        }
        let _turn =
            if test.alone { (Some(self.company.write().await), None) } else { (None, Some(self.company.read().await)) };

        let world = World::create(self.cluster.clone(), &test.name).await?;
        let outcome = match timeout(test.deadline, AssertUnwindSafe(body(&world)).catch_unwind()).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(panic)) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(anyhow!("panicked: {}", message.unwrap_or_default()))
            }
            Err(_) => Err(anyhow!("still running after {} s", test.deadline.as_secs())),
        };
        let outcome = match outcome {
            Ok(()) => Ok(()),
            Err(error) => {
                let shared_log = self.installed.lock().await.as_ref().map(|stadion| stadion.log(&self.cluster));
                Err(anyhow!("{error:#}\n{}", world.describe(shared_log).await))
            }
        };
        outcome.and(world.remove().await)
    }
}
