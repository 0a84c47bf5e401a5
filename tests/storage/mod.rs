//! What a server keeps in storage: one suite on a folder, and ignored, on real MinIO and HDFS.

mod archives;
mod handover;
mod settings;
mod suite;
mod wait_object;

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use rustix::process::Signal;
use url::Url;

use crate::harness::{Database, Link, Relay, Server, Site};

fn service(name: &str) -> String {
    let variable = format!("MILLRACE_TEST_{name}");
    std::env::var(&variable).unwrap_or_else(|_| panic!("set ${variable}; see .ci/services"))
}

fn relay_to(url: &Url) -> Relay {
    Relay::to(Some(format!("{}:{}", url.host_str().unwrap(), url.port().unwrap())))
}

/// A server with storage of its own, which the test can take away.
struct Rig {
    server: Server,
    location: String,
    way: Way,
}

enum Way {
    Folder(PathBuf),
    Relay(Relay),
}

impl Rig {
    fn folder(database: Database) -> Self {
        let site = Site::new();
        let folder = site.path("mount/objects");
        Self::start(site, database, folder.display().to_string(), Way::Folder(folder))
    }

    fn s3(database: Database) -> Self {
        let url: Url = service("S3").parse().unwrap();
        let relay = relay_to(&url);
        let site = Site::new();
        site.server_env.replace(vec![
            ("AWS_ENDPOINT_URL", relay.url()),
            ("AWS_ACCESS_KEY_ID", url.username().into()),
            ("AWS_SECRET_ACCESS_KEY", url.password().unwrap().into()),
        ]);
        let location = format!("s3:/{}/{}", url.path(), millrace_protocol::random_hex(8));
        Self::start(site, database, location, Way::Relay(relay))
    }

    /// The relay leads to the NameNode, without which no file can be opened.
    fn hdfs(database: Database) -> Self {
        let relay = relay_to(&service("HDFS").parse().unwrap());
        let location = format!("hdfs://{}/{}", relay.address, millrace_protocol::random_hex(8));
        Self::start(Site::new(), database, location, Way::Relay(relay))
    }

    fn start(site: Site, database: Database, location: String, way: Way) -> Self {
        let server = Server::start_in(Rc::new(site), database, &["--storage", &location]);
        Self { server, location, way }
    }

    /// Returns what the last server logged.
    fn restart(&mut self) -> String {
        let log = self.server.stop(Signal::KILL).stderr;
        self.server.start_again(&["--storage", &self.location]);
        log
    }

    fn take_away(&self) {
        match &self.way {
            Way::Folder(folder) => fs::rename(folder, folder.with_extension("away")).unwrap(),
            Way::Relay(relay) => relay.set(Link::Cut),
        }
    }

    fn bring_back(&self) {
        match &self.way {
            Way::Folder(folder) => fs::rename(folder.with_extension("away"), folder).unwrap(),
            Way::Relay(relay) => relay.set(Link::Sound),
        }
    }
}
