use std::collections::HashSet;

use http::Uri;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{BufferPolicy, CapacityPolicy, FleetAutoscaler, Policy, PolicyKind, SchedulePolicy, WebhookPolicy};
use crate::api::{Amount, Problem, Problems, keys, limits, names};

impl FleetAutoscaler {
    /// The verdict does not depend on the time, so a schedule that has ended stays valid.
    pub fn validate(&self) -> Problems {
        let mut problems = Problems::default();
        if !names::is_dns_subdomain(&self.spec.fleet_name) {
            problems.add("spec.fleetName", "must be the name of a Fleet");
        }
        if self.interval_seconds() < 0 {
            problems.add("spec.sync.fixedInterval.seconds", "must be above 0");
        }
        let delay = self.scale_down_delay().map(drop);
        problems.check(format_args!("metadata.annotations[{}]", keys::SCALE_DOWN_DELAY), delay);
        problems.nest("spec.policy", check_policy(&self.spec.policy, Place::Top));
        problems
    }
}

/// Where a policy stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    InChain,
    /// Agones checks no bounds here, and so runs manifests whose bounds overrule their buffer.
    InSchedule,
}

fn check_policy(policy: &Policy, place: Place) -> Problems {
    let (kind, mut problems) = (policy.kind, Problems::default());
    let field = kind.as_str().to_lowercase();
    let is_misplaced = matches!(
        (kind, place),
        (PolicyKind::Chain, Place::InChain) | (PolicyKind::Chain | PolicyKind::Schedule, Place::InSchedule)
    );
    let found = match kind {
        _ if is_misplaced => return problem("type", format!("a {kind} cannot be nested here")).into(),
        PolicyKind::Wasm => return problem("type", "Wasm policies are not supported; use a Webhook policy").into(),
        PolicyKind::Chain => return check_chain(&policy.chain),
        PolicyKind::Buffer => policy.buffer.as_ref().map(|policy| check_buffer(policy, place)),
        PolicyKind::Counter => policy.counter.as_ref().map(|policy| check_capacity(policy, place)),
        PolicyKind::List => policy.list.as_ref().map(|policy| check_capacity(policy, place)),
        PolicyKind::Webhook => policy.webhook.as_ref().map(check_webhook),
        PolicyKind::Schedule => policy.schedule.as_deref().map(check_schedule),
    };
    match found {
        Some(found) => problems.nest(&field, found),
        None => problems.add(field, format_args!("is required with type {kind}")),
    }
    problems
}

fn problem(field: &str, message: impl Into<String>) -> Problem {
    Problem { field: field.into(), message: message.into() }
}

fn check_chain(chain: &[Policy]) -> Problems {
    if !(1..=limits::CHAIN).contains(&chain.len()) {
        return problem("chain", format!("must have 1 to {} entries", limits::CHAIN)).into();
    }
    let (mut problems, mut ids) = (Problems::default(), HashSet::new());
    for (index, entry) in chain.iter().enumerate() {
        if !ids.insert(entry.id_at(index)) {
            problems.add(format_args!("chain[{index}].id"), format_args!("{:?} appears twice", entry.id_at(index)));
        }
        problems.nest(&format!("chain[{index}]"), check_policy(entry, Place::InChain));
    }
    problems
}

fn check_schedule(schedule: &SchedulePolicy) -> Problems {
    let mut problems = schedule.timetable().err().unwrap_or_default();
    problems.nest("policy", check_policy(&schedule.policy, Place::InSchedule));
    problems
}

fn check_buffer(policy: &BufferPolicy, place: Place) -> Problems {
    let mut problems =
        check_bounds(&policy.buffer_size, "Replicas", policy.min_replicas.into(), policy.max_replicas.into(), place);
    if policy.min_replicas > limits::REPLICAS {
        problems.add("minReplicas", format_args!("must be at most {}", limits::REPLICAS));
    }
    problems
}

fn check_capacity(policy: &CapacityPolicy, place: Place) -> Problems {
    let mut problems = check_bounds(&policy.buffer_size, "Capacity", policy.min_capacity, policy.max_capacity, place);
    if policy.key.is_empty() {
        problems.add("key", "is required");
    }
    problems
}

fn check_bounds(buffer_size: &Option<IntOrString>, unit: &str, min: i64, max: i64, place: Place) -> Problems {
    let (mut problems, min_field, max_field) = (Problems::default(), format!("min{unit}"), format!("max{unit}"));
    if min > max && place != Place::InSchedule {
        problems.add(&min_field, format_args!("is above {max_field}"));
    }
    match Amount::of_buffer(buffer_size) {
        Err(message) => problems.add("bufferSize", message),
        Ok(_) if place == Place::InSchedule && max < 1 => problems.add(max_field, "is required"),
        Ok(_) if place == Place::InSchedule => {}
        Ok(Amount::Count(buffer)) => {
            if max < buffer.max(1).into() {
                problems.add(max_field, "is required, and cannot be below bufferSize");
            }
            if min != 0 && min < buffer.into() {
                problems.add(min_field, "cannot be below bufferSize, unless it is 0");
            }
        }
        Ok(Amount::Percent(_)) if min < 1 => problems.add(min_field, "must be at least 1 with a percentage"),
        Ok(Amount::Percent(_)) => {}
    }
    problems
}

