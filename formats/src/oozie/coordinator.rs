//! A coordinator as a flow: its schedule, jobs that wait for its inputs, and then its workflow's
//! jobs. A bundle is a set of them.

use jiff::SignedDuration;
use millrace_flow::el::Time;
use millrace_flow::model::{Catchup, Properties, Schedule};
use millrace_flow::names::excerpt;
use millrace_flow::{Flow, time};

use super::application::{Application, Kind, Loaded};
use super::expression::{Coordinator, Scope};
use super::frequency::{self, Frequency};
use super::paths::join;
use super::reader::Reader;
use super::xml::Element;
use super::{AS_IN_OOZIE, datasets, workflow};
use crate::places::Place;

const ELEMENTS: &str = "parameters controls datasets input-events input-logic output-events action";
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(120);

/// Returns the name of its flow, which a bundle may give.
pub fn load(
    app: &mut Application,
    root: &Element,
    given: &Properties,
    name: Option<&str>,
) -> String {
    let mut reader =
        Reader::new(app, Scope { known: given.clone(), ..Scope::default() }, &root.file);
    root.allow(ELEMENTS, reader.report());
    reader.require_parameters(root, Kind::Coordinator.defaults_file());
    let own_name = reader.name_of(root);
    let mut loaded = reader.app.claim(name.unwrap_or(&own_name), root);

    let zone = reader.attribute(root, "timezone", frequency::zone_name);
    let zone = zone.unwrap_or_else(|| "UTC".into());
    let [start, end] = ["start", "end"].map(|it| reader.attribute(root, it, str::parse::<Time>));
    let mut schedule = start.zip(end).and_then(|it| schedule(&mut reader, root, it, &zone));
    let timeout = controls(&mut reader, root, &mut loaded.flow, schedule.as_mut());
    loaded.places.schedules.push(Place::start_of(&root.file).at(root.line));
    loaded.places.owes_the_past = schedule.as_ref().is_some_and(|it| it.catchup == Catchup::All);
    loaded.flow.schedules.extend(schedule);
    loaded.flow.timezone = Some(zone.clone());

    let epoch = Time { instant: Default::default(), offset: jiff::tz::Offset::UTC };
    reader.scope.coordinator = Some(Coordinator {
        name: own_name,
        start: start.unwrap_or(epoch),
        zone,
        instances: None,
        is_in_uri_template: false,
        inputs: Default::default(),
        outputs: Default::default(),
    });
    loaded.flow.jobs = datasets::read(&mut reader, root, timeout);
    if let Some(at) = root.under("input-events").next()
        && loaded.flow.max_active_runs != Some(Flow::UNLIMITED)
    {
        let message = "a run that waits for its inputs counts against <concurrency> here, so later \
                       runs wait behind it";
        reader.warning(at, message);
    }
    let mut outputs = root.under("output-events");
    if let Some(at) = outputs.find(|it| it.attribute("nocleanup") != Some("true")) {
        reader.warning(at, "a rerun does not delete this <data-out> here; a <prepare> can");
        reader.app.has_outputs = true;
    }
    add_workflow(reader, root, &mut loaded);
    app.keep(loaded)
}

fn add_workflow(mut reader: Reader, root: &Element, loaded: &mut Loaded) -> Option<()> {
    let action = root.required("action", reader.report())?;
    action.allow("workflow info", reader.report());
    action.child("info").inspect(|sla| reader.warning(sla, super::NO_SLA));
    let call = action.required("workflow", reader.report())?;
    call.allow("app-path configuration", reader.report());
    let bound = reader.configuration(call).into_iter().collect();
    let at = call.required("app-path", reader.report())?;
    let (file, _, uri) = reader.definition(at, Kind::Workflow, true)?;
    let definition = reader.app.read(&file)?;
    let mut given = reader.scope.known;
    given.extend(reader.app.is_whole.then(|| (Kind::Workflow.property(), uri)));
    let scope = Scope { known: given.clone(), bound, ..Scope::default() };
    workflow::add(&mut Reader::new(reader.app, scope, &file), &definition, &given, loaded);
    Some(())
}

fn schedule(
    reader: &mut Reader,
    root: &Element,
    (start, end): (Time, Time),
    zone: &str,
) -> Option<Schedule> {
    if end.instant <= start.instant {
        reader.error(root, format!("`end` {end} must be after `start` {start}"));
        return None;
    }
    let mut schedule = Schedule {
        name: "coordinator".into(),
        timezone: zone.into(),
        start: Some(start.instant),
        // Oozie's end is exclusive.
        end: end.instant.checked_sub(SignedDuration::from_secs(1)).ok(),
        catchup: Catchup::All,
        ..Schedule::default()
    };
    match frequency::read(reader, root, start, zone)? {
        Frequency::Every(step, first) => {
            (schedule.every, schedule.start) = (Some(step), Some(first.instant));
        }
        Frequency::Cron(cron) => {
            let used =
                frequency::zone_at(start.offset).map_err(|it| reader.error(root, it)).ok()?;
            let named = time::zone(zone).ok()?;
            let changes = named.following(start.instant).any(|it| it.timestamp() < end.instant);
            if changes || named.to_offset(start.instant) != start.offset {
                let message =
                    format!("{AS_IN_OOZIE}, a cron `frequency` is read in {used}, not {zone}");
                reader.warning(root, message);
            }
            (schedule.cron, schedule.timezone) = (cron, used);
        }
    }
    Some(schedule)
}

