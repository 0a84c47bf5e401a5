//! A server that is pointed at the wrong database sets nothing up, and says why once.

use rustix::process::Signal;

use super::files_in;
use crate::harness::{Database, Server};

on_each_database!(an_empty_database_is_refused_beside_the_files_of_an_installation);

fn an_empty_database_is_refused_beside_the_files_of_an_installation(mut server: Server) {
    let team = server.team("sales");
    server.stop(Signal::TERM);
    let other = server.database.url().map(|_| Database::postgres());
    let empty = other.as_ref().and_then(Database::url).unwrap_or("sqlite://other.db".into());
    let refusal = |options: &[&str]| {
        let start = ["server", "--listen", "127.0.0.1:0"];
        server.site.millrace(&[&start[..], options].concat()).exits(1).stderr
    };
    let before = files_in(&server.site.path("server"));
    assert_has!(refusal(&["--data", "server", "--database", &empty]), "the data folder belongs");
    if other.is_some() {
        assert_has!(refusal(&["--data", "server"]), "the database is empty");
        let missing = refusal(&["--data", "server", "--database", &format!("{empty}_not")]);
        assert_eq!(missing.matches("does not exist").count(), 1, "{missing}");
    }
    assert!(files_in(&server.site.path("server")) == before);
    assert_has!(refusal(&["--data", "new", "--storage", "server/objects"]), "the storage belongs");

    server.start_again(&[]);
    team.get("/runs").ok();
    server.operator().get("/api/v1/teams").ok();
}
