//! The pages on which a team, or the installation, is set up and looked after.

/// The route of a page whose forms post to the page itself. `act` does what one asked for; if that
/// is refused, or has something to show, `show` renders the page with it.
macro_rules! with_forms {
    ($show:path, $act:path) => {{
        use axum::extract::{RawPathParams, Request};
        use $crate::pages::admin::form::Form;
        use $crate::visit::Visit;
        axum::routing::get(async |visit: Visit, path: RawPathParams| {
            let form = Form::blank(&visit.frame, &path);
            $show(visit, form).await
        })
        .post(async |visit: Visit, path: RawPathParams, request: Request| {
            let mut form = Form::read(&visit.frame, &path, request).await?;
            let done = $act(&visit, &form).await;
            match form.settle(&visit.frame, done)? {
                Some((to, message)) => visit.done(&to, message),
                None => {
                    let status = form.status();
                    let mut page = $show(visit, form).await?;
                    *page.status_mut() = status;
                    Ok(page)
                }
            }
        })
    }};
}

mod account;
mod alerts;
mod artifacts;
mod audit;
mod backfills;
mod connections;
mod form;
mod grid;
mod installation;
mod map;
mod members;
mod parts;
mod plugins;
mod pools;
mod projects;
mod reference;
mod retention;
mod schema;
mod settings;
mod tokens;
mod usage;

use axum::Router;

pub fn routes() -> Router {
    let routes = [
        account::routes(),
        alerts::routes(),
        artifacts::routes(),
        audit::routes(),
        backfills::routes(),
        connections::routes(),
        map::routes(),
        members::routes(),
        plugins::routes(),
        pools::routes(),
        projects::routes(),
        reference::routes(),
        retention::routes(),
        settings::routes(),
        tokens::routes(),
        usage::routes(),
    ];
    routes.into_iter().fold(Router::new(), Router::merge)
}

pub fn routes_of_no_team() -> Router {
    account::invitation_routes()
        .merge(installation::routes())
        .merge(retention::installation_routes())
        .nest("/ui/installation", audit::routes())
}
