//! Looks at HDFS, through WebHDFS or the host's client.

use std::time::Duration;

use millrace_plugin_sdk::host::Request;
use millrace_plugin_sdk::{Command, Exit, Failure, Json, Status, With};
use percent_encoding::utf8_percent_encode;

use crate::s3::{IN_PATH, RESERVED};
use crate::{Look, Object, Service, ask, server, waiting};

/// A client that retries a silent NameNode is ended after this long, and the wait goes on.
const LONGEST_LOOK: Duration = Duration::from_secs(120);
const ABSENT: &str = "': No such file or directory";

pub fn look(object: &Object<'_>, with: &With<'_>) -> Result<Look, Failure> {
    // Partitions are named `day=1`, and old NameNodes stumble over any escape.
    const ESCAPED: &percent_encoding::AsciiSet = &IN_PATH.remove(b'=');
    let (scheme, host) = match object.service {
        Service::WebHdfs(scheme) => (scheme, object.authority),
        _ => server(&with.require("webhdfs")?)?,
    };
    let path = utf8_percent_encode(object.path, ESCAPED);
    let mut url = format!("{scheme}://{host}/webhdfs/v1/{path}?op=GETFILESTATUS");
    if let Some(user) = with.get("user") {
        url += &format!("&user.name={}", utf8_percent_encode(user.str()?, RESERVED));
    }
    ask(Request::new("GET", &url), |status, body| {
        let answer = Json::parse(body);
        let answer = answer.as_ref();
        let exception = answer.and_then(|it| it.get("RemoteException")?.get("exception")?.scalar());
        Ok(match (status, exception) {
            (200, _) if answer.is_some_and(|it| it.get("FileStatus").is_some()) => Look::Found,
            (401, _) => Err(Failure::fatal(format!(
                "WebHDFS at {host} wants a login; give `user`, or for Kerberos use hdfs:// with \
                 the host's Hadoop client"
            )))?,
            (_, Some("FileNotFoundException")) => Look::Missing(String::new()),
            (_, Some(exception)) => Look::Missing(format!("WebHDFS answered {exception}")),
            (_, None) => {
                Look::Missing(format!("{host} answered {status}, and not as WebHDFS does"))
            }
        })
    })
}

/// One start of a JVM looks at them all, and succeeds only if all exist.
pub fn command(program: &str, urls: &[&str]) -> Command {
    let mut command = Command::argv([program, if program == "hdfs" { "dfs" } else { "fs" }]);
    command.arg("-stat").arg("%n").timeout(LONGEST_LOOK);
    for url in urls {
        let mut escaped = String::new();
        for character in url.chars() {
            escaped.extend("*?[]{}\\".contains(character).then_some('\\'));
            escaped.push(character);
        }
        command.arg(escaped.as_str());
    }
    command.quiet = true;
    command
}

/// Why the wait goes on, from how the client ended.
pub fn reason(exit: &Exit, first_url: &str) -> String {
    let complaint =
        exit.tail.lines().find_map(|line| line.trim_start_matches('-').strip_prefix("stat: "));
    let absent = complaint.and_then(|line| line.strip_prefix('`')?.strip_suffix(ABSENT));
    match (absent, &exit.status) {
        (Some(url), _) => waiting(url, ""),
        (None, Status::Code(_)) => waiting(
            first_url,
            complaint.or(exit.tail.lines().last()).unwrap_or("the client failed"),
        ),
        (None, _) => waiting(first_url, "the last look at it did not finish"),
    }
}
