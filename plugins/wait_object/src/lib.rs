//! `wait_object`: waits until objects exist on S3 or HDFS.
//!
//! S3 and WebHDFS are asked over HTTP. Other `hdfs://` URLs go to the host's Hadoop client, which
//! knows the cluster's name services and Kerberos.

mod hdfs;
mod s3;
#[cfg(test)]
mod tests;

use millrace_plugin_sdk::host::{self, HttpError, Request, Response};
use millrace_plugin_sdk::{
    Captured, Exit, Failure, Job, JobType, Json, Next, Setting, Status, Step, With, export,
};

const REQUEST_TIMEOUT_MS: u64 = 20_000;

pub struct WaitObject;

export!(WaitObject, "manifest.json");

impl JobType for WaitObject {
    fn start(job: &Job) -> Step {
        Self::woke(job, "")
    }

    /// `state` counts the objects that have been seen over HTTP, which are not asked about again.
    fn woke(job: &Job, state: &str) -> Step {
        let with = job.with()?;
        let (objects, poll) = (objects(&with)?, with.poll()?);
        let asked = objects.iter().filter(|object| !object.needs_client(&with));
        for (seen, object) in asked.enumerate().skip(state.parse().unwrap_or(0)) {
            let look = match object.service {
                Service::S3 => s3::look(object, &with, job.now),
                _ => hdfs::look(object, &with),
            };
            if let Look::Missing(news) = look? {
                return Ok(Next::wait(poll, &waiting(object.url, &news), seen.to_string()));
            }
        }
        ask_client("hdfs", &objects, &with)
    }

    /// `state` is the program that was tried.
    fn exited(job: &Job, state: &str, exit: Exit) -> Step {
        let with = job.with()?;
        let objects = objects(&with)?;
        match &exit.status {
            Status::Code(0) => found(&objects),
            Status::NotStarted(_) if state == "hdfs" => ask_client("hadoop", &objects, &with),
            Status::NotStarted(why) => Err(Failure::fatal(format!(
                "hdfs:// needs `hdfs` or `hadoop` on the job's PATH, or else `webhdfs` ({why})"
            ))),
            _ => {
                let first = objects.iter().find(|object| object.needs_client(&with));
                let reason = hdfs::reason(&exit, first.map_or("", |object| object.url));
                Ok(Next::wait(with.poll()?, &reason, objects.len().to_string()))
            }
        }
    }

    fn recover(job: &Job, _state: Option<&str>, _captured: Captured) -> Step {
        Self::start(job)
    }
}

fn ask_client(program: &str, objects: &[Object<'_>], with: &With<'_>) -> Step {
    let urls = objects.iter().filter(|object| object.needs_client(with)).map(|object| object.url);
    match urls.collect::<Vec<_>>() {
        urls if urls.is_empty() => found(objects),
        urls => Ok(Next::exec(hdfs::command(program, &urls), program)),
    }
}

fn found(objects: &[Object<'_>]) -> Step {
    objects.iter().for_each(|object| host::log(&format!("found {}", object.url)));
    let first = objects.first().map_or("", |object| object.url);
    Ok(Next::succeeded(&Json::object([("url", first.into())])))
}

fn waiting(url: &str, news: &str) -> String {
    if news.is_empty() {
        format!("waiting for {url}")
    } else {
        format!("waiting for {url} ({news})")
    }
}

enum Look {
    Found,
    /// With anything but plain absence that is worth showing.
    Missing(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Service {
    S3,
    Hdfs,
    /// With the scheme that it is reached by.
    WebHdfs(&'static str),
}

struct Object<'a> {
    url: &'a str,
    service: Service,
    /// The bucket or the NameNode.
    authority: &'a str,
    /// As it is written, with no first slash. As in Hadoop, `%` and `?` are plain characters.
    path: &'a str,
}

fn objects<'a>(with: &'a With<'_>) -> Result<Vec<Object<'a>>, Failure> {
    let url = with.require("url")?;
    let urls = if url.json().scalar().is_some() { vec![url.clone()] } else { url.list()? };
    if urls.is_empty() {
        return Err(url.invalid("is an empty list"));
    }
    urls.iter().map(Object::of).collect()
}

impl<'a> Object<'a> {
    fn of(setting: &Setting<'a>) -> Result<Self, Failure> {
        let url = setting.str()?.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let service = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => Service::S3,
            "hdfs" | "viewfs" => Service::Hdfs,
            "webhdfs" => Service::WebHdfs("http"),
            "swebhdfs" => Service::WebHdfs("https"),
            _ => return Err(setting.invalid("must start with s3://, hdfs:// or webhdfs://")),
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        if !authority.chars().all(is_plain) || (authority.is_empty() && service != Service::Hdfs) {
            return Err(setting.invalid("must name a bucket or a host, and no credentials"));
        }
        if path.is_empty() || path.split('/').any(|name| matches!(name, "." | "..")) {
            return Err(setting.invalid("must have a path, with no `.` or `..` in it"));
        }
        Ok(Self { url, service, authority, path })
    }

    fn needs_client(&self, with: &With<'_>) -> bool {
        self.service == Service::Hdfs && with.get("webhdfs").is_none()
    }
}

/// A setting such as `https://host:9000`, with no last slash.
fn server<'a>(setting: &Setting<'a>) -> Result<(&'a str, &'a str), Failure> {
    let parts = setting.str()?.trim().trim_end_matches('/').split_once("://");
    parts
        .filter(|(scheme, rest)| {
            matches!(*scheme, "http" | "https") && !rest.contains(['@', '?', '#'])
        })
        .ok_or_else(|| setting.invalid("must be like https://HOST:PORT"))
}

/// A server that is away means not yet. `judge` gets the status and the body of any answer.
fn ask(
    request: Request,
    judge: impl FnOnce(u16, &str) -> Result<Look, Failure>,
) -> Result<Look, Failure> {
    let timeout_ms = Some(REQUEST_TIMEOUT_MS);
    match (Request { follow_redirects: false, timeout_ms, ..request }).send() {
        Ok(Response { status, body, .. }) => judge(status, &String::from_utf8_lossy(&body)),
        Err(HttpError::NotConnected(why) | HttpError::Interrupted(why)) => Ok(Look::Missing(why)),
        Err(invalid) => Err(invalid.into()),
    }
}
