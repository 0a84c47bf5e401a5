//! Says what jobs would do first, and does none of it.

use std::path::Path;

use jiff::Timestamp;
use millrace_protocol::agent::Assignment;
use serde_json::Value;

use crate::attempt::{message, settings};
use crate::host::{self, Event, Fault, Host, Job, Next};

const MOST_COMMANDS: usize = 1000;

/// What a job would do first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Preview {
    /// Start these commands, one a line, each if the last ends well. Secrets are masked.
    Command(String),
    /// It starts no process straight away. This is its rendered `with`, as masked JSON.
    Sandboxed(String),
    /// Fail, for this reason.
    Fails(String),
}

/// Previews each assignment, given with its plugin's component, and runs nothing. `workspace`
/// holds the project's files and is never written to.
pub async fn preview(
    jobs: Vec<(Assignment, &[u8])>,
    workspace: &Path,
    compile_cache: &Path,
) -> anyhow::Result<Vec<Preview>> {
    let workspace = workspace.canonicalize()?.display().to_string();
    let compile_cache = compile_cache.into();
    let host = Host::new(host::Settings { compile_cache, preview: true, ..Default::default() });
    let mut previews = Vec::with_capacity(jobs.len());
    for (assignment, component) in jobs {
        let previewed = first_step(&host, assignment, component, &workspace).await;
        previews.push(previewed.unwrap_or_else(Preview::Fails));
    }
    Ok(previews)
}

async fn first_step(
    host: &Host,
    mut assignment: Assignment,
    component: &[u8],
    workspace: &str,
) -> Result<Preview, String> {
    let plugin = host.load(&assignment.plugin.digest, async { Ok(component.to_vec()) }).await;
    let plugin = plugin.map_err(|error| error.to_string())?;
    let needs_workspace = plugin.manifest().capabilities.needs_workspace();
    assignment.context.workspace = needs_workspace.then(|| workspace.into());
    let (rendered, masker) = settings::render(&assignment, plugin.manifest())?;
    let tag = assignment.id.tag();
    let job = || Job {
        context: &assignment.context,
        rendered: &rendered,
        tag: &tag,
        attempt_started: Timestamp::now(),
        cancelling: false,
    };
    match host.step(&plugin, job(), None, Event::Start).await.next {
        Ok(Next::Exec { command, mut state }) => {
            let mut shown = vec![message(&masker, &command.display)];
            // A plugin whose state stands still is only asking the same thing again.
            while shown.len() < MOST_COMMANDS
                && let Ok(Next::Exec { command, state: next }) =
                    host.step(&plugin, job(), Some(&state), ended_well()).await.next
                && !command.quiet
                && next != state
            {
                shown.push(message(&masker, &command.display));
                state = next;
            }
            Ok(Preview::Command(shown.join("\n")))
        }
        Ok(Next::Failed { reason, .. }) | Err(Fault::Plugin(reason)) => {
            Err(message(&masker, &reason))
        }
        Ok(_) | Err(Fault::NotInPreview) => {
            Ok(Preview::Sandboxed(Value::from(masker.object(rendered.with)).to_string()))
        }
    }
}

fn ended_well() -> Event {
    let (captures, tail, outputs) = Default::default();
    let status = host::Status::Code(0);
    Event::Exited(host::Exit { status, captures, stdout: None, tail, outputs, file: None })
}