fn check_webhook(webhook: &WebhookPolicy) -> Problems {
    Problems([webhook.address().err(), webhook.authorities().err()].into_iter().flatten().collect())
}

impl WebhookPolicy {
    fn pem(&self) -> Option<&[u8]> {
        self.ca_bundle.as_ref().map(|bundle| &*bundle.0).filter(|pem| !pem.is_empty())
    }

    pub fn address(&self) -> Result<Uri, Problem> {
        let Some(service) = &self.service else {
            let is_usable = |url: &Uri| {
                matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|h| !h.is_empty())
            };
            let url = self.url.trim().parse().ok().filter(is_usable);
            return url.ok_or_else(|| problem("url", "must be an http or https URL, unless `service` is set"));
        };
        if !self.url.is_empty() {
            return Err(problem("url", "cannot be set together with `service`"));
        }
        let (name, namespace) =
            (&*service.name, if service.namespace.is_empty() { "default" } else { &service.namespace });
        for (field, value) in [("service.name", name), ("service.namespace", namespace)] {
            if !names::is_dns_subdomain(value) {
                return Err(problem(field, "must be a name of lower-case letters, digits and '-'"));
            }
        }
        let scheme = if self.pem().is_some() { "https" } else { "http" };
        let (port, path) = (service.port.unwrap_or(8000), service.path.trim_start_matches('/'));
        let url = format!("{scheme}://{name}.{namespace}.svc:{port}/{path}");
        url.parse().map_err(|_| problem("service.path", "must be the path of a URL"))
    }

    /// The certificates of `caBundle` in DER, if there is one.
    pub fn authorities(&self) -> Result<Option<Vec<Vec<u8>>>, Problem> {
        let Some(pem) = self.pem() else { return Ok(None) };
        let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
        if found.is_empty() {
            Err(problem("caBundle", "must hold PEM certificates, in base64"))
        } else {
            Ok(Some(found))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::parse;

    fn invalid_fields(policy: Value) -> String {
        let autoscaler: FleetAutoscaler = parse(json!({"spec": {"fleetName": "arena", "policy": policy}})).unwrap();
        let fields = autoscaler.validate().0.into_iter().map(|problem| problem.field.replace("spec.policy.", ""));
        fields.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_mistake_is_reported_at_its_field() {
        let buffer = |buffer| json!({"type": "Buffer", "buffer": buffer});
        let webhook = |webhook| json!({"type": "Webhook", "webhook": webhook});
        let scheduled = |bounds| json!({"type": "Schedule", "schedule": {"policy": buffer(bounds)}});
        let good = buffer(json!({"bufferSize": 2, "maxReplicas": 9}));
        let period = json!({"timezone": "Mars/Olympus", "startCron": "TZ=UTC 0 0 * * *", "duration": "soon"});
        for (policy, fields) in [
            (good.clone(), ""),
            (scheduled(json!({"bufferSize": 4, "minReplicas": 3, "maxReplicas": 3})), ""),
            (scheduled(json!({"bufferSize": "20%"})), "schedule.policy.buffer.maxReplicas"),
            (json!({"type": "Counter"}), "counter"),
            (buffer(json!({"bufferSize": 0, "maxReplicas": 9})), ""),
            (buffer(json!({"bufferSize": 0})), "buffer.maxReplicas"),
            (buffer(json!({"maxReplicas": 9})), "buffer.bufferSize"),
            (json!({"type": "Wasm", "wasm": {"from": {"url": {}}}}), "type"),
            (
                buffer(json!({"bufferSize": 5, "minReplicas": 2})),
                "buffer.minReplicas buffer.maxReplicas buffer.minReplicas",
            ),
            (buffer(json!({"bufferSize": "20%", "maxReplicas": 9})), "buffer.minReplicas"),
            (json!({"type": "List", "list": {"bufferSize": "5", "maxCapacity": 9}}), "list.bufferSize list.key"),
            (webhook(json!({"url": "scaler:8000", "caBundle": "bm8="})), "webhook.url webhook.caBundle"),
            (webhook(json!({"service": {"name": "a/b"}})), "webhook.service.name"),
            (
                json!({"type": "Schedule", "schedule": {"activePeriod": period, "policy": {"type": "Chain"}}}),
                "schedule.activePeriod.timezone schedule.activePeriod.startCron schedule.activePeriod.duration \
                 schedule.policy.type",
            ),
            (json!({"type": "Schedule", "schedule": {"between": {"end": "2001-01-01T00:00:00Z"}, "policy": good}}), ""),
            (json!({"type": "Chain", "chain": [good, {"id": "0", "type": "Chain"}]}), "chain[1].id chain[1].type"),
        ] {
            assert_eq!(invalid_fields(policy.clone()), fields, "{policy}");
        }
    }

    #[test]
    fn a_service_is_called_over_https_only_with_a_bundle() {
        let address = |webhook| parse::<WebhookPolicy>(webhook).unwrap().address().unwrap().to_string();
        assert_eq!(address(json!({"service": {"name": "a", "path": "scale"}})), "http://a.default.svc:8000/scale");
        let service = json!({"name": "a", "namespace": "ops", "path": "/scale", "port": 8443});
        assert_eq!(address(json!({"service": service, "caBundle": "bm8="})), "https://a.ops.svc:8443/scale");
    }
}
