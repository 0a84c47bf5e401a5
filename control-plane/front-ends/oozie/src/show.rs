//! Reading one job: its `info`, `status`, `log` or `definition`.

use axum::Json;
use axum::response::{IntoResponse, Response};
use millrace_formats::oozie::{Kind, Submission};
use serde_json::{Value, json};

use crate::bundle::Bundle;
use crate::coordinator::Coordinator;
use crate::id::Id;
use crate::refusal::{Result, refuse, unsupported};
use crate::submit::PATH;
use crate::visit::{LONGEST_PAGE, Visit};
use crate::workflow::{self, Status};
use crate::{log, wire};

pub async fn show(visit: &Visit, id: Id) -> Result<Response> {
    Ok(match visit.get("show").unwrap_or("info") {
        "info" => Json(info(visit, &id).await?).into_response(),
        "status" => Json(json!({ "status": status(visit, &id).await? })).into_response(),
        "log" => wire::text(log::log(visit, &id).await?),
        "definition" => wire::text(definition(visit, &id).await?),
        other => return Err(unsupported("show", other)),
    })
}

async fn status(visit: &Visit, id: &Id) -> Result<Value> {
    Ok(match *id {
        Id::Workflow(run) => json!(Status::of(&visit.team.run(run, None).await?)),
        Id::Coordinator(id) => json!(Coordinator::get(&visit.team, id).await?.status().await?),
        _ => info(visit, id).await?["status"].take(),
    })
}

async fn info(visit: &Visit, id: &Id) -> Result<Value> {
    let team = &visit.team;
    Ok(match *id {
        Id::Workflow(run) => {
            let (mut info, actions) = workflow::info(team, &team.run(run, None).await?).await?;
            info["actions"] = visit.window(usize::MAX)?.of(actions).into();
            info
        }
        Id::Node(run, ref name) => {
            let (_, actions) = workflow::info(team, &team.run(run, None).await?).await?;
            let found = actions.into_iter().find(|action| action["name"] == **name);
            found.ok_or_else(|| id.unknown().coded("E0605"))?
        }
        Id::Coordinator(id) => {
            let it = Coordinator::get(team, id).await?;
            let mut info = it.row(it.status().await?, &team.project(&it.flow.project).await?);
            let (window, filter) = (visit.window(LONGEST_PAGE)?, visit.filter(&["status"])?);
            let (actions, total) =
                it.page(window, visit.get("order") == Some("desc"), &filter).await?;
            (info["actions"], info["total"]) = (actions.into(), total.into());
            info["conf"] = it.configuration().into();
            info
        }
        Id::Action(id, number) => {
            let it = Coordinator::get(team, id).await?;
            it.actions(&it.chosen("action", &number.to_string()).await?).await?.remove(0)
        }
        Id::Bundle(id) => Bundle::get(team, id).await?.info(),
    })
}

/// As it was when the job was submitted.
async fn definition(visit: &Visit, id: &Id) -> Result<String> {
    let team = &visit.team;
    let (kind, project, version, path) = match *id {
        Id::Workflow(run) | Id::Node(run, _) => {
            let run = team.run(run, None).await?;
            (Kind::Workflow, run.project.clone(), run.version, workflow::path(&run).map(Into::into))
        }
        Id::Coordinator(id) | Id::Action(id, _) => {
            let it = Coordinator::get(team, id).await?;
            let path = it.property(&Kind::Coordinator.property()).map(str::to_owned);
            (Kind::Coordinator, it.flow.project, it.flow.version, path)
        }
        Id::Bundle(id) => {
            let mut project = Bundle::get(team, id).await?.project;
            (Kind::Bundle, project.name, project.version, project.labels.remove(PATH))
        }
    };
    let place = path.map(|path| Submission::place_of(&kind.file_at(&path)));
    let files = team.sources(&project, version).await?.files;
    let found = files.into_iter().find(|file| Some(&file.path) == place.as_ref());
    found.and_then(|file| file.text).ok_or_else(|| {
        let advice = format!("`millrace project download {project}` has all its files");
        refuse("E0505", format!("the definition of {id} cannot be shown; {advice}"))
    })
}
