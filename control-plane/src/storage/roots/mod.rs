//! Reading a team's storage roots. Only a root's own address is ever called, whatever a request
//! names, and no root may hold or lie in what the server keeps for itself.

mod address;
mod folder;

use std::fmt::Display;
use std::path::Path as LocalPath;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::{TryStreamExt, stream};
use millrace_protocol::api::{RootFile, StorageRoot};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio_util::io::ReaderStream;

use self::address::{Address, Scheme};
use super::health::describe;
use super::{Location, Storage};
use crate::error::{Error, Result};

const MOST_FILES: usize = 20_000;
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
const PIECE: usize = 256 << 10;

/// Each file's path from where the listing began, and its size.
type Found = Vec<(Vec<String>, u64)>;

pub struct Roots {
    /// The data folder and the storage.
    own: Vec<Address>,
    instance_credentials: bool,
}

fn unreadable(place: &Address, cause: impl Display) -> Error {
    Error::new(StatusCode::FAILED_DEPENDENCY, format!("cannot read {place}: {cause}"))
}

/// `None` if there is no such object.
async fn ask<T>(
    place: &Address,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<Option<T>> {
    match tokio::time::timeout(LONGEST_SILENCE, request).await {
        Ok(Err(object_store::Error::NotFound { .. })) => Ok(None),
        Ok(answer) => answer.map(Some).map_err(|error| unreadable(place, describe(&error))),
        Err(_) => Err(unreadable(place, format!("no answer in {} s", LONGEST_SILENCE.as_secs()))),
    }
}

async fn on_disk<T: Send + 'static>(
    place: &Address,
    work: fn(&[String]) -> std::io::Result<T>,
) -> Result<T> {
    let names = place.names.clone();
    tokio::task::spawn_blocking(move || work(&names)).await?.map_err(|it| unreadable(place, it))
}

impl Roots {
    pub fn new(data: &LocalPath, storage: &Storage, instance_credentials: bool) -> Self {
        let real = |path: &LocalPath| {
            format!("file://{}", path.canonicalize().unwrap_or(path.into()).display())
        };
        let storage = match &storage.0.location {
            Location::Folder(folder) => real(folder),
            Location::S3 { url, .. } | Location::Hdfs(url) => {
                percent_encoding::percent_decode_str(url.as_str()).decode_utf8_lossy().into()
            }
        };
        let own = [real(data), storage].map(|url| Address::parse(&url));
        Self { own: own.into_iter().flatten().collect(), instance_credentials }
    }

    /// Checks a new root, and returns it in the spelling that is kept.
    pub async fn admit(&self, url: &str) -> Result<String> {
        let mut root = Address::parse(url).map_err(Error::invalid)?;
        root.scheme = root.scheme.or(Some(Scheme::File));
        self.keep_apart(&root)?;
        match root.scheme {
            Some(Scheme::File) => {
                on_disk(&root, folder::check).await.map_err(|it| Error::invalid(it.detail))?;
            }
            _ => drop(self.location(&root)?),
        }
        Ok(root.to_string())
    }

    fn keep_apart(&self, root: &Address) -> Result<()> {
        match self.own.iter().any(|own| own.overlaps(root)) {
            true => Err(Error::invalid(format!(
                "{root} overlaps the server's data folder or storage, which hold every team's \
                 files; choose a folder apart from them"
            ))),
            false => Ok(()),
        }
    }

    fn location(&self, root: &Address) -> Result<Location> {
        let url = root.to_string().replace('%', "%25");
        Location::parse(&url, self.instance_credentials)
            .map_err(|cause| Error::invalid(format!("cannot use {root}: {cause:#}")))
    }

