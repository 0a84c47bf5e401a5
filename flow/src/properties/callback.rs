//! `job.notification.*`: a job's properties as the request of a [`crate::model::Callback`].

use serde_json::{Value, json};

use super::JOB_ID;
use super::substitute::Resolver;
use crate::java::url_encoded;
use crate::render::RenderError;

const LONGEST_BODY: usize = 4096;

/// `name` is such as `job.notification.success.1`.
pub(super) fn request(
    name: &str,
    status: &str,
    resolver: &mut Resolver<'_>,
) -> Result<Value, RenderError> {
    let server = resolver.optional("azkaban.webserverhost")?.unwrap_or_else(|| "millrace".into());
    let mut tokens = vec![("?{server}", server), ("?{status}", status.to_owned())];
    for (token, property) in [
        ("?{project}", "azkaban.flow.projectname"),
        ("?{flow}", "azkaban.flow.flowid"),
        ("?{executionId}", "azkaban.flow.execid"),
        ("?{job}", JOB_ID),
    ] {
        tokens.push((token, resolver.property(property)?));
    }
    let fill = |text: &str, encode: fn(&str) -> String| {
        tokens
            .iter()
            .fold(text.to_owned(), |text, (token, value)| text.replace(token, &encode(value)))
    };
    let mut part = |key| resolver.optional(&format!("{name}.{key}")).map(Option::unwrap_or_default);
    let (url, method, body, headers) =
        (part("url")?, part("method")?, part("body")?, part("headers")?);
    let is_post = method.trim().eq_ignore_ascii_case("POST");
    if is_post && (body.is_empty() || body.len() > LONGEST_BODY) {
        return Err(RenderError(format!("`{name}.body` must have 1 to {LONGEST_BODY} bytes")));
    } else if !is_post && !["", "GET"].contains(&&*method.trim().to_ascii_uppercase()) {
        return Err(RenderError(format!("`{name}.method` must be GET or POST")));
    }
    // In a `.flow` file, `\r\n` outside double quotes stays four characters.
    let headers = headers.replace("\\r\\n", "\n");
    let headers = headers.lines().filter_map(|line| line.split_once(':'));
    Ok(json!({
        "url": fill(url.trim(), url_encoded),
        "method": if is_post { "POST" } else { "GET" },
        "headers": Vec::from_iter(headers.map(|(name, value)| [name.trim(), value.trim()])),
        "body": is_post.then(|| fill(&body, str::to_owned)),
    }))
}
