//! The API reference, made from the server's own OpenAPI document.

use std::collections::BTreeMap;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::schema::{self, Field, Reader, items};
use crate::failure::{Failure, Result, render};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

const IN_TEAM: &str = "/api/v1/teams/{team}";

pub fn routes() -> Router {
    Router::new().route("/api", get(operations)).route("/api/{name}", get(one_type))
}

struct Operation {
    method: String,
    path: String,
    summary: String,
    description: String,
    fields: Vec<Field>,
    /// Its body and its answers, each under a heading.
    bodies: Vec<(String, Markup)>,
    command: String,
}

#[derive(Template)]
#[template(path = "admin/reference.html")]
struct Operations {
    frame: Frame,
    sections: BTreeMap<String, Vec<Operation>>,
}

#[derive(Template)]
#[template(path = "admin/reference_type.html")]
struct Type {
    frame: Frame,
    name: String,
    about: String,
    kind: Markup,
    fields: Vec<Field>,
}

/// It is the same for everyone, for as long as the server runs.
async fn document(visit: &Visit) -> Result<&'static Value> {
    static DOCUMENT: OnceCell<Value> = OnceCell::const_new();
    Ok(DOCUMENT.get_or_try_init(|| visit.api.description()).await?)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn section(path: &str) -> String {
    match path.strip_prefix(IN_TEAM).map(|rest| rest.split('/').nth(1)) {
        Some(Some(first)) => first.replace('-', " "),
        Some(None) => "team".into(),
        None => "whole installation".into(),
    }
}

fn body(reader: &Reader, holder: &Value) -> Markup {
    match entries(&holder["content"]).next() {
        Some((media, content)) if media == "application/json" => reader.kind(&content["schema"]),
        Some((media, _)) => show::prose(format!("`{media}`")),
        None => show::text("no body"),
    }
}

fn command(frame: &Frame, method: &str, path: &str, about: &Value) -> String {
    let mut words = vec!["curl".to_owned()];
    words.extend((method != "GET").then(|| format!("-X {method}")));
    if about.get("security").is_none() {
        words.push(r#"-H "Authorization: Bearer $MILLRACE_TOKEN""#.into());
    }
    words.extend(entries(&about["requestBody"]["content"]).next().map(
        |(media, _)| match &**media {
            "application/json" => "-d @body.json".into(),
            media => format!("-H 'Content-Type: {media}' -T FILE"),
        },
    ));
    let segments = path.split('/').map(|segment| match segment.strip_prefix('{') {
        Some("team}") => crate::links::encode(&frame.team),
        Some(name) => name.trim_end_matches('}').to_uppercase(),
        None => segment.to_owned(),
    });
    words.push(format!("{}{}", frame.server, Vec::from_iter(segments).join("/")));
    words.join(" ")
}

fn operation(
    frame: &Frame,
    reader: &Reader,
    (method, path): (&str, &str),
    about: &Value,
) -> Operation {
    let method = method.to_uppercase();
    let field = |parameter: &Value| Field {
        name: text(&parameter["name"]),
        kind: reader.kind(&parameter["schema"]),
        is_required: parameter["required"] == true,
        about: schema::about(parameter),
        default: None,
    };
    let request = about.get("requestBody").map(|it| ("Body".to_owned(), body(reader, it)));
    let answers = entries(&about["responses"]).map(|(status, answer)| match status.as_str() {
        "default" => (
            "Refusal".to_owned(),
            reader.kind(&answer["content"]["application/problem+json"]["schema"]),
        ),
        status => (format!("Answer {status}"), body(reader, answer)),
    });
    Operation {
        command: command(frame, &method, path, about),
        method,
        path: path.replacen(IN_TEAM, "T", 1),
        summary: match text(&about["summary"]) {
            summary if summary.is_empty() => show::words(text(&about["operationId"])) + ".",
            summary => summary,
        },
        description: text(&about["description"]),
        fields: items(&about["parameters"]).filter(|it| it["in"] != "path").map(field).collect(),
        bodies: request.into_iter().chain(answers).collect(),
    }
}

async fn operations(visit: Visit) -> Result {
    let (document, frame) = (document(&visit).await?, visit.frame);
    let (pages, wanted) = (frame.to.at("api"), frame.asked("q").to_lowercase());
    let reader = Reader { document, pages: Some(&pages) };
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for (path, item) in entries(&document["paths"]) {
        for (method, about) in entries(item).filter(|(key, _)| *key != "parameters") {
            let found = operation(&frame, &reader, (method, path), about);
            let words = format!("{method} {} {}", found.path, found.summary).to_lowercase();
            if wanted.split_whitespace().all(|word| words.contains(word)) {
                sections.entry(section(path)).or_default().push(found);
            }
        }
    }
    render(Operations { frame, sections })
}

async fn one_type(visit: Visit, Path((_, name)): Path<(String, String)>) -> Result {
    let (document, frame) = (document(&visit).await?, visit.frame);
    let Some(found) = document["components"]["schemas"].get(&name) else {
        return Err(Failure::not_found(format!("the API has no type `{name}`")));
    };
    let pages = frame.to.at("api");
    let reader = Reader { document, pages: Some(&pages) };
    let (about, kind, fields) = (schema::about(found), reader.kind(found), reader.fields(found));
    render(Type { frame, name, about, kind, fields })
}
