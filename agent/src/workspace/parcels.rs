//! Packs the files that a job's `artifacts` name, and unpacks those of its ancestors.
//!
//! No link in a workspace is followed, so nothing outside it is read or written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use cap_std::fs::Dir;
use millrace_flow::handover::{Part, parse_pattern};
use millrace_protocol::api::JobArtifact;
use millrace_protocol::parcel::{self, Input, MAX_BYTES, MAX_FILES, MAX_PATH, Parcel};
use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};

/// Opens one name in `folder`. A pipe does not make it wait.
fn open(folder: &Dir, name: &str, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(0o600))?.into())
}

fn open_folder(folder: &Dir, name: &str) -> io::Result<Dir> {
    open(folder, name, OFlags::DIRECTORY).map(Dir::from_std_file)
}

/// The folder that holds `path`, reached by `enter`ing one name at a time, and the last name.
fn parent_of<'a>(
    root: &Dir,
    path: &'a str,
    enter: impl Fn(&Dir, &str) -> io::Result<Dir>,
) -> io::Result<(Dir, &'a str)> {
    let mut names = path.split('/');
    let last = names.next_back().unwrap_or_default();
    Ok((names.try_fold(root.try_clone()?, |folder, name| enter(&folder, name))?, last))
}

fn open_workspace(path: &Path) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(rustix::fs::open(path, flags, Mode::empty())?.into()))
}

/// Adds the files under `folder` that `parts` match. A folder that matches is taken whole.
fn find(
    folder: &Dir,
    at: &str,
    parts: &[Part],
    found: &mut BTreeSet<String>,
) -> Result<(), String> {
    let unreadable = |error: io::Error| format!("`./{at}` cannot be listed: {error}");
    let (wanted, rest) = (parts.first(), parts.get(1..).unwrap_or_default());
    let is_deep = matches!(wanted, Some(Part::AnyFolders));
    if is_deep {
        find(folder, at, rest, found)?;
        if rest.is_empty() {
            return Ok(());
        }
    }
    for entry in folder.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (raw_name, kind) = (entry.file_name(), entry.file_type().map_err(unreadable)?);
        let name = raw_name.to_string_lossy();
        let leads_on = kind.is_dir() || (!is_deep && (rest.is_empty() || kind.is_symlink()));
        if !leads_on || wanted.is_some_and(|part| !part.matches(&name)) {
            continue;
        }
        let path = format!("{at}{name}");
        if raw_name.to_str().is_none() || path.len() > MAX_PATH {
            return Err(format!("`{path}` must have a UTF-8 path of at most {MAX_PATH} bytes"));
        } else if kind.is_dir() {
            let inner = open_folder(folder, &name).map_err(unreadable)?;
            find(&inner, &format!("{path}/"), if is_deep { parts } else { rest }, found)?;
        } else if kind.is_symlink() {
            return Err(format!("`{path}` is a link; put a copy in its place"));
        } else if !kind.is_file() {
            return Err(format!("`{path}` is not a regular file"));
        } else if found.insert(path) && found.len() > MAX_FILES {
            return Err(format!("they are more than {MAX_FILES} files; put them in an archive"));
        }
    }
    Ok(())
}

/// Hashes what is written through it.
struct Hashing<W>(W, Sha256);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn pack(workspace: &Path, patterns: &[String], to: File) -> Result<Parcel, String> {
    let root = open_workspace(workspace).map_err(|error| format!("the workspace: {error}"))?;
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        let mut found = BTreeSet::new();
        find(&root, "", &parse_pattern(pattern)?, &mut found)?;
        if found.is_empty() {
            return Err(format!("`{pattern}` matches no file in the workspace"));
        }
        paths.append(&mut found);
    }
    if paths.len() > MAX_FILES {
        return Err(format!("they are more than {MAX_FILES} files; put them in an archive"));
    }
    let unwritable = |error: io::Error| format!("the agent cannot write them: {error}");
    let mut whole = Hashing(BufWriter::with_capacity(256 * 1024, to), Sha256::new());
    let (mut files, mut index_at) = (Vec::new(), 0);
    for path in paths {
        let file = append(&root, &path, MAX_BYTES - index_at, &mut whole);
        let file = file.map_err(|error| format!("`{path}`: {error}"))?;
        index_at += file.bytes;
        files.push(file);
    }
    let index = serde_json::to_vec(&files).expect("a list of files is JSON");
    whole.write_all(&index).and_then(|()| whole.flush()).map_err(unwritable)?;
    let (digest, bytes) = (hex::encode(whole.1.finalize()), index_at + index.len() as u64);
    Ok(Parcel { digest, bytes, index_at, files: files.len() as u32 })
}

