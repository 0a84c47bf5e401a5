use std::sync::atomic::{AtomicUsize, Ordering};

use millrace_formats::Bundle;
use tempfile::TempDir;

use super::*;

struct Fixture {
    folder: TempDir,
    config: Config,
    downloads: AtomicUsize,
}

fn id(run: i64) -> WorkspaceId {
    WorkspaceId { run, salt: 7, generation: 0, only_for: None }
}

impl Fixture {
    fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    fn within(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        fs::create_dir(folder.path().join("workspaces")).unwrap();
        let config = Config::new("http://server", folder.path());
        Self { folder, config, downloads: AtomicUsize::new(0) }
    }

    fn open(&self) -> Arc<Workspaces> {
        Workspaces::open(self.folder.path().join("workspaces"), &self.config).unwrap().0
    }

    /// A workspace of a project whose one file holds `text`.
    fn project(&self, run: i64, text: &str) -> Workspace {
        self.project_of(run, &[("file", text)])
    }

    fn project_of(&self, run: i64, files: &[(&str, &str)]) -> Workspace {
        let source = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(source.path().join(name).parent().unwrap()).unwrap();
            fs::write(source.path().join(name), text).unwrap();
        }
        let mut bundle = Bundle::from_dir(source.path()).unwrap();
        let digest = bundle.digest().unwrap();
        bundle.write_zip(&self.folder.path().join(&digest)).unwrap();
        Workspace { id: id(run), bundle: digest, must_exist: false }
    }

    async fn prepare(&self, all: &Workspaces, workspace: &Workspace) -> Result<(), Unprepared> {
        let download = |zip: PathBuf| async {
            self.downloads.fetch_add(1, Ordering::Relaxed);
            tokio::fs::copy(self.folder.path().join(&workspace.bundle), zip).await?;
            Ok(())
        };
        all.prepare(workspace, None, download).await
    }
}

#[tokio::test]
async fn runs_that_start_together_share_a_download_but_not_their_files() {
    let fixture = Fixture::new();
    let all = fixture.open();
    let first = fixture.project(1, "original");
    let second = Workspace { id: id(2), ..first.clone() };
    let prepare = |workspace| fixture.prepare(&all, workspace);
    tokio::try_join!(prepare(&first), prepare(&first), prepare(&second)).unwrap();
    assert_eq!(fixture.downloads.load(Ordering::Relaxed), 1);

    fs::write(all.path(id(1)).join("file"), "changed").unwrap();
    let third = Workspace { id: id(3), ..first.clone() };
    tokio::try_join!(prepare(&first), prepare(&third)).unwrap();
    let read = |run| fs::read_to_string(all.path(id(run)).join("file")).unwrap();
    assert_eq!([read(1), read(2), read(3)], ["changed", "original", "original"]);
}

#[tokio::test]
async fn a_later_run_takes_over_a_workspace_only_if_nothing_in_it_was_touched() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let fixture = Fixture::new();
    let all = fixture.open();
    let project = fixture.project_of(0, &[("bin/file", "original")]);
    let closed = || fs::Permissions::from_mode(0o500);
    type Deed<'a> = &'a dyn Fn(&Path) -> io::Result<()>;
    let deeds: [Deed; 8] = [
        &|root| fs::read(root.join("bin/file")).map(drop),
        &|root| fs::write(root.join("bin/file"), "lanigiro"),
        &|root| fs::write(root.join("bin/other"), ""),
        &|root| fs::remove_file(root.join("bin/file")),
        &|root| fs::rename(root.join("bin"), root.join("lib")),
        &|root| fs::set_permissions(root.join("bin/file"), closed()),
        &|root| fs::set_permissions(root, fs::Permissions::from_mode(0o711)),
        &|root| fs::hard_link(root.join("bin/file"), fixture.folder.path().join("link")),
    ];
    let inode_for = async |run| {
        fixture.prepare(&all, &Workspace { id: id(run), ..project.clone() }).await.unwrap();
        assert_eq!(fs::read_to_string(all.path(id(run)).join("bin/file")).unwrap(), "original");
        all.path(id(run)).metadata().unwrap().ino()
    };
    for (run, deed) in (0..).zip(deeds) {
        let before = inode_for(run).await;
        deed(&all.path(id(run))).unwrap();
        all.release(Release { workspace: id(run), keep: false });
        assert!(!all.path(id(run)).exists());
        // Nothing empties the bin here, so no inode is given out twice.
        assert_eq!(inode_for(run + 1).await == before, run == 0 && all.has_spares, "deed {run}");
    }
}