/// Returns how long a run waits for its inputs.
fn controls(
    reader: &mut Reader,
    root: &Element,
    flow: &mut Flow,
    schedule: Option<&mut Schedule>,
) -> Option<SignedDuration> {
    let Some(controls) = root.child("controls") else { return Some(DEFAULT_TIMEOUT) };
    controls.allow("timeout concurrency execution throttle", reader.report());
    let mut number = |name: &str| {
        let at = controls.child(name)?;
        let refusal = |it: &str| format!("<{name}> takes a whole number, not `{}`", excerpt(it));
        reader.parsed(at, &at.text, |it| it.parse::<i32>().map_err(|_| refusal(it)))
    };
    let (timeout, concurrency) = (number("timeout"), number("concurrency"));
    match concurrency {
        Some(0) => reader.error(controls, "a <concurrency> of 0 starts nothing; deploy it paused"),
        None | Some(1) => {}
        Some(most) => flow.max_active_runs = Some(most.try_into().unwrap_or(Flow::UNLIMITED)),
    }
    if let Some(at) = controls.child("execution") {
        let order = reader.parsed(at, &at.text, |order| match order {
            "FIFO" => Ok((Catchup::All, None)),
            "LIFO" => Ok((Catchup::All, Some("waiting runs start oldest first"))),
            "LAST_ONLY" => {
                Ok((Catchup::Latest, Some("only times missed in an outage are skipped")))
            }
            "NONE" => Ok((Catchup::None, Some("only times missed in an outage are skipped"))),
            _ => Err("<execution> takes FIFO, LIFO, LAST_ONLY or NONE".into()),
        });
        if let Some((schedule, (catchup, difference))) = schedule.zip(order) {
            schedule.catchup = catchup;
            difference.inspect(|it| reader.warning(at, format!("<execution> differs here: {it}")));
        }
    }
    match timeout {
        None => Some(DEFAULT_TIMEOUT),
        Some(..0) => None,
        Some(minutes) => Some(SignedDuration::from_mins(minutes.clamp(1, 50_000_000).into())),
    }
}

/// Returns the names of its flows.
pub fn load_bundle(app: &mut Application, root: &Element, given: &Properties) -> Vec<String> {
    let mut reader =
        Reader::new(app, Scope { known: given.clone(), ..Scope::default() }, &root.file);
    root.allow("parameters controls coordinator", reader.report());
    reader.require_parameters(root, Kind::Bundle.defaults_file());
    reader.app.bundle_name = Some(reader.name_of(root));
    root.all("controls").for_each(|it| it.allow("kick-off-time", reader.report()));
    if let Some(at) = root.under("controls").find(|it| it.name == "kick-off-time") {
        let written = reader.scope.translate(&at.text).and_then(|it| reader.preview(&it));
        reader.app.kick_off = written.and_then(|it| it.parse::<Time>()).ok().map(|it| it.instant);
        let message = "<kick-off-time> is not read: each coordinator fires from its own `start`";
        reader.warning(at, message);
    }
    let is_alone = root.all("coordinator").count() == 1;
    Vec::from_iter(root.all("coordinator").filter_map(|at| {
        at.allow("app-path configuration", reader.report());
        let name = reader.name_of(at);
        let path = at.required("app-path", reader.report())?;
        let enabled = at.attribute("enabled").and_then(|it| reader.fixed(at, it));
        if enabled.is_some_and(|it| !it.eq_ignore_ascii_case("true")) {
            // It need not exist. If it does, it must not be taken for one that stands alone.
            let uri = reader.scope.translate(&path.text).and_then(|it| reader.preview(&it)).ok()?;
            let beside = is_alone.then(|| join(&reader.folder, Kind::Coordinator.default_file()));
            let file = reader.app.find(Kind::Coordinator, &uri, &reader.folder).or(beside)?;
            reader.app.bundle.size(&file).and_then(|_| reader.app.read(&file));
            return None;
        }
        let (file, _, uri) = reader.definition(path, Kind::Coordinator, is_alone)?;
        let definition = reader.app.read(&file)?;
        let mut given = reader.scope.known.clone();
        given.extend(reader.app.is_whole.then(|| (Kind::Coordinator.property(), uri)));
        for (name, text) in reader.configuration(at) {
            let value =
                reader.preview(&text).map_err(|it| reader.error(at, format!("`{name}`: {it}")));
            given.extend(value.ok().map(|value| (name, value)));
        }
        Some(load(reader.app, &definition, &given, Some(&name)))
    }))
}
