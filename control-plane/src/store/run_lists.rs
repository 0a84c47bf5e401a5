//! Lists of runs. Each is found in one index, in that index's order, so that it costs the same
//! however long history is.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use millrace_flow::RunState;
use millrace_flow::links::FlowId;
use sqlx::Row;

use super::statement::{Arg, place, row, sql, within_reach};
use super::{Store, StoredRun, Window};
use crate::auth::Scope;

/// Up to this many projects are searched one by one. More are likely to have a good share of the
/// team's runs.
const FEW_PROJECTS: usize = 8;
const FLOWS_AT_ONCE: usize = 25;

#[derive(Debug, Clone, Copy, Default)]
pub struct RunFilter<'a> {
    pub project: Option<&'a str>,
    pub flow: Option<&'a str>,
    pub state: Option<RunState>,
    /// The first and last logical date, in milliseconds.
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub stale: Option<bool>,
}

/// A project, one of its flows, and the logical dates that are wanted if not all are.
pub type FlowDates<'a> = (&'a str, &'a str, Option<Range<Timestamp>>);

impl RunFilter<'_> {
    fn index(&self) -> &'static str {
        match (self.project, self.flow, self.state) {
            (None, _, None) => "runs_of_team",
            (Some(_), None, None | Some(RunState::Succeeded)) => "runs_of_project",
            (Some(_), Some(_), None) => "runs_of_flow",
            (Some(_), None, Some(state)) if state.is_final() => "setbacks_of_project",
            (Some(_), Some(_), Some(state)) if state.is_final() => "ended_runs_of_flow",
            (_, _, Some(_)) => "runs_in_state",
        }
    }

    /// Only the filters that were given appear, and the state is spelt out, for the partial indexes.
    fn conditions(&self, args: &mut Vec<Arg>) -> String {
        let mut text = String::new();
        for (column, value) in [("project", self.project), ("flow", self.flow)] {
            if let Some(value) = value {
                text += &format!(" AND {column} = {}", place(args, value));
            }
        }
        if let Some(state) = self.state {
            text += &format!(" AND state = '{}'", state.as_str());
        }
        for (comparison, bound) in [(">=", self.start), ("<=", self.end)] {
            if let Some(bound) = bound {
                text += &format!(" AND logical_date {comparison} {}", place(args, bound));
            }
        }
        if let Some(stale) = self.stale {
            text += if stale { " AND id IN" } else { " AND id NOT IN" };
            text += " (SELECT run_id FROM run_inputs WHERE redone IS NOT NULL)";
        }
        text
    }
}

impl Store {
    /// The ids are found first, so that no record is read only to be passed over.
    async fn newest_runs(
        &self,
        filter: RunFilter<'_>,
        (condition, mut args): (&str, Vec<Arg>),
        offset: usize,
        limit: usize,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let runs = self.dialect.through("runs", filter.index());
        let filters = filter.conditions(&mut args);
        let (limit, offset) = (place(&mut args, limit), place(&mut args, offset));
        let condition = format!(
            "r.id IN (SELECT id FROM {runs} WHERE {condition}{filters} \
             ORDER BY id DESC LIMIT {limit} OFFSET {offset}) ORDER BY r.id DESC"
        );
        self.select_runs(&condition, args).await
    }

    /// `None` stands for all that the scope reaches.
    async fn projects_to_search(
        &self,
        scope: &Scope,
        filter: RunFilter<'_>,
    ) -> sqlx::Result<Vec<Option<String>>> {
        let mut projects: Vec<String> = match (filter.project, scope.projects(), filter.flow) {
            (Some(project), ..) => vec![project.to_owned()],
            (None, Some(reached), _) => reached.to_vec(),
            (None, None, Some(flow)) => {
                let text = "SELECT p.name FROM projects p WHERE p.team = $1 AND (SELECT max(id) \
                            FROM runs WHERE team = $1 AND flow = $2 AND project = p.name) > 0";
                let rows = self.rows(sql!(text, scope.team(), flow)).await?;
                rows.iter().map(|row| row.try_get(0)).collect::<sqlx::Result<_>>()?
            }
            (None, None, None) => return Ok(vec![None]),
        };
        projects.sort_unstable();
        projects.dedup();
        Ok(match projects.len() {
            ..=FEW_PROJECTS => projects.into_iter().map(Some).collect(),
            _ => vec![None],
        })
    }

