//! The keys that each part of a flow's or a job type's file takes.

pub(crate) struct Keys {
    /// Such as "a job", for messages.
    pub owner: &'static str,
    pub known: &'static [&'static [&'static str]],
}

impl Keys {
    pub fn known(&self) -> impl Iterator<Item = &'static str> {
        self.known.iter().flat_map(|group| group.iter().copied())
    }

    /// Our name for a key that people bring from other schedulers.
    pub fn synonym(&self, key: &str) -> Option<&'static str> {
        let ours = match key {
            "depends_on" | "dependsOn" | "dependencies" | "depends" | "after" => "needs",
            "command" | "cmd" | "script" => "run",
            "tasks" | "steps" | "nodes" => "jobs",
            "if" | "condition" => "when",
            "trigger_rule" => "trigger",
            "environment" => "env",
            "parameters" => "params",
            "retry" => "retries",
            "cron" | "schedules" => "schedule",
            "foreach" | "matrix" | "with_items" => "for_each",
            "sla" => "deadline",
            "holidays" => "exclude",
            "on_failure" | "failure_action" | "fail_fast" => "after_failure",
            "user" | "run_as_user" => "run_as",
            "tz" => "timezone",
            _ => return None,
        };
        self.known().find(|known| *known == ours)
    }
}

const SETTINGS: &[&str] = &[
    "description",
    "owner",
    "runbook",
    "pool",
    "labels",
    "timezone",
    "schedule",
    "params",
    "open_params",
    "max_active_runs",
    "priority",
    "defaults",
    "env",
    "calendar",
    "period",
    "date_offset",
    "overlap",
    "after_failure",
    "notify_early",
    "result",
    "start_on",
    "visible_to",
    "workspace",
    "deadline",
    "notify",
    "max_parallel",
];
const POLICY: &[&str] = &[
    "env",
    "pool",
    "labels",
    "run_as",
    "trigger",
    "allow_failure",
    "retries",
    "retry_delay",
    "retry_backoff",
    "max_retry_delay",
    "timeout",
    "exit_codes",
    "on_lost",
    "limits",
    "priority",
    "queue_timeout",
    "depends_on_past",
    "deadline",
    "notify",
];
const COMMAND: &[&str] = &["run", "stdin", "exit_codes"];

pub(super) const PROJECT: Keys = Keys { owner: "project.yaml", known: &[SETTINGS] };
pub(super) const FLOW: Keys = Keys { owner: "a flow", known: &[&["jobs"], SETTINGS] };
pub(crate) const DEFAULTS: Keys = Keys { owner: "`defaults`", known: &[POLICY] };
pub(super) const JOB: Keys = Keys {
    owner: "a job",
    known: &[
        &[
            "needs",
            "run",
            "type",
            "with",
            "when",
            "on_false",
            "finally",
            "on_timeout",
            "description",
        ],
        &["for_each", "max_parallel", "ends_run", "artifacts"],
        POLICY,
    ],
};
pub(super) const GROUP: Keys = Keys {
    owner: "a group",
    known: &[
        &["jobs", "needs", "trigger", "when", "on_false"],
        &["allow_failure", "ends_run", "description"],
    ],
};
pub(super) const RUN_AS: Keys =
    Keys { owner: "`run_as`", known: &[&["user", "only_where_mapped"]] };
pub(super) const PARAM: Keys =
    Keys { owner: "a parameter", known: &[&["type", "default", "description", "pattern", "enum"]] };
pub(super) const SCHEDULE: Keys = Keys {
    owner: "a schedule",
    known: &[&["name", "cron", "every", "at", "timezone", "params", "start", "end", "catchup"]],
};
pub(super) const CALENDAR: Keys =
    Keys { owner: "a calendar", known: &[&["weekdays", "include", "exclude", "until"]] };
pub(super) const ON_FLOW: Keys =
    Keys { owner: "`start_on` a flow", known: &[&["flow", "state", "params"]] };
pub(super) const ON_WEBHOOK: Keys =
    Keys { owner: "`start_on` a webhook", known: &[&["webhook", "secret", "params"]] };
pub(crate) const TYPE: Keys = Keys {
    owner: "a job type",
    known: &[
        &["version", "description", "params"],
        COMMAND,
        &["captures", "env", "cwd", "status", "cancel"],
    ],
};
pub(crate) const STATUS: Keys =
    Keys { owner: "`status`", known: &[COMMAND, &["captures", "poll", "timeout"]] };
pub(crate) const CANCEL: Keys = Keys { owner: "`cancel`", known: &[COMMAND, &["timeout"]] };
pub(crate) const CAPTURE: Keys = Keys { owner: "a capture", known: &[&["pattern", "last"]] };
