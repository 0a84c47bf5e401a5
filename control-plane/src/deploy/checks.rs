//! What only a server can say about a project: whether what it names exists, whether what it asks
//! for can be met, and whether it closes a cycle between flows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::graph::Graph;
use millrace_flow::links::{FlowId, LinkKind};
use millrace_flow::model::{Dialect, StartOn};
use millrace_flow::names::suggestion;
use millrace_flow::{Flow, Job, params};

use crate::scheduler::Surroundings;

const MOST_FINDINGS: usize = 200;
const MOST_CYCLES: usize = 10;

pub struct Checks<'a> {
    pub team: &'a str,
    pub project: &'a str,
    pub flows: &'a BTreeMap<String, Arc<Graph>>,
    /// Knows where each flow and job was written.
    pub source: &'a millrace_formats::Project,
    pub around: &'a Surroundings,
}

#[derive(Clone, Copy)]
enum At<'a> {
    Flow,
    StartOn,
    Job(&'a Job),
}

/// Each flow that this one names, how, and where.
fn links<'a>(id: &FlowId, flow: &'a Flow) -> Vec<(FlowId, LinkKind, At<'a>)> {
    let starts = flow.links().take_while(|(_, kind)| *kind == LinkKind::StartsOn);
    let jobs = flow.jobs.iter().filter_map(|job| Some((job.linked_flow()?, At::Job(job))));
    let links = starts.map(|link| (link, At::StartOn)).chain(jobs);
    links.map(|((name, kind), at)| (name.seen_from(id), kind, at)).collect()
}

/// Whether its templates seem ready for a missing name. In doubt there is no warning.
fn has_fallback(job: &Job) -> bool {
    let text = serde_json::to_string(&(&job.with, &job.env)).unwrap_or_default();
    ["default(", " defined", " undefined"].iter().any(|sign| text.contains(sign))
}