#[tokio::test]
async fn no_later_run_sees_what_was_written_through_a_memory_map() {
    use std::os::fd::AsRawFd;

    for fixture in [Fixture::new(), Fixture::within(Path::new("/dev/shm"))] {
        let (all, project) = (fixture.open(), fixture.project(1, "0"));
        fixture.prepare(&all, &project).await.unwrap();
        let file = fs::File::options().read(true).write(true).open(all.path(id(1)).join("file"));
        let (file, rights) = (file.unwrap(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: it touches the one byte that the file has, while that is mapped.
        unsafe {
            let nowhere = std::ptr::null_mut();
            let map = libc::mmap(nowhere, 1, rights, libc::MAP_SHARED, file.as_raw_fd(), 0);
            assert_ne!(map, libc::MAP_FAILED);
            map.cast::<u8>().write_volatile(map.cast::<u8>().read_volatile() + 1);
            libc::munmap(map, 1);
        }
        all.release(Release { workspace: id(1), keep: false });
        fixture.prepare(&all, &Workspace { id: id(2), ..project }).await.unwrap();
        assert_eq!(fs::read_to_string(all.path(id(2)).join("file")).unwrap(), "0");
    }
}

#[tokio::test]
async fn a_wrong_bundle_or_a_lost_workspace_fails_for_good() {
    let fixture = Fixture::new();
    let all = fixture.open();
    let (wanted, other) = (fixture.project(1, "wanted"), fixture.project(1, "other"));
    let stored = |workspace: &Workspace| fixture.folder.path().join(&workspace.bundle);
    fs::rename(stored(&other), stored(&wanted)).unwrap();
    let corrupt = fixture.prepare(&all, &wanted).await.unwrap_err();
    assert!(corrupt.reason.contains("does not match its digest") && !corrupt.retryable);
    let lost = fixture.prepare(&all, &Workspace { must_exist: true, ..wanted }).await.unwrap_err();
    assert!(lost.reason.contains("--from-start or --fresh-workspace") && !lost.retryable);
    assert!(!all.path(id(1)).exists());
}

#[tokio::test]
async fn the_bundle_cache_forgets_the_least_recently_used() {
    let mut fixture = Fixture::new();
    fixture.config.bundle_cache_cap = 2;
    let all = fixture.open();
    let mut downloads = Vec::new();
    for (run, text) in (1..).zip(["a", "b", "a", "c", "a", "b"]) {
        fixture.prepare(&all, &fixture.project(run, text)).await.unwrap();
        downloads.push(fixture.downloads.load(Ordering::Relaxed));
    }
    assert_eq!(downloads, [1, 2, 2, 3, 3, 4]);
}

#[tokio::test]
async fn released_workspaces_are_deleted_or_kept_within_the_limits() {
    let mut fixture = Fixture::new();
    fixture.config.workspace_cap = 10;
    let all = fixture.open();
    let in_use = all.lease(AssignmentId { run: 1, salt: 7, job: 0, attempt: 1, leg: 0 });
    for (run, keep) in [(1, false), (2, false), (3, true), (4, true), (5, true), (6, true)] {
        fixture.prepare(&all, &fixture.project(run, "12345")).await.unwrap();
        all.release(Release { workspace: id(run), keep });
    }
    drop(in_use);
    let rerun = Workspace { must_exist: true, ..fixture.project(6, "12345") };
    fixture.prepare(&all, &rerun).await.unwrap();
    let present = || (1..=6).filter(|run| all.path(id(*run)).exists()).collect::<Vec<_>>();
    assert_eq!(present(), [1, 3, 4, 5, 6]);
    all.expire().await;
    assert_eq!(present(), [1, 4, 5, 6]);

    fixture.config.workspace_retention = Duration::ZERO;
    let restarted = fixture.open();
    assert_eq!(restarted.unreleased(), [id(1), id(6)]);
    restarted.expire().await;
    assert_eq!(present(), [1, 6]);
}

#[tokio::test]
async fn a_newer_version_is_laid_over_once_and_never_through_a_link() {
    let fixture = Fixture::new();
    let old =
        fixture.project_of(1, &[("file", "old"), ("gone/a", ""), ("out/b", ""), ("link/c", "")]);
    let new = fixture.project_of(1, &[("file", "new"), ("link/d", "")]);
    fixture.prepare(&fixture.open(), &old).await.unwrap();
    let (path, outside) = (fixture.open().path(id(1)), fixture.folder.path().join("outside"));
    fs::write(path.join("out/made"), "").unwrap();
    fs::rename(path.join("link"), &outside).unwrap();
    std::os::unix::fs::symlink(&outside, path.join("link")).unwrap();

    fixture.prepare(&fixture.open(), &new).await.unwrap();
    assert_eq!(fs::read_to_string(path.join("file")).unwrap(), "new");
    let exist = ["gone", "out/b", "out/made", "link/d"].map(|name| path.join(name).exists());
    assert_eq!(exist, [false, false, true, true]);
    assert!(outside.join("c").exists() && !outside.join("d").exists());

    fs::write(path.join("file"), "changed").unwrap();
    fixture.prepare(&fixture.open(), &new).await.unwrap();
    assert_eq!(fs::read_to_string(path.join("file")).unwrap(), "changed");
}
