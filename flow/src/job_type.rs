//! What a job type says about itself. A plugin carries this as JSON in a custom section, so it can
//! be checked without being run.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::model::Control;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    /// A semantic version.
    pub version: String,
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of a job's `with:`.
    pub schema: Value,
    #[serde(default)]
    pub capabilities: Capabilities,
    /// Its jobs wait for something, so they take no timeout or retries from `defaults`.
    #[serde(default)]
    pub waits: bool,
    /// Handed to the plugin on every call. A `.type.yaml` travels here to its interpreter.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub config: Value,
}

/// What a plugin asks for. Whatever is left out is denied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    /// Programs that it may start. `*` is any program, and the only way to a shell.
    pub programs: Vec<String>,
    /// Whether it may read and write the run's workspace.
    pub files: bool,
    /// Hosts that it may call over HTTP, as `host`, `host:port`, `*.domain` or `*`.
    pub hosts: Vec<String>,
    /// Team secrets that it may read.
    pub secrets: Vec<String>,
}

impl Capabilities {
    pub fn needs_workspace(&self) -> bool {
        self.files || !self.programs.is_empty()
    }
}

/// The job types that the control plane carries out itself. No plugin may take their names.
pub fn controls() -> &'static [(Control, Manifest)] {
    static CONTROLS: LazyLock<Vec<(Control, Manifest)>> = LazyLock::new(|| {
        Control::ALL.iter().map(|&control| (control, manifest(control))).collect()
    });
    &CONTROLS
}

/// The built-in type that `name` or `name@version` means.
pub fn control(job_type: &str) -> Option<&'static (Control, Manifest)> {
    let name = job_type.split('@').next()?;
    controls().iter().find(|(_, manifest)| manifest.name == name)
}

fn manifest(control: Control) -> Manifest {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let flow = text("FLOW, PROJECT/FLOW or TEAM/PROJECT/FLOW, with no template");
    let (description, required, properties): (_, &[&str], _) = match control {
        Control::Approval => (
            "Waits until a member approves it. A refusal fails the job.",
            &[],
            json!({
                "message": text("What the approver is asked"),
                "role": {
                    "enum": ["operator", "developer", "admin"],
                    "description": "The lowest role that may answer; `operator` if left out",
                },
            }),
        ),
        Control::Email => (
            "Sends a mail through the SMTP connection that `connection` names.",
            &["subject"],
            json!({
                "to": {
                    "type": ["string", "array"],
                    "items": { "type": "string" },
                    "minItems": 1,
                    "description": "An address or a list of them; the connection's if left out",
                },
                "cc": {
                    "type": ["string", "array"],
                    "items": { "type": "string" },
                    "description": "As `to`, for those who get a copy",
                },
                "bcc": {
                    "type": ["string", "array"],
                    "items": { "type": "string" },
                    "description": "As `to`, for those whom the mail does not name",
                },
                "subject": text("One line"),
                "body": text("Plain text, unless `html` is true"),
                "html": { "type": "boolean", "description": "Whether `body` is HTML" },
            }),
        ),
        Control::Flow => (
            "Runs another flow as a child of this run.",
            &["flow"],
            json!({
                "flow": flow,
                "params": { "type": "object", "description": "The child's parameters" },
                "date": text("The child's logical date; this run's if left out"),
                "wait": {
                    "type": "boolean",
                    "description": "Whether the job lasts, and ends, as the child does; `true` if left out",
                },
            }),
        ),
        Control::WaitFlow => (
            "Waits until every date of another flow that is due in this run's period has succeeded.",
            &["flow"],
            json!({
                "flow": flow,
                "job": text("Wait for this job of the flow only"),
                "schedule": text("Wait for the dates of this schedule only"),
                "from": text("The first date or instant, in place of the start of this run's period"),
                "to": text("The last date or instant, in place of the end of this run's period"),
            }),
        ),
    };
    Manifest {
        name: control.to_string(),
        version: "1.0.0".to_owned(),
        description: description.to_owned(),
        schema: json!({
            "type": "object",
            "additionalProperties": false,
            "required": required,
            "properties": properties,
        }),
        waits: matches!(control, Control::Approval | Control::WaitFlow),
        ..Manifest::default()
    }
}