impl Checks<'_> {
    fn id(&self, flow: &str) -> FlowId {
        FlowId::new(self.team, self.project, flow)
    }

    /// A flow as it would be after this deploy, if `team` may depend on it.
    fn visible(&self, id: &FlowId, team: &str) -> Option<&Graph> {
        let flows = match (&*id.team, &*id.project) == (self.team, self.project) {
            true => self.flows,
            false => &self.around.projects.get(&(id.team.clone(), id.project.clone()))?.flows,
        };
        flows.get(&id.flow).map(Arc::as_ref).filter(|it| it.flow().is_visible(&id.team, team))
    }

    fn finding(&self, severity: Severity, flow: &str, at: At<'_>, message: String) -> Diagnostic {
        let (file, line) = match at {
            At::Flow => (self.source.place_of(flow, None).0, 1),
            At::StartOn => self.source.place_of(flow, None),
            At::Job(job) => self.source.place_of(flow, Some(&job.name)),
        };
        Diagnostic { severity, file: file.to_owned(), line, message }
    }

    /// The flows that must have run for a date before this one can.
    fn upstream(&self, id: &FlowId) -> Vec<FlowId> {
        let links = self.visible(id, &id.team).into_iter().flat_map(Graph::links);
        let same_date =
            links.filter(|(_, kind)| matches!(kind, LinkKind::StartsOn | LinkKind::Waits));
        let others = same_date.map(|(name, _)| name.seen_from(id));
        others.filter(|other| self.visible(other, &id.team).is_some()).collect()
    }

    pub fn cycles(&self) -> Vec<Diagnostic> {
        // A flow's place on the path, until all that lies upstream of it has been searched.
        let mut places: HashMap<FlowId, Option<usize>> = HashMap::new();
        let mut path: Vec<(FlowId, Vec<FlowId>)> = Vec::new();
        let (mut starts, mut found) = (self.flows.keys().map(|flow| self.id(flow)), Vec::new());
        while found.len() < MOST_CYCLES {
            let next = match path.last_mut() {
                Some((_, unsearched)) => unsearched.pop(),
                None => starts.next(),
            };
            match next.map(|next| (places.get(&next).copied(), next)) {
                Some((Some(Some(place)), _)) => {
                    found.extend(self.refuse_cycle(path[place..].iter().map(|it| &it.0).collect()));
                }
                Some((Some(None), _)) => {}
                Some((None, next)) => {
                    places.insert(next.clone(), Some(path.len()));
                    path.push((next.clone(), self.upstream(&next)));
                }
                None => match path.pop() {
                    Some((searched, _)) => drop(places.insert(searched, None)),
                    None => break,
                },
            }
        }
        found
    }

    fn refuse_cycle(&self, mut cycle: Vec<&FlowId>) -> Option<Diagnostic> {
        let own = cycle.iter().position(|id| **id == self.id(&id.flow))?;
        cycle.rotate_left(own);
        cycle.push(cycle[0]);
        let mut names = Vec::from_iter(cycle.iter().map(|id| match self.visible(id, self.team) {
            Some(_) => id.as_named_by(self.team),
            None => "(not visible to this team)".to_owned(),
        }));
        if names.len() > 2 {
            names.dedup();
        }
        let closes = |(other, kind, _): &(FlowId, LinkKind, At<'_>)| {
            other == cycle[1] && matches!(kind, LinkKind::StartsOn | LinkKind::Waits)
        };
        let (.., at) =
            links(cycle[0], self.flows[&cycle[0].flow].flow()).into_iter().find(closes)?;
        let message = format!(
            "these flows form a cycle, each depending on the next for the same date: {}; \
             remove a link, or wait for an earlier date with `from` and `to`",
            names.join(" -> ")
        );
        Some(self.finding(Severity::Error, &cycle[0].flow, at, message))
    }

    /// The first use, in each flow, of each pool that an admin has not allowed the project.
    pub fn forbidden_pools(&self) -> Vec<Diagnostic> {
        let in_flow = |flow: &Flow| {
            let of_jobs = flow.jobs.iter().map(|job| (At::Job(job), &job.pool));
            let mut seen = HashSet::new();
            let uses = [(At::Flow, &flow.pool)].into_iter().chain(of_jobs);
            Vec::from_iter(uses.filter_map(|(at, pool)| {
                let refusal = self.around.forbidden_pools.get(pool.as_ref()?)?;
                let finding = || self.finding(Severity::Error, &flow.name, at, refusal.clone());
                seen.insert(refusal).then(finding)
            }))
        };
        self.flows.values().flat_map(|graph| in_flow(graph.flow())).take(MOST_FINDINGS).collect()
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for (name, graph) in self.flows {
            let mut said = HashSet::new();
            let mut warn = |at: At<'_>, message: String| {
                if found.len() < MOST_FINDINGS && said.insert(message.clone()) {
                    found.push(self.finding(Severity::Warning, name, at, message));
                }
            };
            self.check_names(graph.flow(), &mut warn);
            self.check_values(graph, &mut warn);
            self.check_demand(graph.flow(), &mut warn);
        }
        found.extend(self.check_schedules().take(MOST_FINDINGS));
        found
    }

    fn check_names(&self, flow: &Flow, warn: &mut impl FnMut(At<'_>, String)) {
        let Surroundings { pools, limits, connections, secrets, .. } = self.around;
        for (other, _, at) in links(&self.id(&flow.name), flow) {
            if self.visible(&other, self.team).is_none() {
                let name = other.as_named_by(self.team);
                let or_hidden = " or does not list this team in `visible_to`";
                let or_hidden = if other.team == self.team { "" } else { or_hidden };
                warn(at, format!("flow `{name}` is not deployed{or_hidden}"));
            }
        }
        for cause in &flow.start_on {
            if let StartOn::Webhook { name, secret, .. } = cause
                && !secrets.contains(secret)
            {
                let effect = format!("so webhook `{name}` refuses every call");
                warn(At::StartOn, format!("the team has no secret `{secret}`, {effect}"));
            }
        }
        let of_jobs =
            flow.jobs.iter().map(|job| (At::Job(job), &job.pool, &job.notify, &job.connection));
        for (at, pool, notify, connection) in
            [(At::Flow, &flow.pool, &flow.notify, &None)].into_iter().chain(of_jobs)
        {
            if let Some(Err(refusal)) = pool.as_ref().and_then(|name| pools.get(name)) {
                warn(at, refusal.clone());
            }
            let (mail, named): (Vec<_>, Vec<_>) =
                notify.values().flatten().partition(|it| millrace_flow::names::is_mail(it));
            if !mail.is_empty() && !self.around.can_send_mail {
                warn(
                    at,
                    "no mail is sent until the team has an SMTP connection named `mail`".into(),
                );
            }
            let named = named.into_iter().chain(connection);
            for name in named.filter(|name| !connections.contains(*name)) {
                let hint = suggestion(name, connections.iter().map(String::as_str));
                warn(at, format!("the team has no connection `{name}`{hint}"));
            }
        }
        for (job, name) in
            flow.jobs.iter().flat_map(|job| job.limits.iter().map(move |it| (job, it)))
        {
            let cause = match limits.get(name) {
                None => format!("the team has no limit `{name}`"),
                Some(0) => format!("a job needs 1 place of the limit `{name}`, which allows 0"),
                Some(_) => continue,
            };
            warn(
                At::Job(job),
                format!("{cause}; its jobs wait until `millrace limit set {name} N`"),
            );
        }
    }

    /// Variables and secrets that are not set would otherwise show only when the job runs.
    fn check_values(&self, graph: &Graph, warn: &mut impl FnMut(At<'_>, String)) {
        let Surroundings { vars, secrets, .. } = self.around;
        let (flow, mut said) = (graph.flow(), HashSet::new());
        for (index, job) in flow.jobs.iter().enumerate().filter(|_| flow.dialect == Dialect::Native)
        {
            let named = graph.references(index);
            let kinds = [
                ("variable", "var", &named.vars, vars),
                ("secret", "secret", &named.secrets, secrets),
            ];
            for (kind, command, named, set) in kinds {
                if named.is_subset(set) || has_fallback(job) {
                    continue;
                }
                for name in named.difference(set) {
                    if said.len() < MOST_FINDINGS && said.insert((kind, name)) {
                        let hint = match suggestion(name, set.iter().map(String::as_str)) {
                            hint if hint.is_empty() => {
                                format!("; `millrace {command} set` makes one")
                            }
                            hint => hint,
                        };
                        warn(At::Job(job), format!("the team has no {kind} `{name}`{hint}"));
                    }
                }
            }
        }
    }

    /// What holds a job back, and how many at once each allows. Those that allow none are left out:
    /// a pool's agents may be yet to come, and a limit of 0 has its own warning.
    fn bounds(&self, flow: &Flow, job: &Job) -> Vec<(u32, String)> {
        let Surroundings { pools, limits, default_pool, .. } = self.around;
        let pool = job.pool.as_ref().or(flow.pool.as_ref()).or(default_pool.as_ref());
        let pool =
            pool.filter(|_| job.needs_agent()).and_then(|name| pools.get(name)?.as_ref().ok());
        let pool = pool
            .map(|(name, slots)| (*slots, format!("pool `{name}` has {slots} slots connected")));
        let limits = job.limits.iter().filter_map(|name| {
            limits.get(name).map(|size| (*size, format!("the limit `{name}` allows {size}")))
        });
        limits.chain(pool).filter(|(most, _)| *most > 0).collect()
    }

    fn check_demand(&self, flow: &Flow, warn: &mut impl FnMut(At<'_>, String)) {
        let mut check = |at: At<'_>, key: &str, asked: Option<u32>, bounds: &[(u32, String)]| {
            if let (Some(asked), Some((most, bound))) = (asked, bounds.iter().min())
                && asked > *most
            {
                warn(
                    at,
                    format!("`{key}` is {asked}, but {bound}, so no more than that work at once"),
                );
            }
        };
        let mut shared: Option<Vec<_>> = None;
        for job in flow.jobs.iter().filter(|job| job.needs_agent() || !job.limits.is_empty()) {
            let bounds = self.bounds(flow, job);
            check(At::Job(job), "max_parallel", job.max_parallel, &bounds);
            shared.get_or_insert_with(|| bounds.clone()).retain(|bound| bounds.contains(bound));
        }
        let shared = shared.unwrap_or_default();
        // One that a parameter replaces is only a default, which nobody has asked for.
        let asked = flow.max_parallel.filter(|_| flow.max_parallel_param.is_none());
        check(At::Flow, "max_parallel", asked, &shared);
        let asked = flow.max_active_runs.filter(|&most| most != Flow::UNLIMITED);
        check(At::Flow, "max_active_runs", asked, &shared);
    }

    /// What this version does to the schedules that were made over REST.
    fn check_schedules(&self) -> impl Iterator<Item = Diagnostic> {
        self.around.schedules.iter().filter_map(|record| {
            let fate = match self.flows.get(&record.flow).map(|graph| graph.flow()) {
                None => "is deleted with its flow".to_owned(),
                Some(flow) => match params::resolve(flow, &record.spec.params) {
                    Err(mistakes) => format!("can start no run now: {}", mistakes.join("; ")),
                    Ok(_) if flow.schedules.iter().any(|it| it.name == record.spec.name) => {
                        "has the name of one in the file, and both fire".to_owned()
                    }
                    Ok(_) => return None,
                },
            };
            let (id, name, flow) = (record.id, &record.spec.name, &record.flow);
            let message = format!("schedule {id} (`{name}` of `{flow}`), made over REST, {fate}");
            Some(self.finding(Severity::Warning, flow, At::Flow, message))
        })
    }
}
