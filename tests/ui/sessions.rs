//! Signing in and out, cookies, forged requests and headers.

use reqwest::Method;

use super::{PASSWORD, Visitor, add_member, between};
use crate::harness::Server;
use crate::identity::oidc;

#[test]
fn signing_in_leads_back_to_the_page_that_was_asked_for_and_never_elsewhere() {
    let server = Server::on_sqlite();
    add_member(&server.team("sales"), "ann", "viewer");
    let mut ann = Visitor::new(&server);
    let form = ann.get("/ui/teams/sales/runs?state=failed").leads_to();
    let form = ann.get(&form).ok();
    let next = between(&form, r#"name="next" value=""#, "\"");
    assert_eq!(next, "/ui/teams/sales/runs?state=failed");

    let refused = ann.post("/ui/login", &[("name", "ann"), ("password", "wrong")]);
    assert_eq!((refused.status, ann.cookies.len()), (401, 0));
    assert_has!(refused.html, r#"role="alert""#);

    let mut sign_in =
        |next| ann.post("/ui/login", &[("name", "ann"), ("password", PASSWORD), ("next", next)]);
    let signed_in = sign_in(next);
    assert_eq!(signed_in.leads_to(), next);
    for attribute in ["HttpOnly", "SameSite=Lax", "Path=/ui"] {
        assert_has!(signed_in.header("set-cookie"), attribute);
    }
    for elsewhere in ["//example.com", "https://example.com/ui/teams/sales/", "/ui/teams/other"] {
        assert_eq!(sign_in(elsewhere).leads_to(), "/ui/teams/sales");
    }
}

#[test]
fn signing_out_ends_a_login_but_spares_a_pasted_token() {
    let server = Server::on_sqlite();
    let mut visitor = Visitor::member(&server, &server.team("sales"), "viewer");
    let copied = visitor.cookies.clone();
    let token = format!(" {}\n", server.operator().token);
    assert_eq!(visitor.post("/ui/login", &[("token", &token)]).leads_to(), "/ui/teams");

    assert_eq!(visitor.submit("/ui/logout", &[]).leads_to(), "/ui/login");
    assert!(visitor.cookies.is_empty());
    visitor.cookies = copied;
    assert_has!(visitor.get("/ui").leads_to(), "/ui/login");
    server.operator().get("/api/v1/teams").ok();
}

#[test]
fn a_write_needs_its_sessions_proof_and_must_come_from_our_own_page() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut visitor = Visitor::member(&server, &team, "admin");
    let (own, anothers) = (visitor.csrf(), Visitor::member(&server, &team, "viewer").csrf());

    assert_eq!(visitor.post("/ui/logout", &[]).status, 403);
    assert_eq!(visitor.post("/ui/logout", &[("csrf", &anothers)]).status, 403);
    for (name, value) in [("origin", "http://example.com"), ("sec-fetch-site", "same-site")] {
        for path in ["/ui/logout", "/ui/login"] {
            let fields = [("csrf", own.as_str()), ("name", "admin"), ("password", PASSWORD)];
            let request = visitor.request(Method::POST, path).header(name, value).form(&fields);
            assert_eq!(visitor.send(request).status, 403);
        }
    }
    assert_eq!(visitor.get("/ui").leads_to(), "/ui/teams/sales");
    // The API takes no cookie, so nothing there can be forged with one.
    assert_eq!(visitor.get("/api/v1/teams/sales/runs").status, 401);
}

#[test]
fn pages_carry_a_strict_policy_and_only_assets_are_cached() {
    let server = Server::on_sqlite();
    let mut visitor = Visitor::new(&server);
    for page in [visitor.get("/ui/login"), visitor.get("/ui/nothing")] {
        let policy = page.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(page.header("cache-control"), "no-store");
        let sheet = visitor.get(between(&page.html, r#"rel="stylesheet" href=""#, "\""));
        assert_has!(sheet.header("cache-control"), "immutable");
        assert_has!(sheet.ok(), "--accent");
    }
}

#[test]
fn over_https_the_cookie_is_secure_and_bound_to_the_host() {
    let mut server = Server::on_sqlite();
    server.stop(rustix::process::Signal::TERM);
    server.start_again(&["--trusted-proxy", "127.0.0.1"]);
    let (mut visitor, token) = (Visitor::new(&server), server.operator().token);
    let proxied = |request: reqwest::RequestBuilder| {
        request.header("x-forwarded-proto", "https").header("x-forwarded-for", "192.0.2.7")
    };
    let request = proxied(visitor.request(Method::POST, "/ui/login")).form(&[("token", token)]);
    let signed_in = visitor.send(request);
    let cookie = signed_in.header("set-cookie");
    assert!(cookie.starts_with("__Host-") && cookie.contains("; Secure"), "{cookie}");
    visitor.send(proxied(visitor.request(Method::GET, "/ui/teams"))).ok();
}

#[test]
#[ignore = "needs $MILLRACE_TEST_OIDC"]
fn a_real_provider_signs_in_only_the_browser_that_began() {
    let server = oidc::with_provider();
    server.team("sales").millrace(&["group", "set", "etl", "--role", "operator"]).exits(0);
    let mut ann = Visitor::new(&server);
    assert_has!(ann.get("/ui/login").ok(), "Use single sign-on");
    let leaving = ann.post("/ui/login/oidc", &[("next", "/ui/teams/sales/runs")]).ok();
    let provider = between(&leaving, "0; url=", "\"").replace("&#38;", "&");
    let back = oidc::browse(&provider, "ann+etl");
    let back = &back[url::Position::BeforePath..];

    assert_eq!(Visitor::new(&server).get(back).status, 422);
    let next = ann.get(back).leads_to();
    assert_eq!(next, "/ui/teams/sales/runs");
    assert_has!(between(&ann.get(&next).ok(), "class=\"account\"", "</form>"), "operator");
}
