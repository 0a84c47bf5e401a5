//! The argument `PROJECT[/FLOW]`.

use millrace_protocol::api::Schedule;
use millrace_protocol::client::TeamClient;

use crate::failure::{Failure, Outcome};

/// A project, or one of its flows.
#[derive(Clone)]
pub struct Scope {
    pub project: String,
    pub flow: Option<String>,
}

pub fn scope(text: &str) -> Result<Scope, String> {
    let (project, flow) =
        text.split_once('/').map_or((text, None), |(project, flow)| (project, Some(flow)));
    if project.is_empty() || flow == Some("") {
        return Err("write it as PROJECT or PROJECT/FLOW".into());
    }
    Ok(Scope { project: project.into(), flow: flow.map(Into::into) })
}

impl Scope {
    /// The project and flow that it names. A project alone stands for its only flow.
    pub async fn one_flow(self, team: &TeamClient) -> Outcome<(String, String)> {
        let Self { project, flow } = self;
        if let Some(flow) = flow {
            return Ok((project, flow));
        }
        match team.project(&project).await?.flows.as_slice() {
            [] => Err(Failure::invalid(format!("{project} has no flow; deploy it first"))),
            [only] => Ok((project, only.clone())),
            flows => {
                let names = flows.iter().map(|flow| format!("\n  {project}/{flow}"));
                Err(Failure::invalid(format!("name one of its flows:{}", String::from_iter(names))))
            }
        }
    }

    pub async fn schedules(&self, team: &TeamClient) -> Outcome<Vec<Schedule>> {
        Ok(team.schedules(Some(&self.project), self.flow.as_deref()).await?)
    }
}
