//! `millrace import`, and crontabs as projects.

mod corpus;
mod crontab;
mod files;
mod live;
