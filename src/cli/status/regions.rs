//! The policies that lead to no region, as far as they and their Secrets tell.

use kube::api::ListParams;

use crate::{
    allocation::regions::{check_region, credentials},
    api::GameServerAllocationPolicy as Policy,
    engine::Sender,
};

/// Whatever the user may not read is taken to be well.
pub async fn problems(sender: &Sender, namespace: &str) -> Vec<(Policy, String)> {
    let (mut policies, mut problems) = (Vec::<Policy>::new(), Vec::new());
    _ = sender.list(namespace, ListParams::default(), |policy| policies.extend(policy.ok())).await;
    for policy in policies.into_iter().filter(|policy| !policy.spec.connection_info.allocation_endpoints.is_empty()) {
        if let Ok(Err(error)) = credentials(sender, &policy).await.map(|secret| check_region(&policy, secret)) {
            problems.push((policy, format!("{error:#}")));
        }
    }
    problems
}
