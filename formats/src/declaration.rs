//! The file that `millrace apply` reads, as the body of the call that applies it.

use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::urls;
use serde_json::{Map, Value, json};

use crate::native::field::Field;
use crate::native::keys::Keys;
use crate::yaml::{self, Node};
use crate::{Report, parse_bytes};

const fn keys(owner: &'static str, known: &'static [&'static [&'static str]]) -> Keys {
    Keys { owner, known }
}

const FILE: Keys = keys("the file", &[&["teams", "retention"]]);
const TEAM: Keys = keys(
    "a team",
    &[
        &["members", "pools", "default_pool", "project_pools", "quotas", "limits", "alerts"],
        &["retention", "storage_roots"],
    ],
);
const MEMBER: Keys = keys("a member", &[&["role", "password"]]);
const POOL: Keys = keys("a pool", &[&["aliases", "grants", "everyone"]]);
const QUOTAS: Keys =
    keys("`quotas`", &[&["running_jobs", "queued_runs", "storage", "requests_per_minute"]]);
const ROUTE: Keys =
    keys("an alert route", &[&["webhook", "url", "secret", "from", "to", "user", "password"]]);
const VARIABLE: Keys = keys("a value from the environment", &[&["env"]]);

pub struct Declaration {
    pub body: Value,
    root: Node,
}

impl Declaration {
    /// The line of a key such as `teams/dw/pools`, or of the nearest one above it.
    pub fn line_of(&self, path: &str) -> u32 {
        let entries = path.split('/').scan(&self.root, |node, key| {
            let entry = node.get(key)?;
            *node = &entry.value;
            Some(entry.line)
        });
        entries.last().unwrap_or(1)
    }
}

/// What the file is read against.
pub struct Context<'a> {
    pub roles: &'a [&'a str],
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// Checks what is kept, and for how long.
    pub period: &'a dyn Fn(&str, &str) -> Result<(), String>,
}

pub fn read(
    file: &str,
    bytes: &[u8],
    context: &Context<'_>,
) -> Result<Declaration, Vec<Diagnostic>> {
    let root = yaml::parse(file, bytes).map_err(|mistake| vec![mistake])?;
    let (whole, mut report) = (Field::root(file, &root), Report::default());
    let body = record((whole, &FILE), &mut report, |field, report| match field.key {
        "teams" => each(field, report, |team, report| context.team(team, report)),
        _ => context.retention(field, report),
    });
    if body.is_empty() && report.error_count() == 0 {
        whole.error(&mut report, "the file declares nothing; begin it with `teams:`");
    }
    match report.error_count() {
        0 => Ok(Declaration { body: body.into(), root }),
        _ => Err(report.finish()),
    }
}

/// A map whose keys are the user's.
fn each(
    map: Field<'_>,
    report: &mut Report,
    read: impl Fn(Field<'_>, &mut Report) -> Value,
) -> Value {
    map.entries(report).into_iter().map(|(name, field)| (name, read(field, report))).collect()
}

/// A map whose keys are ours.
fn record(
    (map, keys): (Field<'_>, &Keys),
    report: &mut Report,
    read: impl Fn(Field<'_>, &mut Report) -> Value,
) -> Map<String, Value> {
    let fields = map.fields(keys, report).into_iter();
    fields.map(|(key, field)| (key.to_owned(), read(field, report))).collect()
}

fn pool(pool: Field<'_>, report: &mut Report) -> Value {
    let read = |field: Field<'_>, report: &mut Report| match field.key {
        "aliases" => json!(field.names("pool", report)),
        "grants" => json!(field.names("team", report)),
        _ => json!(field.boolean(report)),
    };
    record((pool, &POOL), report, read).into()
}

fn pools(list: Field<'_>, report: &mut Report) -> Value {
    if list.set().is_none() {
        list.must_be::<()>("a list of pools, or `[]` for none", report);
    }
    list.items().filter_map(|item| item.pool(report)).collect()
}

fn quotas(quotas: Field<'_>, report: &mut Report) -> Value {
    let read = |field: Field<'_>, report: &mut Report| match field.key {
        "storage" => json!(field.text(report).and_then(|it| field.accept(parse_bytes(it), report))),
        "requests_per_minute" => json!(field.integer(1..=u32::MAX, report)),
        _ => json!(field.integer(0..=u32::MAX, report)),
    };
    let mut quotas = record((quotas, &QUOTAS), report, read);
    let storage = quotas.shift_remove("storage");
    quotas.extend(storage.map(|bytes| ("storage_bytes".into(), bytes)));
    quotas.into()
}

impl Context<'_> {
    fn team(&self, team: Field<'_>, report: &mut Report) -> Value {
        let read = |field: Field<'_>, report: &mut Report| match field.key {
            "members" => each(field, report, |member, report| self.member(member, report)),
            "pools" => each(field, report, pool),
            "default_pool" => json!(field.pool(report)),
            "project_pools" => each(field, report, pools),
            "storage_roots" => each(field, report, |url, report| json!(url.text(report))),
            "quotas" => quotas(field, report),
            "retention" => self.retention(field, report),
            "limits" => {
                each(field, report, |size, report| json!(size.integer(0..=u32::MAX, report)))
            }
            _ => each(field, report, |route, report| self.route(route, report)),
        };
        record((team, &TEAM), report, read).into()
    }

    fn retention(&self, periods: Field<'_>, report: &mut Report) -> Value {
        each(periods, report, |field, report| {
            let text = field.text(report);
            text.and_then(|text| field.accept((self.period)(field.key, text), report));
            json!(text)
        })
    }

    /// A role alone, or a map.
    fn member(&self, member: Field<'_>, report: &mut Report) -> Value {
        let roles = Vec::from_iter(self.roles.iter().map(|&role| (role, role)));
        if member.node.entries().is_none() {
            return json!({ "role": member.choice(&roles, report) });
        } else if member.node.get("role").is_none() {
            member.error(report, format!("member `{}` needs a `role`", member.key));
        }
        let read = |field: Field<'_>, report: &mut Report| match field.key {
            "role" => json!(field.choice(&roles, report)),
            _ => json!(self.secret(field, report)),
        };
        record((member, &MEMBER), report, read).into()
    }

    fn route(&self, route: Field<'_>, report: &mut Report) -> Value {
        let (mut with, mut credentials) = (Map::new(), Map::new());
        let is_webhook = route.node.get("webhook").is_some();
        for (key, field) in route.fields(&ROUTE, report) {
            let is_secret = matches!(key, "password" | "secret")
                || (key == "url" && is_webhook)
                || field.node.text().is_some_and(|text| !urls::passwords(text).is_empty());
            if is_secret || (matches!(key, "url" | "user") && field.node.entries().is_some()) {
                credentials.insert(key.to_owned(), json!(self.secret(field, report)));
            } else {
                with.insert(key.to_owned(), json!(field.text_or_list(report)));
            }
        }
        json!({ "with": with, "credentials": credentials })
    }

    /// No message shows the value, which may be the secret itself.
    fn secret(&self, field: Field<'_>, report: &mut Report) -> Option<String> {
        if field.node.get("env").is_none() {
            let key = field.key;
            let message = format!(
                "`{key}` is a secret, so keep it out of the file: write `{key}: {{ env: NAME }}`"
            );
            field.error(report, message);
            return None;
        }
        let name = field.fields(&VARIABLE, report)["env"].text(report)?;
        let unset = || format!("the environment variable {name} is not set, or is empty");
        field.accept((self.variable)(name).ok_or_else(unset), report)
    }
}
