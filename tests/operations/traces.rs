//! OpenTelemetry traces, decoded as a collector would.

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use reqwest::Method;
use rustix::process::Signal;

use crate::harness::{Database, Server, Site, Web, block_on, until};

/// Its URL, and the spans that it has been sent.
fn collector() -> (String, Arc<Mutex<Vec<Span>>>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let spans = Arc::new(Mutex::new(Vec::new()));
    let kept = spans.clone();
    let take = async move |body: axum::body::Bytes| {
        let sent = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        let scopes = sent.into_iter().flat_map(|resource| resource.scope_spans);
        kept.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    };
    let routes = axum::Router::new().route("/v1/traces", axum::routing::post(take));
    std::thread::spawn(|| {
        block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
        })
    });
    (url, spans)
}

fn sending_to(collector: &str) -> Server {
    let site = Rc::new(Site::new());
    site.server_env.borrow_mut().push(("OTEL_BSP_SCHEDULE_DELAY", "50".into()));
    Server::start_in(site, Database::sqlite(), &["--otlp-endpoint", collector])
}

#[test]
fn a_run_is_a_trace_of_its_attempts_and_a_request_joins_its_callers_trace() {
    let (url, spans) = collector();
    let mut server = sending_to(&url);
    let (team, _agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { load: { run: exit 1, retries: 1 } }").ends("failed");
    let (trace, caller) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    let parent = format!("00-{trace}-{caller}-01");
    team.send(Method::GET, "/pools", |request| request.header("traceparent", parent)).ok();
    let named = |name: &str| {
        Vec::from_iter(spans.lock().unwrap().iter().filter(|span| span.name == name).cloned())
    };
    let route = "GET /api/v1/teams/{team}/pools";
    until("the request's span", || !named(route).is_empty());
    server.stop(Signal::TERM).exits(0);

    let request = &named(route)[0];
    assert_eq!([&request.trace_id, &request.parent_span_id].map(hex::encode), [trace, caller]);
    let (run, attempts) = (&named("run shop/nightly")[0], named("job load"));
    assert_eq!((run.status.as_ref().unwrap().code, attempts.len()), (2, 2));
    for attempt in attempts {
        assert_eq!((&attempt.trace_id, &attempt.parent_span_id), (&run.trace_id, &run.span_id));
    }
    assert!(spans.lock().unwrap().iter().all(|span| !span.name.contains("/sync")));
}

#[test]
fn a_collector_that_refuses_is_reported_and_stops_nothing() {
    let collector = Web::answering("400 Bad Request", "");
    let server = sending_to(&collector.url);
    let team = server.team("sales");
    until("a complaint", || server.process.stream("err").contains("cannot send traces"));
    team.get("/pools").ok();
}
