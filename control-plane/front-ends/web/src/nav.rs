//! The entries of the navigation.

use millrace_protocol::api::Role;

use crate::visit::Frame;

/// Its label, its path below the team (or a whole one, from `/ui`), its icon, and the least role.
type Entry = (&'static str, &'static str, &'static str, Role);

/// Under their headings. A group with no entry for the visitor is left out.
const OF_TEAM: &[(&str, &[Entry])] = &[
    (
        "",
        &[
            ("Overview", "", "home", Role::Viewer),
            ("Flows", "flows", "flow", Role::Viewer),
            ("Runs", "runs", "list", Role::Viewer),
        ],
    ),
    (
        "Build",
        &[
            ("Projects", "projects", "folder", Role::Viewer),
            ("Backfills", "backfills", "calendar", Role::Viewer),
            ("Dependencies", "map", "map", Role::Viewer),
            ("Plugins", "plugins", "plug", Role::Viewer),
            ("Artifacts", "artifacts", "box", Role::Viewer),
            ("API", "api", "book", Role::Viewer),
        ],
    ),
    (
        "Team",
        &[
            ("Pools", "pools", "server", Role::Viewer),
            ("Secrets and settings", "settings", "lock", Role::Viewer),
            ("Alerts", "alerts", "bell", Role::Viewer),
            ("Usage", "usage", "chart", Role::Viewer),
            ("Members and tokens", "access", "key", Role::Admin),
            ("Audit", "audit", "shield", Role::Admin),
        ],
    ),
];
const OF_OPERATOR: &[(&str, &[Entry])] = &[(
    "Installation",
    &[
        ("All teams", "/ui/teams", "users", Role::Admin),
        ("Manage", "/ui/installation", "server", Role::Admin),
    ],
)];

/// The pages that answer a token which is limited to projects.
const OF_PROJECTS: [&str; 6] = ["", "flows", "runs", "projects", "backfills", "api"];

pub struct Link {
    pub label: &'static str,
    pub href: String,
    pub icon: &'static str,
    pub is_current: bool,
}

pub fn groups(frame: &Frame) -> Vec<(&'static str, Vec<Link>)> {
    let link = |&(label, path, icon, _): &Entry| {
        let href = match path {
            "" => frame.to.home(),
            whole if whole.starts_with('/') => whole.to_owned(),
            path => frame.to.at(path),
        };
        let has_pages_below = !matches!(path, "" | "/ui/teams");
        let rest = frame.path.strip_prefix(&href);
        let is_current =
            rest.is_some_and(|rest| rest.is_empty() || (has_pages_below && rest.starts_with('/')));
        Link { label, href, icon, is_current }
    };
    let of_team = OF_TEAM.iter().filter(|_| !frame.team.is_empty());
    let groups = of_team.chain(OF_OPERATOR.iter().filter(|_| frame.is_operator()));
    let groups = groups.map(|(heading, entries)| {
        let allowed = entries.iter().filter(|(_, path, _, role)| {
            frame.caller.role >= *role
                && (frame.caller.projects.is_none() || OF_PROJECTS.contains(path))
        });
        (*heading, Vec::from_iter(allowed.map(link)))
    });
    groups.filter(|(_, links)| !links.is_empty()).collect()
}
