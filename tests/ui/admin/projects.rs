//! Projects, artifacts and plugins.

use super::{ECHO, GREETER, Visitor, at, publish};
use crate::harness::{Server, zip};

#[test]
fn a_zip_is_refused_with_its_mistakes_then_deployed_downloaded_and_deleted() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let mut dana = Visitor::member(&server, &team, "developer");
    assert_has!(dana.get(&at("projects")).ok(), "millrace deploy");
    let named = |flow: &str| ("销售.zip", zip(&[("nightly.flow.yaml", flow)]));

    let refused = dana.upload("projects", "", named("jobs:\n  a: { run: x, needs: [nobody] }"));
    assert_eq!(refused.status, 422);
    assert_has!(refused.html, "nightly.flow.yaml:2");
    assert_has!(refused.html, "<code>nobody</code>");
    assert_eq!(dana.upload("projects", "shop", ("shop.zip", b"no zip".into())).status, 422);
    assert_has!(dana.upload("projects", "shop", ("", Vec::new())).html, "Choose a file");
    assert!(team.get("/projects").items().is_empty());

    let page = dana.upload("projects", "", named(ECHO)).leads_to();
    assert_has!(dana.get(&page).ok(), "Deployed <code>销售</code> as version 1.");
    dana.upload("projects", "shop", named(ECHO)).leads_to();
    let warned =
        dana.upload("projects/shop", "", named(&format!("start_on: [{{ flow: a/b }}]\n{ECHO}")));
    let warned = warned.ok();
    assert_has!(warned, "as version 2. It has 1 warning.");
    assert_has!(warned, "nightly.flow.yaml:1");

    let first = dana.get(&at("projects/shop/versions/1"));
    assert_has!(first.header("content-disposition"), "shop-1.zip");
    assert_eq!(first.ok(), team.get("/projects/shop/versions/1/content").text());
    assert_has!(dana.does("projects/shop", "describe", &[("description", "Sells.")]), "Sells.");
    assert_has!(dana.get(&at("projects/shop")).ok(), "data-confirm=\"Delete the project shop");
    dana.does("projects/shop", "delete", &[]);
    team.get("/projects/shop").refused(404);
}

#[test]
fn an_artifact_larger_than_a_form_is_uploaded_downloaded_and_deleted() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut dana = Visitor::member(&server, &team, "developer");
    let large = "0123456789".repeat(2 << 20);
    dana.upload("artifacts", "", ("etl.jar", large.clone().into())).leads_to();
    dana.upload("artifacts", "etl.jar", ("other", b"<b>second".into())).leads_to();
    assert!(dana.get(&at("artifacts/etl.jar/1")).ok() == large);
    assert_has!(dana.get(&at("artifacts/etl.jar/2")).header("content-disposition"), "attachment");

    let left = dana.does("artifacts/etl.jar", "delete-version", &[("name", "1")]);
    assert!(left.contains("Version 2") && !left.contains("Version 1"), "{left}");
    assert_has!(dana.does("artifacts/etl.jar", "delete", &[]), "No artifacts yet");
}

#[test]
fn a_plugin_shows_its_parameters_and_capabilities_and_is_shared_and_withdrawn() {
    let server = Server::on_sqlite();
    let (team, finance) = (server.team("sales"), server.team("finance"));
    publish(&team, "greet", GREETER);
    let mut admin = Visitor::member(&server, &team, "admin");
    let list = admin.get(&at("plugins")).ok();
    for (name, shown) in [("greet", ">echo<"), ("spark", "deploy_mode"), ("wait_flow", "schedule")]
    {
        assert_has!(list, at(&format!("plugins/{name}")));
        assert_has!(admin.get(&at(&format!("plugins/{name}"))).ok(), shown);
    }

    admin.does("plugins/greet", "share", &[("name", "finance")]);
    let mut guest = Visitor::with_token(&server, &finance.token);
    let shared = "/ui/teams/finance/plugins/sales%2Fgreet";
    assert!(!guest.get(shared).ok().contains("Withdraw"));
    admin.does("plugins/greet", "unshare", &[("name", "finance")]);
    assert_eq!(guest.get(shared).status, 404);
    admin.does("plugins/greet", "withdraw", &[("name", "1.0.0")]);
    assert_eq!(team.get("/plugins/greet").ok()["versions"][0]["withdrawn"], true);
}
