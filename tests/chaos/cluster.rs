//! The servers and agents of a chaos run, with a relay on every connection between them.

use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Api, Database, Link, Process, Relay, Site, until};

pub const AGENTS: usize = 3;
pub const SLOTS: usize = 8;
pub const LOST_AFTER: Duration = Duration::from_secs(3);

pub struct Cluster<'a> {
    site: &'a Site,
    pub servers: Vec<Node>,
    pub agents: Vec<Node>,
}

pub struct Node {
    command: Command,
    process: Process,
    /// Where a server is reached, whatever port it has at the moment.
    front: Option<Relay>,
    /// From an agent to each server, or from a server to PostgreSQL.
    outgoing: Vec<Relay>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Well,
    Down(Instant),
    Frozen(Instant),
    Isolated(Instant),
}

#[derive(Clone, Copy)]
pub enum Harm {
    /// It is started again afterwards.
    Stop(Signal),
    Freeze,
    Outgoing(Link),
    Incoming(Link),
}

impl<'a> Cluster<'a> {
    /// With the team `sales`, whose pool is `main`.
    pub fn start(site: &'a Site, database: &Database, servers: usize) -> (Self, Api) {
        let mut cluster = Self { site, servers: Vec::new(), agents: Vec::new() };
        for _ in 0..servers {
            cluster.servers.push(Node::server(site, database));
            until("a server to start", || cluster.tend());
        }
        let token = site.read("server/admin-token").trim().into();
        let operator = Api { base: format!("{}/api/v1/teams", cluster.urls()[0]), token };
        let token = &operator.post("", json!({ "name": "sales" })).ok()["token"];
        let team = Api { base: format!("{}/sales", operator.base), ..operator.with_token(token) };
        let pool = team.post("/pools", json!({ "name": "main" })).ok();
        for number in 0..AGENTS {
            let fronts = cluster.fronts().cycle().skip(number).take(servers);
            let relays = fronts.map(|front| Relay::to(Some(front.address.to_string()))).collect();
            let agent = Node::agent(site, number, relays, pool["join_token"].as_str().unwrap());
            cluster.agents.push(agent);
        }
        (cluster, team)
    }

    fn fronts(&self) -> impl Iterator<Item = &Relay> + Clone {
        self.servers.iter().flat_map(|server| &server.front)
    }

    pub fn urls(&self) -> Vec<String> {
        self.fronts().map(Relay::url).collect()
    }

    /// Ends the faults whose time is up. Returns whether all is well.
    pub fn tend(&mut self) -> bool {
        self.servers.iter_mut().chain(&mut self.agents).for_each(|node| node.tend(self.site));
        self.servers.iter().chain(&self.agents).all(Node::is_well)
    }

    pub fn records_kept(&self) -> usize {
        let folder = |agent| self.site.path(&format!("agent-{agent}/jobs"));
        (0..AGENTS).map(|agent| folder(agent).read_dir().unwrap().count()).sum()
    }

    /// Whether this is a supervisor of one of our agents, and not a later process with its id.
    pub fn has_supervisor(&self, pid: i32) -> bool {
        let folder = std::fs::read_link(format!("/proc/{pid}/cwd"));
        folder.is_ok_and(|it| it.starts_with(self.site.path("")) && it.ends_with("supervisors"))
    }
}

impl Node {
    fn server(site: &Site, database: &Database) -> Self {
        let mut command = site.command(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
        command.args(["--lost-after", &format!("{}s", LOST_AFTER.as_secs())]);
        let (front, mut outgoing) = (Relay::to(None), Vec::new());
        if let Some(url) = database.url() {
            let mut url = url::Url::parse(&url).unwrap();
            let target = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
            let relay = Relay::to(Some(target));
            url.set_ip_host(relay.address.ip()).unwrap();
            url.set_port(Some(relay.address.port())).unwrap();
            command.args(["--database", url.as_str(), "--advertise", &front.url()]);
            outgoing.push(relay);
        }
        let process = site.spawn(&mut command, "");
        Self { command, process, front: Some(front), outgoing, state: State::Starting }
    }

    fn agent(site: &Site, number: usize, outgoing: Vec<Relay>, join_token: &str) -> Self {
        let name = format!("agent-{number}");
        let servers = Vec::from_iter(outgoing.iter().map(Relay::url)).join(",");
        let mut command = site.command(&["agent", "--server", &servers, "--data", &name]);
        command.args(["--name", &name, "--slots", &SLOTS.to_string(), "--pass-env", "SITE"]);
        command.args(["--kill-grace", "50ms", "--compile-cache", ".cache/millrace/compiled"]);
        command.env("MILLRACE_JOIN_TOKEN", join_token);
        let process = site.spawn(&mut command, "");
        Self { command, process, front: None, outgoing, state: State::Well }
    }

    pub fn is_well(&self) -> bool {
        self.state == State::Well
    }

    /// Returns whether this node can suffer that now.
    pub fn suffer(&mut self, harm: Harm, lasting: Duration) -> bool {
        if !self.is_well() || (matches!(harm, Harm::Outgoing(_)) && self.outgoing.is_empty()) {
            return false;
        }
        let until = Instant::now() + lasting;
        self.state = match harm {
            Harm::Stop(signal) => {
                self.front.iter().for_each(|front| front.lead_to(None));
                self.process.signal(signal);
                State::Down(until)
            }
            Harm::Freeze => {
                self.process.signal(Signal::STOP);
                State::Frozen(until)
            }
            Harm::Outgoing(link) => {
                self.outgoing.iter().for_each(|relay| relay.set(link));
                State::Isolated(until)
            }
            Harm::Incoming(link) => {
                self.front.iter().for_each(|relay| relay.set(link));
                State::Isolated(until)
            }
        };
        true
    }

    fn tend(&mut self, site: &Site) {
        let (now, has_exited) = (Instant::now(), self.process.has_exited());
        self.state = match self.state {
            State::Down(until) if has_exited && until <= now => {
                self.process = site.spawn(&mut self.command, "");
                if self.front.is_some() { State::Starting } else { State::Well }
            }
            State::Down(_) => return,
            _ if has_exited => panic!("it exited by itself: {:#?}", self.process.finish()),
            State::Starting => {
                let Some(address) = self.process.printed_after("Listening on http://") else {
                    return;
                };
                self.front.iter().for_each(|front| front.lead_to(Some(address.clone())));
                State::Well
            }
            State::Frozen(until) if until <= now => {
                self.process.signal(Signal::CONT);
                State::Well
            }
            State::Isolated(until) if until <= now => {
                self.outgoing.iter().chain(&self.front).for_each(|relay| relay.set(Link::Sound));
                State::Well
            }
            _ => return,
        };
    }
}
