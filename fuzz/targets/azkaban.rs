//! The input is a `.job` file, which is loaded, substituted, split into arguments and imported.

use std::collections::BTreeMap;

use millrace_flow::Object;
use millrace_flow::context::Context;
use millrace_flow::graph::Graph;
use millrace_flow::model::Dialect;
use millrace_flow::properties::{self, Lookup};
use millrace_flow::render::render;

use crate::project;

pub fn check(input: &str) {
    check_splitting(input);
    let job = format!("type=command\ndependencies=up\n{input}");
    let files = [("up.job", "type=noop"), ("it.job", &*job)];
    for flow in project::load(&files).unwrap_or_default() {
        let graph = Graph::new(flow).unwrap();
        let Some(index) = graph.find("it") else { continue };
        let (job, context) = (graph.job(index), graph.preview_context(index, Default::default()));
        // It may fail, as long as it says so.
        _ = render(Dialect::Properties, &job.with, &job.env, &[], &context);
        check_substitution(&context);
    }
    project::import(millrace_formats::azkaban::translate, &files);
}

/// A property has one value, whichever others were asked for before it.
fn check_substitution(context: &Context) {
    let value_of = |lookup: Lookup| {
        let with = Object::from_iter([("it".into(), lookup.into())]);
        let rendered = render(Dialect::Properties, &with, &BTreeMap::new(), &[], context);
        rendered.ok().map(|mut it| it.with["it"].take())
    };
    let Some(all) = value_of(Lookup::All {}) else { return };
    for (name, written) in context.properties.iter().filter(|it| !properties::is_bookkeeping(it.0))
    {
        if written.contains('$') {
            let alone = value_of(Lookup::One(name.clone()));
            assert_eq!(all[name], alone.unwrap_or_else(|| written.as_str().into()), "{name}");
        } else if name != properties::WORKING_DIR {
            assert_eq!(all[name], *written, "{name}");
        }
    }
}

/// Splitting loses only spaces and quotes, and words that are quoted again split the same way.
fn check_splitting(line: &str) {
    let words = properties::words(line);
    let kept = |text: &str| text.replace([' ', '\'', '"'], "");
    assert_eq!(kept(&words.concat()), kept(line));
    let quoted = words.iter().map(|word| format!("'{}'", word.replace('\'', r#"'"'"'"#)));
    assert_eq!(properties::words(&Vec::from_iter(quoted).join(" ")), words);
}
