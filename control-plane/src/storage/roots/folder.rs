//! Reading a folder of this host. A team may be able to write there, so no link is ever followed.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fstat, openat, statat};

use super::{Found, MOST_FILES};

const DEEPEST: usize = 64;
/// Opening a pipe must not wait for its writer.
const TO_READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

fn not_plain(name: &str) -> io::Error {
    io::Error::other(format!("`{name}` is a link or a special file, and only plain ones are read"))
}

fn step(folder: impl AsFd, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
    let kind = FileType::from_raw_mode(statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
    if !matches!(kind, FileType::RegularFile | FileType::Directory) {
        return Err(not_plain(name));
    }
    // It may have become a link since.
    Ok(openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

/// `None` if there is nothing at this path.
fn open(names: &[String]) -> io::Result<Option<OwnedFd>> {
    let mut steps = ["/"].into_iter().chain(names.iter().map(String::as_str)).enumerate();
    let found = steps.try_fold(None::<OwnedFd>, |folder, (at, name)| {
        let flags = if at == names.len() { TO_READ } else { OFlags::PATH | OFlags::DIRECTORY };
        step(folder.as_ref().map_or(rustix::fs::CWD, AsFd::as_fd), name, flags).map(Some)
    });
    match found.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        _ => found,
    }
}

/// Fails if the path leads through a link. It need not exist.
pub fn check(names: &[String]) -> io::Result<()> {
    open(names).map(drop)
}

pub fn read(names: &[String]) -> io::Result<Option<File>> {
    let file = open(names)?.map(File::from);
    Ok(file.filter(|file| file.metadata().is_ok_and(|it| it.is_file())))
}

/// Stops soon after [`MOST_FILES`].
pub fn list(names: &[String]) -> io::Result<Found> {
    let mut found = Found::new();
    open(names)?.map(|start| walk(start, &mut Vec::new(), &mut found)).transpose()?;
    Ok(found)
}

fn walk(place: OwnedFd, path: &mut Vec<String>, found: &mut Found) -> io::Result<()> {
    let about = fstat(&place)?;
    if FileType::from_raw_mode(about.st_mode) != FileType::Directory {
        found.push((path.clone(), about.st_size as u64));
        return Ok(());
    } else if path.len() > DEEPEST {
        return Err(io::Error::other(format!("its folders are more than {DEEPEST} deep")));
    }
    for entry in Dir::read_from(&place)? {
        let entry = entry?;
        let name = entry.file_name().to_str().map_err(|_| {
            io::Error::other(format!("the name {:?} is not UTF-8", entry.file_name()))
        })?;
        if found.len() > MOST_FILES {
            break;
        } else if !matches!(name, "." | "..") {
            path.push(name.to_owned());
            walk(step(&place, name, TO_READ)?, path, found)?;
            path.pop();
        }
    }
    Ok(())
}
