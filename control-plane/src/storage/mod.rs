//! Object storage for bundles, artifacts, plugins and logs, each under its team's prefix.
//!
//! Every request has a time limit, and every failure is the same 503: callers wait and try again.

mod bulk;
mod health;
mod location;
mod paths;
mod roots;

use std::collections::HashMap;
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::path::Path as LocalPath;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    GetOptions, GetResultPayload, MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload,
};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio_util::io::ReaderStream;

use self::location::Location;
pub use self::location::check_storage_url;
pub use self::paths::{artifact_path, bundle_path, plugin_path, run_folder};
pub use self::roots::Roots;
use crate::error::{Error, Result};
use crate::locked;

/// A larger file goes up in parts of this size, of which only [`PARTS_AT_ONCE`] are in memory.
const PART: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 2;
const FILE_PIECE: usize = 256 << 10;
/// Bytes a second. A slower transfer counts as a failure.
const SLOWEST: u64 = 256 << 10;

#[derive(Clone)]
pub struct Storage(Arc<Shared>);

struct Shared {
    location: Location,
    /// Made when it is first needed, and anew after it has hung.
    client: Mutex<Option<Arc<dyn ObjectStore>>>,
    /// What the binary carries, and the paths of that which are still to be stored.
    provided: Mutex<HashMap<Path, &'static [u8]>>,
    unstored: Mutex<Vec<Path>>,
    away: AtomicBool,
    alarm: Arc<Notify>,
    complaints: Mutex<crate::health::Trouble>,
}

fn trouble(cause: String) -> object_store::Error {
    object_store::Error::Generic { store: "storage", source: cause.into() }
}

impl Storage {
    fn at(location: Location) -> Self {
        Self(Arc::new(Shared {
            location,
            client: Mutex::default(),
            provided: Mutex::default(),
            unstored: Mutex::default(),
            away: AtomicBool::new(false),
            alarm: Arc::default(),
            complaints: Mutex::default(),
        }))
    }

