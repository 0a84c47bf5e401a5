//! The JSON Schema for editors, against the reader.

use millrace_formats::{Bundle, load, schema};
use serde_json::{Value, json};

use crate::support::Types;

/// Each part of a flow: where the schema has its keys, and a flow with `HERE` in such a part.
const PARTS: &[(&str, &str)] = &[
    ("", r#"{"jobs": {"a": {"run": "x", "ends_run": "succeeded"}}, HERE}"#),
    ("/properties/defaults", r#"{"jobs": {"a": {"run": "x"}}, "defaults": {HERE}}"#),
    (
        "/definitions/job/else",
        r#"{"jobs": {"b": {"run": "x"}, "a": {"type": "command", "for_each": ["i"], HERE}}}"#,
    ),
    (
        "/definitions/job/then",
        r#"{"jobs": {"b": {"run": "x"}, "g": {"jobs": {"a": {"run": "x"}}, HERE}}}"#,
    ),
    (
        "/properties/params/additionalProperties",
        r#"{"jobs": {"a": {"run": "x"}}, "params": {"p": {HERE}}}"#,
    ),
    (
        "/properties/schedule/else/then",
        r#"{"jobs": {"a": {"run": "x"}}, "schedule": {"cron": "0 0 * * *", HERE}}"#,
    ),
    (
        "/properties/start_on/else/else",
        r#"{"jobs": {"a": {"run": "x"}}, "start_on": {"flow": "other/f", HERE}}"#,
    ),
    (
        "/properties/start_on/else/then",
        r#"{"jobs": {"a": {"run": "x"}}, "start_on": [{"webhook": "w", "secret": "s", HERE}]}"#,
    ),
];

fn samples() -> Vec<Value> {
    let samples = json!([
        null, true, "yes", 3, "3", -1, 1.5, "b", "30s", "none", "unlimited", "handled", "UTC",
        "07:00", "0 0 * * *", "2027-01-01", "{{ vars.list }}", [], ["b"], [1], ["0 0 * * *"], {},
        { "b": "c" }, { "b": 1 }, { "b": null }, { "b": { "run": "x" } }, { "9": "skip" },
        { "failed": "b" }, { "failed": ["b"] }, { "user": "b", "only_where_mapped": true },
        { "flow": "other/f" }, { "retries": 1 }, { "x-note": 1 },
    ]);
    samples.as_array().unwrap().clone()
}

fn is_read(flow: &Value, types: &Types) -> bool {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f.flow.yaml"), flow.to_string()).unwrap();
    !load(&mut Bundle::open(folder.path()).unwrap(), types).has_errors()
}

#[test]
fn the_schema_takes_all_that_the_reader_does_and_offers_only_keys_and_words_that_it_knows() {
    let types = Types::default();
    let schema = schema::of_flow(&types.manifests);
    let validator = jsonschema::options().offline().build(&schema).unwrap();
    let (mut faults, mut read) = (Vec::new(), 0);
    for (pointer, around) in PARTS {
        // Of two equal keys, JSON keeps the later.
        let flow = |key: &str, value: &Value| -> Value {
            serde_json::from_str(&around.replace("HERE", &format!("{key:?}: {value}"))).unwrap()
        };
        let unknown = flow("no_such_key", &json!(1));
        assert!(!validator.is_valid(&unknown) && !is_read(&unknown, &types), "{unknown}");
        assert!(validator.is_valid(&flow("x-note", &json!(1))));

        for (key, property) in schema.pointer(pointer).unwrap()["properties"].as_object().unwrap() {
            assert!(property["description"].is_string(), "add `{key}` to schema/properties.rs");
            let words = property["enum"].as_array().into_iter().flatten();
            for flow in words.filter(|word| word.is_string()).map(|word| flow(key, word)) {
                faults.extend((!is_read(&flow, &types)).then(|| format!("not read: {flow}")));
            }
            for flow in samples().iter().map(|sample| flow(key, sample)) {
                if is_read(&flow, &types) {
                    read += 1;
                    faults.extend((!validator.is_valid(&flow)).then(|| format!("refused: {flow}")));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(read > 300, "only {read} samples were flows");
}

#[test]
fn the_schema_knows_the_keys_of_each_job_type() {
    let schema = schema::of_flow(&Types::default().manifests);
    let validator = jsonschema::options().offline().build(&schema).unwrap();
    let takes = |job: Value| validator.is_valid(&json!({ "jobs": { "a": job } }));
    assert!(takes(json!({ "type": "query", "with": { "limit": "{{ ds }}", "connection": "dw" } })));
    assert!(takes(json!({ "type": "the_teams_own", "with": { "limt": 1 } })));
    assert!(!takes(json!({ "type": "query", "with": { "limt": 1 } })));
    assert!(!takes(json!({ "type": "approval", "with": { "mesage": "" } })));
    assert!(!takes(json!({ "run": "x", "retries": "many" })));

    let project = jsonschema::options().offline().build(&schema::of_project()).unwrap();
    assert!(project.is_valid(&json!({ "defaults": { "retries": 1 } })));
    assert!(!project.is_valid(&json!({ "jobs": {} })));
}
