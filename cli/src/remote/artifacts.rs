//! `millrace artifact`: large files that a team uploads apart from its projects, and the files
//! that jobs leave.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use millrace_flow::names;
use millrace_protocol::api::{Artifact, JobArtifact, MAX_ARTIFACT_BYTES};
use millrace_protocol::client::{Download, TeamClient};
use millrace_protocol::parcel::is_inner_path;
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::output::{Entry, Output, inert, instant};

#[derive(Subcommand)]
pub enum Artifacts {
    /// Upload a file as an artifact's next version
    Upload {
        file: PathBuf,
        /// The artifact's name [default: the file's]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the newest version of each artifact, or every version of one
    List { name: Option<String> },
    /// Download the newest version of an artifact, or a given one
    Download {
        #[arg(value_name = "NAME[@VERSION]")]
        name: String,
        /// The file to write [default: the artifact's name]
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
    },
    /// List, or download, the files that a run's jobs left with `artifacts:`
    Files {
        run: i64,
        /// Only those of this job, or of its items
        job: Option<String>,
        /// Download them, each job's into a folder of its name in DIR
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
    /// Delete one version, or all of them
    Delete {
        #[arg(value_name = "NAME[@VERSION]")]
        name: String,
    },
}

pub async fn artifacts(command: Artifacts, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Artifacts::Upload { file, name } => {
            let own_name = || file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let artifact = upload(team, &name.unwrap_or_else(own_name), &file).await?;
            let Artifact { name, version, bytes, .. } = &artifact;
            out.answer(&artifact, || {
                inert(&format!(
                    "Stored {name}@{version} ({}). Flows can say {{{{ artifacts['{name}'] }}}}.",
                    HumanBytes(*bytes)
                ))
            })
        }
        Artifacts::List { name } => {
            let artifacts = match name {
                Some(name) => team.artifact(&name).await?.versions,
                None => team.artifacts().await?,
            };
            let headings = ["ARTIFACT", "VERSION", "SIZE", "SHA-256", "UPLOADED", "BY"];
            out.list(&artifacts, "artifacts", headings, |artifact| {
                [
                    Entry::of(&artifact.name),
                    Entry::of(artifact.version),
                    Entry::of(HumanBytes(artifact.bytes)),
                    Entry::of(format!("{:.12}", artifact.digest)),
                    Entry::of(instant(artifact.uploaded_at)),
                    Entry::of(&artifact.uploaded_by),
                ]
            })
        }
        Artifacts::Download { name, to } => {
            let newest = team.artifact(&name).await?.versions.into_iter().next();
            let Artifact { name, version, bytes, .. } = newest.context("it has no version")?;
            let to = to.map_or_else(|| inside(Path::new("."), &name), Ok)?;
            let download = team.download_artifact(&format!("{name}@{version}")).await?;
            save(download, &to, 0o644, &progress_bar(bytes)).await?;
            out.done(&format!("Wrote {name}@{version} to {}.", to.display()))
        }
        Artifacts::Files { run, job, to } => {
            let files = left_by_jobs(team, run, job.as_deref()).await?;
            if let Some(folder) = to {
                let bar = progress_bar(files.iter().map(|left| left.file.bytes).sum());
                for Left { job, file } in &files {
                    let to = inside(&folder, &format!("{job}/{}", file.path))?;
                    let download = team.download_job_artifact(run, job, &file.path).await?;
                    save(download, &to, file.mode & 0o777, &bar).await?;
                }
            }
            out.list(&files, "files", ["JOB", "PATH", "SIZE", "SHA-256"], |Left { job, file }| {
                [
                    Entry::of(job),
                    Entry::of(&file.path),
                    Entry::of(HumanBytes(file.bytes)),
                    Entry::of(format!("{:.12}", file.digest)),
                ]
            })
        }
        Artifacts::Delete { name } => {
            team.delete_artifact(&name).await?;
            out.done(&format!("Deleted artifact {name}."))
        }
    })
}

pub async fn upload(team: &TeamClient, name: &str, file: &Path) -> Outcome<Artifact> {
    let refuse = |why: &str| Failure::invalid(format!("cannot upload {}: {why}", file.display()));
    let metadata = file.metadata().map_err(|error| refuse(&error.to_string()))?;
    if !metadata.is_file() {
        return Err(refuse("an artifact is one regular file"));
    }
    if metadata.len() > MAX_ARTIFACT_BYTES {
        return Err(refuse(&format!("an artifact may have {} GiB", MAX_ARTIFACT_BYTES >> 30)));
    }
    names::check("file", name).map_err(|why| refuse(&why))?;
    let bar = progress_bar(metadata.len());
    Ok(team.upload_artifact(name, file, move |sent| bar.inc(sent)).await?)
}

/// It shows only if stderr is a terminal.
fn progress_bar(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}");
    ProgressBar::new(bytes)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

#[derive(Serialize)]
struct Left {
    job: String,
    #[serde(flatten)]
    file: JobArtifact,
}

async fn left_by_jobs(team: &TeamClient, run: i64, only: Option<&str>) -> Outcome<Vec<Left>> {
    let mut jobs = team.jobs(run).await?;
    if let Some(name) = only {
        // For the server's words on a name that is wrong.
        team.job(run, name).await?;
        jobs.retain(|job| job.name == name || job.origin() == name);
    }
    let mut all = Vec::new();
    for job in jobs.iter().filter(|job| job.artifacts > 0) {
        let files = team.job_artifacts(run, &job.name).await?;
        all.extend(files.into_iter().map(|file| Left { job: job.name.clone(), file }));
    }
    Ok(all)
}

fn inside(folder: &Path, path: &str) -> Outcome<PathBuf> {
    let outside = || Failure::invalid(format!("{path:?} would not be inside {}", folder.display()));
    is_inner_path(path).then(|| folder.join(path)).ok_or_else(outside)
}

/// The file appears only once it is whole.
async fn save(mut download: Download, to: &Path, mode: u32, bar: &ProgressBar) -> Outcome<()> {
    let unwritable = || format!("cannot write {}", to.display());
    if to.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Failure::invalid(format!("{} is not a regular file", to.display())));
    }
    let whole = std::path::absolute(to).with_context(unwritable)?;
    let folder = whole.parent().unwrap_or(&whole);
    std::fs::create_dir_all(folder).with_context(unwritable)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
    while let Some(chunk) = download.chunk().await? {
        draft.write_all(&chunk).with_context(unwritable)?;
        bar.inc(chunk.len() as u64);
    }
    draft.as_file().set_permissions(Permissions::from_mode(mode)).with_context(unwritable)?;
    draft.persist(to).with_context(unwritable)?;
    Ok(())
}
