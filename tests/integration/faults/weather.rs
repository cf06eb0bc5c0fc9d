//! What goes wrong between one controller and the API server.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::prelude::*;

/// Longer than a controller waits for an answer.
const HANG: Duration = Duration::from_secs(16);

#[derive(Default)]
pub struct Weather {
    /// The share of requests that meet a fault.
    pub odds: f64,
    /// How many of the next writes get no answer until the controller gives up.
    pub hangs: usize,
    /// How many of the next watches are told that their version is too old.
    pub expiries: usize,
    /// How many more requests the process makes. The last is applied but not answered, and at 0 it is as good as dead.
    pub lifetime: Option<usize>,
    /// Every write to this resource fails.
    pub broken: Option<&'static str>,
}

impl Weather {
    /// Calm at first.
    pub fn over(proxy: &ApiProxy, mut rng: Rng) -> Arc<Mutex<Self>> {
        let weather = Arc::<Mutex<Self>>::default();
        let shared = weather.clone();
        proxy.intercept(move |request| shared.lock().fault_for(request, &mut rng));
        weather
    }

    fn fault_for(&mut self, request: &ApiRequest, rng: &mut Rng) -> Option<Fault> {
        let spend = |left: &mut usize| std::mem::replace(left, left.saturating_sub(1)) > 0;
        if let Some(left) = &mut self.lifetime {
            if !spend(left) {
                return Some(Fault::Drop);
            } else if *left == 0 {
                return Some(Fault::LoseReply);
            }
        }
        let pause = Duration::from_millis(rng.u64(50..1000));
        match request.resource() {
            // A controller that cannot check its rights exits, for the kubelet to start again.
            "" | "selfsubjectaccessreviews" => None,
            resource if request.is_write() && self.broken == Some(resource) => Some(Fault::Fail(500)),
            _ if request.is_watch() && spend(&mut self.expiries) => Some(Fault::Expire),
            _ if request.is_write() && spend(&mut self.hangs) => Some(Fault::Delay(HANG)),
            _ if rng.f64() >= self.odds => None,
            _ => rng.choice([
                Fault::Fail(429),
                Fault::Fail(500),
                Fault::Drop,
                Fault::LoseReply,
                Fault::LoseReply,
                Fault::Delay(pause),
                Fault::Late(pause),
            ]),
        }
    }
}
