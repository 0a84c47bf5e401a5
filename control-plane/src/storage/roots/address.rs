//! A place on HDFS, S3 or this host, in one spelling, so that places can be compared.

use std::fmt;

use millrace_flow::names::excerpt;

const LONGEST: usize = 2048;
const HDFS_PORT: &str = ":8020";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    File,
    Hdfs,
    S3,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// A bare path has none.
    pub scheme: Option<Scheme>,
    /// Empty if it was left to a default.
    pub host: String,
    /// None is empty, `.` or `..`. As in Hadoop, nothing in them is percent-encoded.
    pub names: Vec<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| Err(format!("`{}` {why}", excerpt(text)));
        let (scheme, rest) = match text.trim().split_once(':') {
            Some((scheme, rest)) if !scheme.contains('/') => (Some(scheme), rest),
            _ => (None, text.trim()),
        };
        let (host, path) = match rest.strip_prefix("//").filter(|_| scheme.is_some()) {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None => {
                return refuse("is not a whole path; start it with `/`, hdfs://, s3:// or file://");
            }
        };
        if host.contains('@') {
            return Err("a URL may hold no user or password".into());
        } else if text.len() > LONGEST || text.contains(char::is_control) {
            return refuse(&format!("has a control character, or more than {LONGEST} bytes"));
        }
        let scheme = match scheme.map(str::to_ascii_lowercase).as_deref() {
            None => None,
            Some("file") if host.is_empty() => Some(Scheme::File),
            Some("hdfs") => Some(Scheme::Hdfs),
            Some("s3" | "s3a" | "s3n") if !host.is_empty() => Some(Scheme::S3),
            Some(_) => return refuse("is none of hdfs://NAMENODE/, s3://BUCKET/ and file:///"),
        };
        let mut names = Vec::new();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                _ => names.push(name.to_owned()),
            }
        }
        Ok(Self { scheme, host: host.to_owned(), names })
    }

    /// The rest of `other`, if that is this place or may be one below it.
    pub fn inside<'a>(&self, other: &'a Self) -> Option<&'a [String]> {
        let host = |it: &Self| it.host.trim_end_matches(HDFS_PORT).to_ascii_lowercase();
        let is_same_store = other.scheme.is_none_or(|it| Some(it) == self.scheme)
            && (other.host.is_empty() || host(other) == host(self));
        other.names.strip_prefix(&self.names[..]).filter(|_| is_same_store)
    }

    /// One NameNode has many names, so on HDFS only paths are compared.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.scheme == other.scheme
            && (self.scheme == Some(Scheme::Hdfs) || self.host == other.host)
            && self.names.iter().zip(&other.names).all(|(own, other)| own == other)
    }

    pub fn with(&self, names: &[String]) -> Self {
        Self { names: [&self.names[..], names].concat(), ..self.clone() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.scheme.map_or("", |it| ["file://", "hdfs://", "s3://"][it as usize]);
        write!(f, "{scheme}{}/{}", self.host, self.names.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_holds_only_what_is_below_it_in_its_own_store() {
        let root = Address::parse("hdfs://NN:8020/user/ann/").unwrap();
        let rest = |url| root.inside(&Address::parse(url).unwrap()).map(|it| it.join("/"));
        for url in ["hdfs://nn/user/ann/a", "hdfs:///user//ann/./a", "/user/bob/../ann/a/"] {
            assert_eq!(rest(url).as_deref(), Some("a"), "{url}");
        }
        let others = "/user/anna /user/ann/../bob /user hdfs://nn:9000/user/ann s3://nn/user/ann \
                      file:///user/ann hdfs://nn2/user/ann";
        others.split(' ').for_each(|url| assert_eq!(rest(url), None, "{url}"));
    }
}
