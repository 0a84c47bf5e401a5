//! The form that starts a flow, made from its `params`.

use std::collections::HashMap;

use askama::Template;
use axum::extract::Path;
use axum::routing::get;
use axum::{Form, Router};
use millrace_flow::params::{Param, ParamType};
use millrace_protocol::api::{Flow, NewRun};

use super::flow::FlowPath;
use super::parts::{given, read_pairs};
use crate::failure::{Result, render, render_refused};
use crate::show;
use crate::visit::{Frame, Visit};

type Typed = HashMap<String, String>;

pub fn routes() -> Router {
    Router::new().route("/flows/{project}/{flow}/start", get(form).post(start))
}

struct Field {
    name: String,
    param: Param,
    value: String,
}

impl Field {
    fn default_text(&self) -> Option<String> {
        self.param.default.as_ref().map(show::value)
    }

    /// Empty if any value can be typed.
    fn choices(&self) -> Vec<String> {
        match (self.param.kind, &self.param.choices) {
            (ParamType::List, _) => Vec::new(),
            (_, Some(choices)) => choices.iter().map(show::value).collect(),
            (ParamType::Boolean, None) => vec!["true".into(), "false".into()],
            _ => Vec::new(),
        }
    }

    fn input_type(&self) -> &'static str {
        match self.param.kind {
            ParamType::Integer => "number",
            ParamType::Date => "date",
            _ => "text",
        }
    }

    fn hint(&self) -> String {
        let list =
            (self.param.kind == ParamType::List).then(|| "A list: `a,b`, or JSON.".to_owned());
        let pattern = self.param.pattern.as_ref().map(|it| format!("It must match `{it}`."));
        let hints = self.param.description.clone().into_iter().chain(list).chain(pattern);
        Vec::from_iter(hints).join(" ")
    }
}

#[derive(Template)]
#[template(path = "start.html")]
struct StartPage {
    frame: Frame,
    flow: Flow,
    fields: Vec<Field>,
    typed: Typed,
    error: Option<String>,
}

impl StartPage {
    fn new(frame: Frame, flow: Flow, typed: Typed) -> Self {
        let fields = flow.params.as_object().into_iter().flatten().map(|(name, param)| {
            let param: Param = serde_json::from_value(param.clone()).unwrap_or_default();
            let value = typed.get(&format!("param.{name}")).map(|it| it.replace("\r\n", "\n"));
            let value = value.or(param.default.as_ref().map(show::value)).unwrap_or_default();
            Field { name: name.clone(), param, value }
        });
        Self { fields: fields.collect(), frame, flow, typed, error: None }
    }

    fn typed(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    fn request(&self) -> Result<NewRun> {
        let mut params = read_pairs(self.typed("others"))?;
        let changed = self.fields.iter().filter(|it| it.default_text().as_ref() != Some(&it.value));
        params.extend(changed.map(|field| (field.name.clone(), field.value.as_str().into())));
        let (date, pool) = (given(self.typed("date")), given(self.typed("pool")));
        Ok(NewRun { params, date, pool, ..NewRun::default() })
    }
}

async fn form(Visit { team, frame, .. }: Visit, Path((_, project, name)): FlowPath) -> Result {
    render(StartPage::new(frame, team.flow(&project, &name).await?, Typed::new()))
}

async fn start(
    visit: Visit,
    Path((_, project, name)): FlowPath,
    Form(typed): Form<Typed>,
) -> Result {
    let page = StartPage::new(visit.frame.clone(), visit.team.flow(&project, &name).await?, typed);
    let started: Result<_> =
        async { Ok(visit.team.start(&project, &name, &page.request()?).await?) }.await;
    match started {
        Ok(run) => visit.done(&visit.frame.to.run(run.id), format!("Started run {}.", run.id)),
        Err(failure) => {
            render_refused(failure.status, StartPage { error: Some(failure.detail), ..page })
        }
    }
}
