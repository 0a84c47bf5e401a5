//! What the tests are written with: a folder to work in, the binary, and a server to call.
//!
//! Each test has its own folder, which jobs know as `$SITE`. A job that must stay running waits
//! for a file there, so no test depends on how long anything takes.

mod api;
mod process;
mod relay;
mod server;
mod site;
mod web;

use std::time::{Duration, Instant};

pub use api::{Api, Reply, Run};
pub use process::{Finished, Process, is_alive};
pub use relay::{Link, Relay};
pub use server::{Database, Server, Team};
pub use site::{Site, zip};
pub use web::Web;

/// Only a test that is failing waits this long, even for Spark on a slow and crowded machine.
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(360);

/// Shell text that waits until the test calls [`Site::open_gate`].
pub const AT_GATE: &str = r#"until [ -e "$SITE/gate" ]; do sleep 0.05; done"#;

/// Declares tests that take a [`Server`]: each once on SQLite, and once, ignored, on PostgreSQL.
macro_rules! on_each_database {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test($crate::harness::Server::start($crate::harness::Database::sqlite()));
            })+
        }
        mod postgres {
            $(#[test]
            #[ignore = "needs $MILLRACE_TEST_POSTGRES"]
            fn $test() {
                super::$test($crate::harness::Server::start($crate::harness::Database::postgres()));
            })+
        }
    };
}

/// Asserts that some text holds another, and shows both if not.
macro_rules! assert_has {
    ($text:expr, $part:expr) => {{
        let (text, part) = ($text.to_string(), $part.to_string());
        assert!(text.contains(&part), "expected {part:?} in:\n{text}");
    }};
}

/// Waits until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < GIVE_UP_AFTER, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
