//! A flow's `start_on`: other flows' results, and webhooks.

use std::collections::HashSet;

use millrace_flow::model::StartOn;
use millrace_flow::{Flow, Object, RunState};

use super::field::{Field, Fields};
use super::references::{self, Sight};
use super::{keys, params};
use crate::Report;
use crate::places::Place;

const MAX_CAUSES: usize = 1_000;
pub(super) const STATES: &[(&str, RunState)] = &[
    ("succeeded", RunState::Succeeded),
    ("failed", RunState::Failed),
    ("cancelled", RunState::Cancelled),
];

pub(super) fn read_all(
    list: Field<'_>,
    flow: &Flow,
    params_are_sound: bool,
    report: &mut Report,
) -> (Vec<StartOn>, Vec<Place>) {
    if list.items().count() > MAX_CAUSES {
        list.error(report, format!("`start_on` may have at most {MAX_CAUSES} entries"));
        return Default::default();
    }
    let mut seen = HashSet::new();
    let causes = list.items().filter_map(|field| {
        let cause = read(field, flow, params_are_sound, report)?;
        let identity = match &cause {
            StartOn::Webhook { name, .. } => format!("webhook `{name}`"),
            StartOn::Flow { flow, state, params } => {
                format!("flow `{flow}` with state {state} and params {}", serde_json::json!(params))
            }
        };
        if let Some(repeated) = seen.replace(identity) {
            field.error(report, format!("{repeated} is repeated in `start_on`; remove one"));
        }
        Some((cause, field.place()))
    });
    causes.unzip()
}

fn read(
    whole: Field<'_>,
    flow: &Flow,
    params_are_sound: bool,
    report: &mut Report,
) -> Option<StartOn> {
    let is_webhook = match (whole.node.get("flow"), whole.node.get("webhook")) {
        (Some(_), None) => false,
        (None, Some(_)) => true,
        _ => {
            let message = "each entry of `start_on` has either `flow`, as in `{ flow: ingest }`, or \
                           `webhook`, as in `{ webhook: landed, secret: key }`";
            whole.error(report, message);
            return None;
        }
    };
    let fields = whole.fields(if is_webhook { &keys::ON_WEBHOOK } else { &keys::ON_FLOW }, report);
    let errors_before = report.error_count();
    let params = given_params(&fields, flow, is_webhook, report);
    if params_are_sound && report.error_count() == errors_before {
        for mistake in params::check_given(flow, &params) {
            fields
                .get("params")
                .unwrap_or(&whole)
                .error(report, format!("in the `params` of `start_on`: {mistake}"));
        }
    }
    if is_webhook {
        let name = fields["webhook"].name("webhook", report);
        let Some(secret) = fields.get("secret") else {
            whole.error(
                report,
                "a webhook needs `secret`, the name of the team secret that signs its calls",
            );
            return None;
        };
        let secret = secret.name("secret", report)?;
        return Some(StartOn::Webhook { name: name?, secret, params });
    }
    let state =
        fields.get("state").map_or(Some(RunState::Succeeded), |it| it.choice(STATES, report));
    let name = fields["flow"];
    Some(StartOn::Flow {
        flow: name.accept(name.text(report)?.parse(), report)?,
        state: state?,
        params,
    })
}

fn given_params(fields: &Fields<'_>, flow: &Flow, is_webhook: bool, report: &mut Report) -> Object {
    let mut given = Object::new();
    for (name, field) in fields.get("params").map(|it| it.entries(report)).unwrap_or_default() {
        let Some(value) = field.text_or_list(report) else { continue };
        if is_webhook {
            references::in_templates(field, Sight::of_webhook(flow), report);
        } else if references::holds_template(&value) {
            field
                .must_be::<()>("a plain value, as only a webhook's `params` are templates", report);
        }
        given.insert(name.to_owned(), value);
    }
    given
}
