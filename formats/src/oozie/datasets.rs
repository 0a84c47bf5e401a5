//! A coordinator's datasets and events, and the jobs that wait for its inputs.

use std::collections::HashMap;

use jiff::SignedDuration;
use millrace_flow::el::{self, Time};
use millrace_flow::names::excerpt;
use millrace_flow::{Job, Object};

use super::expression::{Instances, Text, call, list, map};
use super::frequency::{self, Frequency};
use super::reader::Reader;
use super::xml::Element;
use crate::import::text::quoted;

struct Dataset {
    instances: Instances,
    template: Text,
    /// The template as far as it is known.
    preview: String,
    done_flag: Text,
}

/// `None` for one with a mistake.
type Datasets = HashMap<String, Option<Dataset>>;

/// Gives the scope each event's URIs, and returns a job for each input.
pub fn read(reader: &mut Reader, root: &Element, timeout: Option<SignedDuration>) -> Vec<Job> {
    let mut datasets = Datasets::new();
    let mut is_complete = true;
    root.all("datasets").for_each(|it| it.allow("include dataset", reader.report()));
    // The coordinator's own come last, and replace included ones.
    for at in root.under("datasets").filter(|it| it.name == "include") {
        let file = reader.included(at);
        is_complete &= file.is_some();
        file.iter().flat_map(|it| it.all("dataset")).for_each(|it| add(reader, it, &mut datasets));
    }
    for at in root.under("datasets").filter(|it| it.name == "dataset") {
        add(reader, at, &mut datasets);
    }
    root.all("input-events").for_each(|it| it.allow("data-in", reader.report()));
    root.all("output-events").for_each(|it| it.allow("data-out", reader.report()));

    let mut waits = Vec::<Job>::new();
    for at in root.under("input-events").chain(root.under("output-events")) {
        let [name, wanted] =
            ["name", "dataset"].map(|it| at.required_attribute(it, reader.report()));
        let (Some(name), Some(wanted)) = (name, wanted) else { continue };
        let dataset = datasets.get(wanted).unwrap_or_else(|| {
            if is_complete {
                let hint = reader.report().suggestion(wanted, datasets.keys().map(String::as_str));
                reader.error(at, format!("there is no dataset `{}`{hint}", excerpt(wanted)));
            }
            &None
        });
        let uris = dataset.as_ref().map(|it| uris(reader, at, it)).unwrap_or_default();
        let Some(own) = &mut reader.scope.coordinator else { continue };
        let events = if at.name == "data-in" { &mut own.inputs } else { &mut own.outputs };
        if events.insert(name.into(), uris.clone()).is_some() {
            reader.error(at, format!("two events are named `{}`", excerpt(name)));
        } else if let Some(dataset) = dataset.as_ref().filter(|_| at.name == "data-in") {
            let job = wait(reader, at, dataset, &uris);
            waits.extend(job.map(|job| Job { name: format!("{name}.input"), timeout, ..job }));
        }
    }
    for at in root.all("input-logic") {
        let advice = "without it, a run waits for every <data-in>";
        reader.error(at, format!("<input-logic> is not supported; {advice}"));
        // What refers to its names is no further mistake.
        for name in at.children.iter().filter_map(|it| it.attribute("name")) {
            let inputs = reader.scope.coordinator.iter_mut().map(|own| &mut own.inputs);
            inputs.for_each(|inputs| _ = inputs.insert(name.into(), Text::default()));
        }
    }
    waits
}

fn add(reader: &mut Reader, at: &Element, datasets: &mut Datasets) {
    at.allow("uri-template done-flag", reader.report());
    if let Some(name) = at.required_attribute("name", reader.report()) {
        datasets.insert(name.into(), dataset(reader, at));
    }
}

fn dataset(reader: &mut Reader, at: &Element) -> Option<Dataset> {
    let first = reader.attribute(at, "initial-instance", str::parse::<Time>);
    let zone = reader.attribute(at, "timezone", frequency::zone_name)?;
    let Frequency::Every(step, first) = frequency::read(reader, at, first?, &zone)? else {
        reader.error(at, "a dataset's `frequency` cannot be a cron expression");
        return None;
    };
    let written = at.required("uri-template", reader.report())?;
    reader.scope.coordinator.as_mut()?.is_in_uri_template = true;
    let errors = reader.report().error_count();
    let template = reader.text(written);
    reader.scope.coordinator.as_mut()?.is_in_uri_template = false;
    if reader.report().error_count() > errors {
        return None;
    }
    let preview = reader.preview(&template).and_then(|it| el::fill_uri(&it, first));
    let preview =
        preview.map_err(|cause| reader.error(written, format!("<uri-template>: {cause}")));
    let parts = [("every", step), ("from", first.to_string()), ("zone", zone.clone())];
    Some(Dataset {
        instances: Instances { dataset: map(parts.map(|(key, it)| (key, quoted(&it)))), zone },
        template,
        preview: preview.ok()?,
        done_flag: at.child("done-flag").map_or("_SUCCESS".into(), |it| reader.text(it)),
    })
}

/// Its expression gives a list.
fn uris(reader: &mut Reader, at: &Element, dataset: &Dataset) -> Text {
    at.allow("instance start-instance end-instance", reader.report());
    let choose = |reader: &mut Reader, instances| {
        reader
            .scope
            .coordinator
            .iter_mut()
            .zip([instances])
            .for_each(|(own, it)| own.instances = it);
    };
    choose(reader, Some(dataset.instances.clone()));
    reader.uses = dataset.template.uses.clone();
    let mut arguments = match at.child("instance") {
        Some(_) => vec![list(at.all("instance").map(|it| reader.text(it).expression()))],
        None => Vec::from_iter(["start-instance", "end-instance"].map(|name| {
            let bound = at.required(name, reader.report());
            bound.map(|it| reader.text(it)).unwrap_or_default().expression()
        })),
    };
    choose(reader, None);
    arguments.push(dataset.instances.dataset.clone());
    let uris = call("uris", [call("instances", arguments), dataset.template.expression()]);
    Text::of_code(uris, std::mem::take(&mut reader.uses))
}

fn wait(reader: &mut Reader, at: &Element, dataset: &Dataset, uris: &Text) -> Option<Job> {
    let flags = call("flags", [uris.expression(), dataset.done_flag.expression()]);
    let all = format!("{{{{ {flags} }}}}");
    let job = |job_type: &str, key: &str, value: &str| Job {
        job_type: job_type.into(),
        with: Object::from_iter([(key.into(), value.into())]),
        ..Job::default()
    };
    match dataset.preview.split_once(":/").map_or("hdfs", |(scheme, _)| scheme) {
        "file" => {
            Some(Job { for_each: Some(all.into()), ..job("wait_file", "path", "{{ item }}") })
        }
        // Instances before a dataset's first are not waited for, which may leave none.
        "hdfs" | "viewfs" | "webhdfs" | "swebhdfs" | "s3" | "s3a" | "s3n" => Some(Job {
            when: Some(uris.expression() + " | length > 0"),
            ..job("wait_object", "url", &all)
        }),
        other => {
            let message =
                format!("waiting for a dataset on {}:// is not supported", excerpt(other));
            reader.error(at, message + "; use one on HDFS or S3");
            None
        }
    }
}