fn append(root: &Dir, path: &str, room: u64, to: impl Write) -> io::Result<JobArtifact> {
    let (folder, name) = parent_of(root, path, open_folder)?;
    let file = open(&folder, name, OFlags::RDONLY)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > room {
        return Err(io::Error::other(format!("it takes them over {} GiB", MAX_BYTES >> 30)));
    }
    let mut own = Hashing(to, Sha256::new());
    let bytes = io::copy(&mut file.take(metadata.len()), &mut own)?;
    let (mode, digest) = (metadata.mode() & 0o777, hex::encode(own.1.finalize()));
    Ok(JobArtifact { path: path.into(), bytes, mode, digest })
}

/// Each file appears by a rename, as other jobs may share the workspace.
pub fn unpack(source: File, parcel: &Parcel, workspace: &Path) -> io::Result<Vec<JobArtifact>> {
    let mut index = vec![0; (parcel.bytes - parcel.index_at) as usize];
    source.read_exact_at(&mut index, parcel.index_at)?;
    let files = parcel::read_index(&index, parcel).map_err(io::Error::other)?;
    let root = open_workspace(workspace)?;
    let enter = |folder: &Dir, name: &str| match folder.create_dir(name) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => open_folder(folder, name),
    };
    for file in &files {
        let place = || {
            let (folder, name) = parent_of(&root, &file.path, enter)?;
            let draft = format!(".millrace-{}", millrace_protocol::random_hex(8));
            let mut made = open(&folder, &draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            io::copy(&mut (&source).take(file.bytes), &mut made)
                .and_then(|_| made.set_permissions(Permissions::from_mode(file.mode)))
                .and_then(|()| folder.rename(&draft, &folder, name))
                .inspect_err(|_| _ = folder.remove_file(&draft))
        };
        place()
            .map_err(|error: io::Error| io::Error::other(format!("`{}`: {error}", file.path)))?;
    }
    Ok(files)
}

/// For each path, who left what there, less those whom a descendant has overruled.
#[derive(Default)]
pub struct Claims<'a>(BTreeMap<String, Vec<(&'a Input, String)>>);

impl<'a> Claims<'a> {
    pub fn add(&mut self, input: &'a Input, files: Vec<JobArtifact>) {
        for JobArtifact { path, digest, .. } in files {
            let claims = self.0.entry(path).or_default();
            claims.retain(|(earlier, _)| !input.follows.contains(earlier.rank));
            claims.push((input, digest));
        }
    }

    /// Taking either of two such files would silently lose the other.
    pub fn conflict(&self) -> Option<String> {
        self.0.iter().find_map(|(path, claims)| {
            let (first, digest) = claims.first()?;
            let (other, _) = claims.iter().find(|(_, other)| other != digest)?;
            Some(format!(
                "`{}` and `{}` both left `{path}`, with different contents; give each its own path",
                first.from, other.from
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn patterns_match_as_in_a_shell_and_no_link_is_followed_either_way() {
        let site = tempfile::tempdir().unwrap();
        let [from, to, outside, packed] =
            ["from", "to", "outside", "packed"].map(|it| site.path().join(it));
        for folder in [&from.join("out/deep"), &to, &outside] {
            fs::create_dir_all(folder).unwrap();
        }
        for path in ["a.csv", "out/b.csv", "out/.hidden", "out/deep/c.csv", "out/deep/d.txt"] {
            fs::write(from.join(path), path).unwrap();
        }
        symlink(&outside, from.join("link")).unwrap();
        let carry = |pattern: &str| {
            let parcel = pack(&from, &[pattern.into()], File::create(&packed).unwrap())?;
            let files = unpack(File::open(&packed).unwrap(), &parcel, &to)
                .map_err(|error| error.to_string())?;
            for file in &files {
                assert_eq!(fs::read_to_string(to.join(&file.path)).unwrap(), file.path);
            }
            Ok::<_, String>(Vec::from_iter(files.into_iter().map(|file| file.path)).join(" "))
        };
        assert_eq!(carry("**/*.csv").unwrap(), "a.csv out/b.csv out/deep/c.csv");
        assert_eq!(carry("./out/*").unwrap(), "out/b.csv out/deep/c.csv out/deep/d.txt");
        assert!(carry("out/").unwrap().starts_with("out/.hidden out/b.csv"));
        for pattern in ["*", "link/*"] {
            assert!(carry(pattern).unwrap_err().contains("`link` is a link"));
        }
        assert!(carry("*.txt").unwrap_err().contains("matches no file"));
        assert!(carry("../outside").unwrap_err().contains("may not use `..`"));

        fs::remove_dir_all(to.join("out")).unwrap();
        symlink(&outside, to.join("out")).unwrap();
        assert!(carry("out/b.csv").unwrap_err().contains("`out/b.csv`"));
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