    /// Newest first.
    pub async fn runs(
        &self,
        scope: &Scope,
        filter: RunFilter<'_>,
        Window { after, limit }: Window<i64>,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let before = after.unwrap_or(i64::MAX);
        let stretches = self.ids_with_dates(scope.team(), filter.start, filter.end, before).await?;
        let mut found = Vec::new();
        for project in self.projects_to_search(scope, filter).await? {
            let filter = RunFilter { project: project.as_deref(), ..filter };
            let enough = found.len() + limit;
            for ids in &stretches {
                if found.len() == enough {
                    break;
                }
                let mut args = Vec::from(row![scope.team(), ids.start, ids.end]);
                let reach = within_reach(scope, "project", &mut args);
                let condition = format!("team = $1 AND id >= $2 AND id < $3{reach}");
                let wanted = enough - found.len();
                found.extend(self.newest_runs(filter, (&condition, args), 0, wanted).await?);
            }
        }
        found.sort_by_key(|run| Reverse(run.id()));
        found.truncate(limit);
        Ok(found)
    }

    /// Newest first.
    pub async fn latest_runs(
        &self,
        flow: &FlowId,
        state: Option<RunState>,
        most: usize,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let (project, name) = (Some(&*flow.project), Some(&*flow.flow));
        let filter = RunFilter { project, flow: name, state, ..RunFilter::default() };
        self.newest_runs(filter, ("team = $1", row![&flow.team].into()), 0, most).await
    }

    /// A page of a flow's runs, newest first, and how many it has.
    pub async fn history(
        &self,
        scope: &Scope,
        (project, flow): (&str, &str),
        offset: usize,
        Window { after, limit }: Window<i64>,
    ) -> sqlx::Result<(Vec<StoredRun>, i64)> {
        let filter = RunFilter { project: Some(project), flow: Some(flow), ..RunFilter::default() };
        let args = row![scope.team(), after.unwrap_or(i64::MAX)].into();
        let runs = self.newest_runs(filter, ("team = $1 AND id < $2", args), offset, limit).await?;
        Ok((runs, self.total_runs(FlowId::new(scope.team(), project, flow)).await?))
    }

    /// For each flow, its latest runs, or as [`Store::runs_by_date`] those of its dates.
    pub async fn runs_of_flows(
        &self,
        scope: &Scope,
        flows: &[FlowDates<'_>],
        most: usize,
    ) -> sqlx::Result<Vec<Vec<StoredRun>>> {
        let mut found = HashMap::<_, Vec<StoredRun>>::new();
        for flows in flows.chunks(FLOWS_AT_ONCE) {
            let mut args = Vec::from(row![scope.team()]);
            let parts = Vec::from_iter(flows.iter().map(|(project, flow, dates)| {
                let (project, flow) = (place(&mut args, *project), place(&mut args, *flow));
                let order = match dates {
                    None => "ORDER BY id DESC".to_owned(),
                    Some(dates) => format!(
                        "AND logical_date >= {} AND logical_date < {} \
                         ORDER BY logical_date DESC, id DESC",
                        place(&mut args, dates.start.as_millisecond()),
                        place(&mut args, dates.end.as_millisecond()),
                    ),
                };
                format!(
                    "SELECT id FROM (SELECT id FROM runs WHERE team = $1 AND project = {project} \
                     AND flow = {flow} {order} LIMIT {most}) AS latest"
                )
            }));
            let condition = format!("r.id IN ({}) ORDER BY r.id DESC", parts.join(" UNION ALL "));
            for run in self.select_runs(&condition, args).await? {
                let facts = &run.record.facts;
                if scope.reaches(&facts.project) {
                    found.entry((facts.project.clone(), facts.flow.clone())).or_default().push(run);
                }
            }
        }
        let of = |(project, flow, dates): &FlowDates<'_>| {
            let mut runs =
                found.remove(&(project.to_string(), flow.to_string())).unwrap_or_default();
            if dates.is_some() {
                runs.retain(|run| !run.record.partial);
                runs.sort_by_key(|run| Reverse(run.record.facts.logical_date));
            }
            runs
        };
        Ok(flows.iter().map(of).collect())
    }
}
