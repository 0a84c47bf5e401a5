//! OpenTelemetry spans, sent over OTLP/HTTP.
//!
//! A run may last days and outlive any server, so no span is kept open: each is made whole as it
//! ends, and a run's ids follow from its UUID.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use axum::http::HeaderMap;
use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::{JobState, RunState};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, IdGenerator, RandomIdGenerator, SpanData, SpanExporter, SpanProcessor,
};
use sha2::{Digest, Sha256};

use crate::health::Trouble;

const PATH: &str = "/v1/traces";
const PARTING_GRACE: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

static SENDER: OnceLock<BatchSpanProcessor> = OnceLock::new();

/// Spans are sent while this lives. It is made and dropped outside any async runtime.
pub struct Traces(());

impl Traces {
    /// `collector` is a base URL, such as `http://collector:4318`.
    pub fn begin(collector: &str) -> anyhow::Result<Self> {
        let base = collector.trim_end_matches('/').trim_end_matches(PATH);
        let http = millrace_protocol::client::http_builder();
        let http = reqwest::blocking::ClientBuilder::from(http).timeout(ANSWER_LIMIT).build()?;
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http();
        let exporter = exporter.with_http_client(http).with_endpoint(format!("{base}{PATH}"));
        let inner = exporter.build().context("cannot send traces")?;
        let mut sender =
            BatchSpanProcessor::builder(Exporter { inner, trouble: Mutex::default() }).build();
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("millrace".into());
        let resource = Resource::builder().with_service_name(name).with_attribute(version);
        sender.set_resource(&resource.build());
        SENDER.set(sender).map(Self).map_err(|_| anyhow!("traces are being sent already"))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        SENDER.get().map(|sender| sender.shutdown_with_timeout(PARTING_GRACE));
    }
}

/// The library's, which would fail in silence.
struct Exporter {
    inner: opentelemetry_otlp::SpanExporter,
    trouble: Mutex<Trouble>,
}

impl std::fmt::Debug for Exporter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the exporter of spans")
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = self.inner.export(batch).await;
        let mut trouble = crate::locked(&self.trouble);
        match &sent {
            Ok(()) => trouble.end("the collector takes traces again"),
            Err(error) => trouble.report(format_args!("cannot send traces: {error}")),
        }
        sent
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

fn span(
    name: String,
    (trace, id, parent): (TraceId, SpanId, SpanId),
    (start_time, end_time): (SystemTime, SystemTime),
    has_failed: bool,
    attributes: Vec<KeyValue>,
) -> SpanData {
    SpanData {
        span_context: SpanContext::new(trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: parent,
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: name.into(),
        start_time,
        end_time,
        attributes,
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if has_failed { Status::error("") } else { Status::Unset },
        instrumentation_scope: InstrumentationScope::builder("millrace").build(),
    }
}

fn on_the_wall((start, end): (Timestamp, Timestamp)) -> (SystemTime, SystemTime) {
    let since_epoch = |at: Timestamp| Duration::from_millis(at.as_millisecond().unsigned_abs());
    (SystemTime::UNIX_EPOCH + since_epoch(start), SystemTime::UNIX_EPOCH + since_epoch(end))
}

/// A run is a trace, and so is each rerun of it.
fn ids_of(run: &RunFacts, reruns: u32) -> (TraceId, SpanId) {
    let digest = Sha256::digest(format!("{} {reruns}", run.uuid));
    let trace = TraceId::from_bytes(std::array::from_fn(|at| digest[at]));
    (trace, SpanId::from_bytes(std::array::from_fn(|at| digest[16 + at])))
}

fn describe(run: &RunFacts, state: &'static str) -> Vec<KeyValue> {
    vec![
        KeyValue::new("millrace.run", run.id),
        KeyValue::new("millrace.team", run.team.clone()),
        KeyValue::new("millrace.project", run.project.clone()),
        KeyValue::new("millrace.flow", run.flow.clone()),
        KeyValue::new("millrace.state", state),
    ]
}

pub(super) fn of_run(run: &RunFacts, reruns: u32, state: RunState, time: (Timestamp, Timestamp)) {
    let Some(sender) = SENDER.get() else { return };
    let (trace, id) = ids_of(run, reruns);
    sender.on_end(span(
        format!("run {}/{}", run.project, run.flow),
        (trace, id, SpanId::INVALID),
        on_the_wall(time),
        state == RunState::Failed,
        describe(run, state.as_str()),
    ));
}

pub(super) fn of_attempt(
    run: &RunFacts,
    reruns: u32,
    (job, attempt): (&str, u32),
    state: JobState,
    time: (Timestamp, Timestamp),
) {
    let Some(sender) = SENDER.get() else { return };
    let (trace, parent) = ids_of(run, reruns);
    let mut attributes = describe(run, state.as_str());
    attributes.push(KeyValue::new("millrace.attempt", i64::from(attempt)));
    sender.on_end(span(
        format!("job {job}"),
        (trace, RandomIdGenerator::default().new_span_id(), parent),
        on_the_wall(time),
        state == JobState::Failed,
        attributes,
    ));
}

pub(super) struct Request {
    sender: &'static BatchSpanProcessor,
    /// Invalid, unless the caller sent a `traceparent`.
    caller: SpanContext,
    began: SystemTime,
}

impl Request {
    /// `None` if traces are off, or the caller's is not sampled.
    pub fn begin(headers: &HeaderMap) -> Option<Self> {
        let sender = SENDER.get()?;
        let parent = headers.get("traceparent").and_then(|value| value.to_str().ok());
        let sent: HashMap<String, String> =
            parent.map(|parent| ("traceparent".into(), parent.into())).into_iter().collect();
        let caller = TraceContextPropagator::new().extract(&sent).span().span_context().clone();
        let is_wanted = caller.is_sampled() || !caller.is_valid();
        is_wanted.then(|| Self { sender, caller, began: SystemTime::now() })
    }

    pub fn end(self, id: &str, (method, route): (&str, &str), status: u16, run: Option<i64>) {
        let (ids, is_called) = (RandomIdGenerator::default(), self.caller.is_valid());
        let trace = if is_called { self.caller.trace_id() } else { ids.new_trace_id() };
        let mut attributes = vec![
            KeyValue::new("http.request.method", method.to_owned()),
            KeyValue::new("http.route", route.to_owned()),
            KeyValue::new("http.response.status_code", i64::from(status)),
            KeyValue::new("millrace.request_id", id.to_owned()),
        ];
        attributes.extend(run.map(|run| KeyValue::new("millrace.run", run)));
        let span = span(
            format!("{method} {route}"),
            (trace, ids.new_span_id(), self.caller.span_id()),
            (self.began, SystemTime::now()),
            status >= 500,
            attributes,
        );
        let kind = SpanKind::Server;
        self.sender.on_end(SpanData { span_kind: kind, parent_span_is_remote: is_called, ..span });
    }
}
