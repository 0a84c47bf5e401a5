//! What every reader needs of a project's paths and of a text file's bytes.

/// The folder, which is empty at the root, and the file's name.
pub(crate) fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn folder_of(path: &str) -> &str {
    split_path(path).0
}

/// A folder and then those around it, up to the root.
pub(crate) fn folders_from(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| folder_of(folder)))
}

pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff")
}

/// Each line with its number, without a BOM and without its LF, CR or CRLF. They are bytes, so
/// that a comment may be in any encoding that extends ASCII.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = (&[u8], u32)> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    (bytes.split(|&byte| byte == b'\n'))
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
        .zip(1..)
}
