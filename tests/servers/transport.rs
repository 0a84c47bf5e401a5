//! TLS, private authorities, proxies, and where a credential may travel unencrypted.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Replica, agent};
use crate::harness::{Database, Finished, Site, Web, until};

/// Only the tests' own proxies know this name.
const FAR_AWAY: &str = "millrace.invalid";

fn params(name: &str, is_ca: IsCa) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".into(), FAR_AWAY.into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = is_ca;
    params
}

/// Writes a new authority to `ca`, and gives the server a certificate from it.
fn issue(site: &Site, ca: &str) {
    let authority = params(ca, IsCa::Ca(BasicConstraints::Unconstrained));
    let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    site.write(ca, format!("\u{feff}{}", issuer.pem().replace('\n', " \r\n")));
    site.write("key.pem", key.serialize_pem());
    site.write("cert.pem", params("server", IsCa::NoCa).signed_by(&key, &issuer).unwrap().pem());
}

fn tls_server(site: &Site) -> Command {
    let mut command = site.command(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
    command.args(["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    command
}

/// Runs a command as the operator.
fn call(site: &Site, url: &str, args: &[&str], variables: &[(&str, &str)]) -> Finished {
    let mut command = site.command(args);
    command.env("MILLRACE_SERVER", url).env("MILLRACE_TOKEN", site.read("server/admin-token"));
    site.spawn(command.envs(variables.iter().copied()), "").finish()
}

#[test]
fn a_private_authority_serves_login_commands_and_agents_and_can_be_replaced() {
    let site = Site::new();
    issue(&site, "ca.pem");
    let server = Replica::start(&site, &mut tls_server(&site));
    let url = server.url.as_str();
    let _never_shakes_hands = TcpStream::connect(url.strip_prefix("https://").unwrap()).unwrap();
    assert_has!(call(&site, url, &["team", "create", "sales"], &[]).exits(1).stderr, "--ca-cert");

    let mut login =
        site.command(&["login", "--server", url, "--ca-cert", "ca.pem", "--team", "sales"]);
    site.spawn(&mut login, &site.read("server/admin-token")).finish().exits(0);
    site.millrace(&["team", "create", "sales"]).exits(0);
    let pool = site.millrace(&["pool", "create", "main", "--json"]).exits(0).json();
    let mut agent = agent(&site, pool["join_token"].as_str().unwrap());
    let _agent = site.spawn(agent.args(["--server", url]).env("MILLRACE_CA_CERT", "ca.pem"), "");
    site.write("shop/nightly.flow.yaml", "pool: main\njobs: { a: { run: echo hello } }");
    site.millrace(&["deploy", "shop"]).exits(0);
    assert_has!(site.millrace(&["start", "shop/nightly", "--wait"]).exits(0).stdout, "a | hello");

    site.write("key.pem", "half written");
    site.millrace(&["whoami"]).exits(0);
    issue(&site, "next.pem");
    until("the new certificate", || {
        site.millrace(&["whoami", "--ca-cert", "next.pem"]).status == Some(0)
    });
}

#[test]
fn a_self_signed_certificate_is_trusted_when_named_also_through_a_proxy() {
    let (site, key) = (Site::new(), KeyPair::generate().unwrap());
    let as_openssl_makes_it = params("server", IsCa::Ca(BasicConstraints::Unconstrained));
    site.write("cert.pem", as_openssl_makes_it.self_signed(&key).unwrap().pem());
    site.write("key.pem", key.serialize_pem());
    let server = Replica::start(&site, &mut tls_server(&site));
    let proxy = tunnel_to(server.url.strip_prefix("https://").unwrap().into());
    let variables = [("HTTPS_PROXY", proxy.as_str()), ("MILLRACE_CA_CERT", "cert.pem")];
    call(&site, &format!("https://{FAR_AWAY}"), &["whoami"], &variables).exits(0);
    let misnamed = call(&site, "https://other.invalid", &["team", "create", "a"], &variables);
    assert_has!(misnamed.exits(1).stderr, "not valid for name");
}

/// The URL of a proxy that joins every CONNECT to this address.
fn tunnel_to(address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let server = TcpStream::connect(&address).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
            for (mut from, mut to) in [(client, server), back] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

#[test]
fn a_credential_is_sent_to_another_host_in_the_clear_only_when_allowed() {
    let (site, proxy) = (Site::new(), Web::answering("404 Not Found", ""));
    site.write("server/admin-token", "token\n");
    let (url, via) = (format!("http://{FAR_AWAY}"), ("HTTP_PROXY", proxy.url.as_str()));
    assert_has!(call(&site, &url, &["whoami"], &[via]).exits(2).stderr, "--allow-plain-http");
    let mut agent = agent(&site, "token");
    let refused = site.spawn(agent.args(["--server", &url]).envs([via]), "").finish();
    assert_has!(refused.stderr, "--allow-plain-http");
    assert_eq!(proxy.requests().len(), 0);

    call(&site, &url, &["whoami", "--allow-plain-http"], &[via]);
    call(&site, &url, &["whoami"], &[via, ("MILLRACE_ALLOW_PLAIN_HTTP", "1")]);
    assert_eq!(proxy.requests().len(), 2);
}

#[test]
fn a_certificate_that_does_not_fit_its_key_stops_the_start() {
    let site = Site::new();
    issue(&site, "ca.pem");
    site.write("key.pem", KeyPair::generate().unwrap().serialize_pem());
    let refused = site.spawn(&mut tls_server(&site), "").finish().exits(1);
    assert_has!(refused.stderr, "key.pem is not a usable key for cert.pem");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_standby_reaches_its_leader_over_tls() {
    let (site, database) = (Site::new(), Database::postgres());
    issue(&site, "ca.pem");
    let options = ["--database", &database.url().unwrap(), "--ca-cert", "ca.pem"];
    let [_leader, standby] =
        [(); 2].map(|()| Replica::start(&site, tls_server(&site).args(options)));
    call(&site, &standby.url, &["team", "create", "sales", "--ca-cert", "ca.pem"], &[]).exits(0);
}
