//! The pages, each with its routes.

mod sign_in;

use axum::Router;

pub fn routes() -> Router {
    let in_team: [Router; 0] = [];
    Router::new()
        .merge(sign_in::routes())
        .nest("/ui/teams/{team}", in_team.into_iter().fold(Router::new(), Router::merge))
}
