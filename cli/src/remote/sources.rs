//! `millrace project sources`: what is deployed, without a download.

use clap::Args;
use indicatif::HumanBytes;
use millrace_flow::names::suggestion;
use millrace_protocol::client::TeamClient;

use crate::failure::{Failure, Outcome};
use crate::output::{Entry, Output, Table, count, inert_lines};

#[derive(Args)]
pub struct SourcesArgs {
    name: String,
    /// The file to print, by its path in the project
    file: Option<String>,
    /// [default: the deployed one]
    #[arg(long)]
    version: Option<i64>,
}

pub async fn sources(args: SourcesArgs, team: &TeamClient, out: &Output) -> Outcome {
    let SourcesArgs { name, file, version } = args;
    let version = match version {
        Some(version) => version,
        None => team.project(&name).await?.version,
    };
    let sources = team.sources(&name, version).await?;
    let Some(path) = file else {
        return Ok(out.answer(&sources, || {
            let files = sources.files.iter();
            let rows = files.map(|it| [Entry::of(&it.path), Entry::of(HumanBytes(it.bytes))]);
            let table = Table::new(["FILE", "SIZE"], rows);
            match sources.more {
                0 => table.to_string(),
                more => format!("{table}… and {}", count(more, "more file")),
            }
        }));
    };
    let file = sources.files.iter().find(|it| it.path == path);
    if file.is_none() && sources.more == 0 {
        let hint = suggestion(&path, sources.files.iter().map(|it| it.path.as_str()));
        return Err(Failure::failed(format!("version {version} has no file `{path}`{hint}")));
    }
    match file.and_then(|file| file.text.as_ref()) {
        Some(text) => Ok(out.answer(&file, || inert_lines(&text.replace("\r\n", "\n")))),
        None => Err(Failure::failed(format!(
            "`{path}` is not among the text files that the server shows; \
             `millrace project download` has every file"
        ))),
    }
}