    /// The root that holds `url`, and the rest of its path.
    fn find(&self, roots: &[StorageRoot], url: &str) -> Result<(Address, Vec<String>)> {
        let wanted = Address::parse(url).map_err(Error::invalid)?;
        let all = roots.iter().filter_map(|root| Address::parse(&root.url).ok());
        let mut holding = all.filter_map(|root| root.inside(&wanted).map(|it| (root, it.to_vec())));
        let (root, rest) = holding.next().ok_or_else(|| {
            Error::invalid(format!(
                "{wanted} is in none of the team's storage roots; the operator adds one with \
                 `millrace storage-root set`"
            ))
        })?;
        let is_elsewhere = |it: &Address| (it.scheme, &it.host) != (root.scheme, &root.host);
        if let Some((other, _)) = holding.find(|it| is_elsewhere(&it.0)) {
            let detail = format!("{wanted} may be in {root} or in {other}; write it in full");
            return Err(Error::invalid(detail));
        }
        // The server may have been given other storage since the root was set.
        self.keep_apart(&root)?;
        Ok((root, rest))
    }

    pub async fn list(&self, roots: &[StorageRoot], url: &str) -> Result<Vec<RootFile>> {
        let (root, rest) = self.find(roots, url)?;
        let place = root.with(&rest);
        let found = match root.scheme {
            Some(Scheme::File) => on_disk(&place, folder::list).await?,
            _ => self.list_objects(&root, &rest).await?,
        };
        if found.len() > MOST_FILES {
            return Err(Error::invalid(format!("{place} holds more than {MOST_FILES} files")));
        }
        let file =
            |(path, bytes): (Vec<_>, _)| RootFile { url: place.with(&path).to_string(), bytes };
        let mut files = Vec::from_iter(found.into_iter().map(file));
        files.sort();
        Ok(files)
    }

    fn connect(
        &self,
        root: &Address,
        rest: &[String],
    ) -> Result<(std::sync::Arc<dyn object_store::ObjectStore>, Path)> {
        let store = self.location(root)?.connect().map_err(|it| unreadable(root, describe(&it)))?;
        Ok((store, Path::parse(rest.join("/")).map_err(|it| Error::invalid(it.to_string()))?))
    }

    async fn list_objects(&self, root: &Address, rest: &[String]) -> Result<Found> {
        let ((store, path), place) = (self.connect(root, rest)?, root.with(rest));
        let (mut objects, mut found) = (store.list(Some(&path)), Found::new());
        while found.len() <= MOST_FILES
            && let Some(object) = ask(&place, objects.try_next()).await?.flatten()
        {
            let names = object.location.as_ref().split('/').skip(rest.len());
            found.push((names.filter(|it| !it.is_empty()).map(Into::into).collect(), object.size));
        }
        // On S3 an empty object may stand for a folder.
        let folders = found.iter().flat_map(|(path, _)| (0..path.len()).map(|end| &path[..end]));
        let folders = std::collections::HashSet::<Vec<_>>::from_iter(folders.map(Vec::from));
        found.retain(|(path, _)| !path.is_empty() && !folders.contains(path));
        if found.is_empty() && !rest.is_empty() {
            found.extend(ask(&place, store.head(&path)).await?.map(|it| (Vec::new(), it.size)));
        }
        Ok(found)
    }

    pub async fn read(&self, roots: &[StorageRoot], url: &str) -> Result<Body> {
        let (root, rest) = self.find(roots, url)?;
        let place = root.with(&rest);
        let missing = Error::not_found("file", &place);
        if root.scheme == Some(Scheme::File) {
            let file =
                tokio::fs::File::from_std(on_disk(&place, folder::read).await?.ok_or(missing)?);
            return Ok(Body::from_stream(ReaderStream::with_capacity(file, PIECE)));
        } else if rest.is_empty() {
            return Err(missing);
        }
        let (store, path) = self.connect(&root, &rest)?;
        let pieces = ask(&place, store.get(&path)).await?.ok_or(missing)?.into_stream();
        let start = (store, place, pieces);
        Ok(Body::from_stream(stream::try_unfold(start, |(store, place, mut pieces)| async move {
            let piece = ask(&place, pieces.try_next()).await?;
            let piece = piece.ok_or_else(|| unreadable(&place, "it was deleted meanwhile"))?;
            Ok::<_, Error>(piece.map(|piece| (piece, (store, place, pieces))))
        })))
    }
}
