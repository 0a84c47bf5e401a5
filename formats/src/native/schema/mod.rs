//! JSON Schemas of flow files and `project.yaml`, for editors. They take their keys from the
//! reader's own lists, and accept all that it does. It refuses more, such as a cycle.

mod properties;

use millrace_flow::job_type::{self, Manifest};
use serde_json::{Map, Value, json};

use super::keys::{self, Keys};

/// `types` are the job types whose `with` it should know, besides those that need no agent.
pub fn of_flow<'a>(types: impl IntoIterator<Item = &'a Manifest>) -> Value {
    let controls = job_type::controls().iter().map(|(_, manifest)| manifest);
    let mut types = Vec::from_iter(types.into_iter().chain(controls));
    types.sort_by_key(|manifest| &manifest.name);
    let mut job = map_of(&keys::JOB);
    job["properties"]["type"]["examples"] = types.iter().map(|it| it.name.as_str()).collect();
    job["allOf"] = types.iter().map(|manifest| arguments_of(manifest)).collect();

    let mut schema = document("A Millrace flow", &keys::FLOW);
    schema["required"] = json!(["jobs"]);
    schema["definitions"]["job"] =
        json!({ "if": { "required": ["jobs"] }, "then": map_of(&keys::GROUP), "else": job });
    schema
}

pub fn of_project() -> Value {
    document("What the flows of a Millrace project inherit", &keys::PROJECT)
}

fn document(title: &str, keys: &Keys) -> Value {
    let mut schema = map_of(keys);
    // The newest draft that editors agree on.
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema
}

fn map_of(keys: &Keys) -> Value {
    let property = |key: &str| (key.to_owned(), properties::of(keys, key));
    json!({
        "type": ["object", "null"],
        "properties": Map::from_iter(keys.known().map(property)),
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
    })
}

/// Only the keys of `with`: any value may be a template, and a connection may give any key.
fn arguments_of(manifest: &Manifest) -> Value {
    let mut properties = Map::new();
    let connection = "One of the team's connections, which gives defaults and credentials.";
    properties.insert("connection".into(), json!({ "description": connection }));
    for (key, declared) in manifest.schema["properties"].as_object().into_iter().flatten() {
        let hints = [("description", "description"), ("examples", "enum")].into_iter();
        let hints = hints.filter_map(|(ours, theirs)| Some((ours, declared.get(theirs)?.clone())));
        properties.insert(key.clone(), hints.collect());
    }
    let is_open = manifest.schema["additionalProperties"] != false;
    json!({
        "if": { "required": ["type"], "properties": { "type": { "const": manifest.name } } },
        "then": { "properties": { "with": {
            "description": manifest.description,
            "properties": properties,
            "additionalProperties": is_open,
        } } },
    })
}
