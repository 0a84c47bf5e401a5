//! Who sent a request, and whether it came safely enough to carry credentials.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use axum::extract::{ConnectInfo, Request};
use axum::http::{Extensions, HeaderMap, StatusCode};
use ipnet::IpNet;
use millrace_protocol::client::Https;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The true client, behind any trusted proxy and any standby.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub address: SocketAddr,
    pub https: bool,
}

impl Origin {
    pub const HERE: Self =
        Self { address: SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0), https: false };

    pub fn of(extensions: &Extensions) -> Self {
        let address = extensions.get::<ConnectInfo<SocketAddr>>();
        Self {
            address: address.map_or(Self::HERE.address, |address| address.0),
            https: extensions.get::<Https>().is_some_and(|https| https.0),
        }
    }

    pub fn attach<B>(self, request: &mut Request<B>) {
        request.extensions_mut().insert(ConnectInfo(self.address));
        request.extensions_mut().insert(Https(self.https));
    }
}

/// An address, or a range of them.
#[derive(Debug, Clone, Copy)]
pub struct Network(IpNet);

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network =
            text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| "write an address or a range, such as 10.0.0.0/24")
    }
}

#[derive(Debug, Clone, Default)]
pub struct Admission {
    pub allow_plain_http: bool,
    pub trusted_proxies: Vec<Network>,
}

impl Admission {
    /// The origin of a request from `peer`, unless it may have shown its credentials to a network.
    pub fn admit(&self, peer: Origin, path: &str, headers: &HeaderMap) -> Result<Origin> {
        let is_local = |origin: Origin| origin.address.ip().is_loopback();
        let (mut origin, mut is_safe) = (peer, peer.https || is_local(peer));
        if self.trusts(peer.address.ip()) {
            // Each proxy appends its own peer, so all that precedes the first stranger is hearsay.
            for hop in list(headers, "x-forwarded-for").rev().map_while(parse_hop) {
                origin.address = hop;
                if !self.trusts(hop.ip()) {
                    break;
                }
            }
            if let Some(scheme) = list(headers, "x-forwarded-proto").next_back() {
                origin.https = scheme.eq_ignore_ascii_case("https");
                is_safe = origin.https || (is_safe && is_local(origin));
            }
        }
        if is_safe || self.allow_plain_http || crate::health::is_probe(path) {
            return Ok(origin);
        }
        Err(Error::new(
            StatusCode::FORBIDDEN,
            "this server takes plain HTTP only from its own host; use HTTPS, or have it started \
             with --allow-plain-http (or with --trusted-proxy, behind a proxy that ends TLS)",
        ))
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.0.contains(&address))
    }
}

fn list<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
) -> impl DoubleEndedIterator<Item = &'a str> {
    let items = headers.get_all(name).iter().flat_map(|line| line.as_bytes().split(|b| *b == b','));
    items.map(|item| str::from_utf8(item).unwrap_or_default().trim())
}

fn parse_hop(text: &str) -> Option<SocketAddr> {
    let hop = text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 0))).ok()?;
    Some(SocketAddr::new(hop.ip().to_canonical(), hop.port()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The client's address and whether it used HTTPS, if its request over plain HTTP is admitted.
    fn admit(
        policy: &Admission,
        peer: &str,
        sent: &[(&'static str, &str)],
    ) -> Option<(String, bool)> {
        let peer = Origin { address: parse_hop(peer).unwrap(), https: false };
        let mut headers = HeaderMap::new();
        for (name, value) in sent {
            headers.append(*name, value.parse().unwrap());
        }
        let origin = policy.admit(peer, "/api/v1/me", &headers).ok()?;
        Some((origin.address.ip().to_string(), origin.https))
    }

    #[test]
    fn plain_http_is_taken_from_other_hosts_only_when_allowed() {
        let strict = Admission::default();
        assert!(admit(&strict, "127.0.0.1", &[]).is_some());
        assert!(admit(&strict, "::1", &[]).is_some());
        let pretence = [("x-forwarded-for", "127.0.0.1"), ("x-forwarded-proto", "https")];
        assert_eq!(admit(&strict, "192.0.2.7", &pretence), None);
        let remote = Origin { address: parse_hop("192.0.2.7").unwrap(), https: false };
        assert!(strict.admit(remote, "/readyz", &HeaderMap::new()).is_ok());
        assert!(strict.admit(Origin { https: true, ..remote }, "/ui", &HeaderMap::new()).is_ok());
        let lax = Admission { allow_plain_http: true, ..strict };
        assert_eq!(admit(&lax, "192.0.2.7", &pretence), Some(("192.0.2.7".into(), false)));
    }

    #[test]
    fn a_trusted_proxy_names_the_client_and_the_client_cannot() {
        let trusted_proxies = vec!["10.0.0.0/24".parse().unwrap()];
        let policy = Admission { trusted_proxies, ..Admission::default() };
        let chain = ("x-forwarded-for", "127.0.0.1, 192.0.2.7, 10.0.0.9");
        let through = |scheme| admit(&policy, "10.0.0.1", &[chain, ("x-forwarded-proto", scheme)]);
        assert_eq!(through("https"), Some(("192.0.2.7".into(), true)));
        assert_eq!(through("http"), None);
        assert_eq!(through("https, http"), None);
    }
}
