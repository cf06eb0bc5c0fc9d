//! Lets the API server judge a pod template, since only it knows which fields its version has.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::{
    api::Problems,
    engine::{ApiError, Sender},
};

/// Well within the webhook's own time-out.
const DEADLINE: Duration = Duration::from_secs(3);

/// What is wrong with the template at `field`. Anything but a clear refusal counts as nothing.
pub async fn problems(sender: &Sender, namespace: &str, field: &str, template: Value) -> Problems {
    let path = format!("/api/v1/namespaces/{namespace}/podtemplates?dryRun=All&fieldValidation=Strict");
    let body = json!({"metadata": {"generateName": "stadion-check-"}, "template": template});
    let mut problems = Problems::default();
    let Ok(Err(ApiError::Refused(status))) =
        tokio::time::timeout(DEADLINE, sender.send(Method::POST, &path, Some(&body))).await
    else {
        return problems;
    };
    let within = |inner: &str| format!("{field}{}", inner.strip_prefix("template").unwrap_or_default());
    if status.code == 422 {
        // A policy on PodTemplates as such says nothing about this pod.
        let causes = status
            .details
            .iter()
            .flat_map(|details| &details.causes)
            .filter(|cause| cause.field.starts_with("template"));
        causes.for_each(|cause| problems.add(within(&cause.field), &cause.message));
    } else if status.code == 400 && !status.message.starts_with("admission webhook") {
        let unknown = status.message.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        unknown.for_each(|inner| {
            problems.add(within(inner), "is not a field of a pod; check its spelling and indentation")
        });
        if problems.is_empty() {
            let cause = status.message.rsplit("PodTemplate: ").next().unwrap_or_default();
            match mistyped_field(cause) {
                Some((inner, found)) => problems.add(within(inner), format_args!("has the wrong type: {found}")),
                None => problems.add(field, cause),
            }
        }
    }
    problems
}

/// The field and what stands in it, from Go's "cannot unmarshal TYPE into Go struct field STRUCT.PATH of type ...".
fn mistyped_field(message: &str) -> Option<(&str, &str)> {
    let (found, place) = message.split_once("cannot unmarshal ")?.1.split_once(" into Go struct field ")?;
    let path = place.split_once(" of type ")?.0.split_once('.')?.1;
    path.starts_with("template.").then_some((path, found))
}
