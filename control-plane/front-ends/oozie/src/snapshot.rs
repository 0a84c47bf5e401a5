//! Copies an application out of the team's storage roots, with all that its definitions name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use millrace_formats::Bundle;
use millrace_formats::bundle::MAX_ZIP_BYTES;
use millrace_formats::oozie::{Submission, Survey};
use millrace_protocol::client::TeamClient;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::refusal::{Refusal, Result, mistakes, refuse};

const MOST_PLACES: usize = 2000;
const MOST_FILES: usize = 50_000;
static READERS: Semaphore = Semaphore::const_new(4);

pub struct Snapshot {
    pub survey: Survey,
    pub zip: PathBuf,
    /// Of its files and its properties.
    pub digest: String,
    _folder: TempDir,
}

/// Reads users' files on a thread of its own, a few at a time.
async fn with_files<T: Send + 'static>(
    (folder, submission): (&Path, &Submission),
    work: impl FnOnce(&mut Bundle, &Submission) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (_turn, folder, submission) =
        (READERS.acquire().await, folder.to_owned(), submission.clone());
    tokio::task::spawn_blocking(move || work(&mut Bundle::from_dir(&folder)?, &submission)).await?
}

pub async fn take(team: &TeamClient, submission: &Submission) -> Result<Snapshot> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("millrace-").permissions(private).tempdir()?;
    let (files, zip) = (folder.path().join("files"), folder.path().join("project.zip"));
    tokio::fs::create_dir(&files).await?;
    let mut copier = Copier { team, into: &files, copied: HashSet::new(), bytes: 0 };
    let mut asked = HashSet::new();
    let survey = loop {
        let survey = with_files((&files, submission), |files, it| Ok(it.survey(files))).await?;
        let new = Vec::from_iter(survey.lacking.iter().filter(|url| asked.insert((*url).clone())));
        if new.is_empty() {
            break survey;
        } else if asked.len() > MOST_PLACES {
            return Err(refuse("E0507", format!("an application may name {MOST_PLACES} paths")));
        }
        for url in new {
            copier.copy(url).await.map_err(|refusal| refusal.coded("E0507"))?;
        }
    };
    if survey.project.has_errors() {
        let code = if copier.copied.is_empty() { "E0504" } else { "E0701" };
        return Err(mistakes(&survey.project.diagnostics).coded(code));
    }
    let target = zip.clone();
    let pack = move |files: &mut Bundle, submission: &Submission| {
        submission.write_zip(files, &target)?;
        Ok(Bundle::from_zip(&target)?.digest()?)
    };
    let digest = with_files((&files, submission), pack).await?;
    Ok(Snapshot { survey, zip, digest, _folder: folder })
}

struct Copier<'a> {
    team: &'a TeamClient,
    into: &'a Path,
    /// By place in the project.
    copied: HashSet<String>,
    bytes: u64,
}

impl Copier<'_> {
    fn check_size(&self, url: &str, (files, bytes): (usize, u64)) -> Result<()> {
        if self.copied.len() + files > MOST_FILES || self.bytes + bytes > MAX_ZIP_BYTES {
            return Err(refuse(
                "E0507",
                format!(
                    "{url} takes the application past {MOST_FILES} files or {} GiB; keep data out of \
                 a workflow's folder",
                    MAX_ZIP_BYTES >> 30
                ),
            ));
        }
        Ok(())
    }

    async fn copy(&mut self, url: &str) -> Result<()> {
        let mut files = self.team.root_files(url).await?;
        files.retain(|file| !self.copied.contains(&Submission::place_of(&file.url)));
        self.check_size(url, (files.len(), files.iter().map(|file| file.bytes).sum()))?;
        for file in files {
            let place = Submission::place_of(&file.url);
            let mut content = self.team.download_root_file(&file.url).await?;
            let mut copy = self.create(&place).await?;
            self.copied.insert(place);
            while let Some(piece) = content.chunk().await? {
                self.bytes += piece.len() as u64;
                self.check_size(&file.url, (0, 0))?;
                copy.write_all(&piece).await?;
            }
            copy.flush().await?;
        }
        Ok(())
    }

    async fn create(&self, place: &str) -> Result<tokio::fs::File> {
        let misfit =
            |cause| -> Refusal { refuse("E0507", format!("cannot copy /{place}: {cause}")) };
        if place.split('/').any(|name| name == "..") {
            return Err(misfit(std::io::Error::other("it has `..` in its path")));
        }
        let path = self.into.join(place);
        tokio::fs::create_dir_all(path.parent().unwrap_or(self.into)).await.map_err(misfit)?;
        tokio::fs::File::create_new(path).await.map_err(misfit)
    }
}
