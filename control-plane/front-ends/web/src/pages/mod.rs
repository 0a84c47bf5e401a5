//! The pages, each with its routes.

mod actions;
mod admin;
mod events;
mod flow;
mod job;
mod job_graph;
mod lists;
mod overview;
mod parts;
mod run;
mod sign_in;
mod source;
mod start;
mod timeline;

use axum::Router;
use axum::routing::get;

pub fn routes() -> Router {
    let in_team = [
        overview::routes(),
        lists::routes(),
        flow::routes(),
        source::routes(),
        start::routes(),
        run::routes(),
        job::routes(),
        actions::routes(),
        events::routes(),
        admin::routes(),
    ];
    Router::new()
        .merge(sign_in::routes())
        .merge(admin::routes_of_no_team())
        .route("/ui/teams", get(overview::across_teams))
        .route("/ui/events", get(events::of_all_teams))
        .nest("/ui/teams/{team}", in_team.into_iter().fold(Router::new(), Router::merge))
}