    pub fn in_folder(folder: &LocalPath) -> anyhow::Result<Self> {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self::at(Location::Folder(folder.into())))
    }

    fn store(&self) -> object_store::Result<Arc<dyn ObjectStore>> {
        // With its mount gone, objects would seem deleted, and new ones would fill the disk beneath.
        if let Location::Folder(folder) = &self.0.location
            && !folder.is_dir()
        {
            return Err(trouble(format!("the folder {} is missing", folder.display())));
        }
        let mut client = locked(&self.0.client);
        match &*client {
            Some(client) => Ok(client.clone()),
            None => Ok(client.insert(self.0.location.connect()?).clone()),
        }
    }

    fn patience(&self, bytes: u64) -> Duration {
        self.0.location.patience() + Duration::from_secs(bytes / SLOWEST)
    }

    async fn within<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> object_store::Result<T> {
        tokio::time::timeout(limit, request).await.unwrap_or_else(|_| {
            // HDFS's client would go on using a connection whose other end has vanished.
            *locked(&self.0.client) = None;
            Err(trouble(format!("no answer within {} s", limit.as_secs())))
        })
    }

    /// For a request that moves, or has the store work on, so many `bytes`.
    async fn call<T>(
        &self,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.within(self.patience(bytes), request).await.map_err(|error| self.failed(&error))
    }

    /// As [`Storage::call`], with `None` if there is no such object.
    async fn find<T>(
        &self,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        let found = async {
            match request.await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found.map(Some),
            }
        };
        self.call(bytes, found).await
    }

    pub async fn has(&self, path: &Path) -> Result<bool> {
        Ok(self.length(path).await?.is_some())
    }

    /// `None` if there is no such object.
    pub async fn length(&self, path: &Path) -> Result<Option<u64>> {
        Ok(self.find(0, async { self.store()?.head(path).await }).await?.map(|it| it.size))
    }

    pub async fn put(&self, path: &Path, content: PutPayload) -> Result<()> {
        let bytes = content.content_length() as u64;
        self.call(bytes, async { self.store()?.put(path, content).await }).await.map(drop)
    }

    /// For content that is named by its digest, so that what is there already is the same.
    pub async fn put_once(&self, path: &Path, content: Bytes) -> Result<()> {
        if self.has(path).await? { Ok(()) } else { self.put(path, content.into()).await }
    }

    /// As [`Storage::put_once`], streamed.
    pub async fn put_file_once(&self, path: &Path, file: &LocalPath) -> Result<()> {
        if self.has(path).await? {
            return Ok(());
        }
        let mut file = tokio::fs::File::open(file).await?;
        let length = file.metadata().await?.len();
        if length <= PART {
            return self.put(path, read_part(&mut file, length).await?).await;
        }
        let mut upload = self.call(0, async { self.store()?.put_multipart(path).await }).await?;
        let sent = self.send_parts(&mut *upload, file, length).await;
        if sent.is_err() {
            _ = self.within(self.patience(0), upload.abort()).await;
        }
        sent
    }

    async fn send_parts(
        &self,
        upload: &mut dyn MultipartUpload,
        mut file: tokio::fs::File,
        length: u64,
    ) -> Result<()> {
        let mut sending = FuturesUnordered::new();
        for start in (0..length).step_by(PART as usize) {
            let part = read_part(&mut file, PART.min(length - start)).await?;
            sending.push(self.call(PART * PARTS_AT_ONCE as u64, upload.put_part(part)));
            if sending.len() == PARTS_AT_ONCE {
                sending.try_next().await?;
            }
        }
        sending.try_collect::<()>().await?;
        // The store only joins or syncs what it has, which is far quicker than sending it.
        self.call(length / 64, upload.complete()).await.map(drop)
    }

    /// Content of the binary's own. It is served from memory, and stored as soon as that works.
    pub async fn provide(&self, path: Path, content: &'static [u8]) {
        locked(&self.0.provided).insert(path.clone(), content);
        locked(&self.0.unstored).push(path);
        self.store_provided().await;
    }

    async fn store_provided(&self) {
        let unstored = std::mem::take(&mut *locked(&self.0.unstored));
        for path in unstored {
            let content = locked(&self.0.provided)[&path];
            if self.check().is_err() || self.put_once(&path, content.into()).await.is_err() {
                locked(&self.0.unstored).push(path);
            }
        }
    }

    /// `None` if there is no such object.
    pub async fn stream(&self, path: &Path) -> Result<Option<Body>> {
        let provided = locked(&self.0.provided).get(path).copied();
        match provided {
            Some(content) => Ok(Some(content.into())),
            None => self.stream_range(path, None).await,
        }
    }

    pub async fn stream_range(
        &self,
        path: &Path,
        range: Option<Range<u64>>,
    ) -> Result<Option<Body>> {
        let options = GetOptions::new().with_range(range);
        let object = self.find(0, async { self.store()?.get_opts(path, options).await }).await?;
        let Some(object) = object else { return Ok(None) };
        let chunks = match object.payload {
            // The library reads a file 8 KiB at a time, each with a hop to another thread.
            GetResultPayload::File(mut file, _) => {
                file.seek(SeekFrom::Start(object.range.start))?;
                let part =
                    tokio::fs::File::from_std(file).take(object.range.end - object.range.start);
                let failed = |error: std::io::Error| trouble(error.to_string());
                ReaderStream::with_capacity(part, FILE_PIECE).map_err(failed).boxed()
            }
            GetResultPayload::Stream(chunks) => chunks,
        };
        let start = (self.clone(), chunks);
        Ok(Some(Body::from_stream(stream::try_unfold(start, |(storage, mut chunks)| async move {
            let chunk = storage.call(PART, chunks.try_next()).await?;
            Ok::<_, Error>(chunk.map(|chunk| (chunk, (storage, chunks))))
        }))))
    }

    /// `None` if there is no such object.
    pub async fn read(&self, path: &Path, range: Range<u64>) -> Result<Option<Bytes>> {
        self.find(range.end - range.start, async { self.store()?.get_range(path, range).await })
            .await
    }

    /// The last names of the objects under `folder`.
    pub async fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let objects = async { self.store()?.list(Some(folder)).try_collect::<Vec<_>>().await };
        let objects = self.call(0, objects).await?;
        Ok(objects.iter().filter_map(|it| it.location.filename()).map(Into::into).collect())
    }

    /// The bytes of all the objects under `folder`, which may be very many.
    pub async fn size(&self, folder: &Path) -> Result<u64> {
        let store = self.store().map_err(|error| self.failed(&error))?;
        let (mut objects, mut total) = (store.list(Some(folder)), 0);
        while let Some(object) = self.call(0, objects.try_next()).await? {
            total += object.size;
        }
        Ok(total)
    }

    pub async fn delete(&self, path: &Path) -> Result<()> {
        self.find(0, async { self.store()?.delete(path).await }).await.map(drop)
    }
}

async fn read_part(file: &mut tokio::fs::File, length: u64) -> Result<PutPayload> {
    let mut part = vec![0; length as usize];
    file.read_exact(&mut part).await?;
    Ok(part.into())
}
