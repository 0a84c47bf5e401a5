//! End-to-end tests. They drive the built binary as a user would, with servers and agents as
//! separate processes on loopback.
//!
//! Two kinds are ignored unless asked for: the `postgres` twins need a server's URL in
//! `$MILLRACE_TEST_POSTGRES`, and `corpus` needs its folder in `$MILLRACE_CORPUS`.

#[macro_use]
mod harness;

mod access;
mod airflow;
mod ajax;
mod alerts;
mod artifacts;
mod audit;
mod azkaban;
mod backfills;
mod boundaries;
mod chaos;
mod check;
mod client;
mod corpus;
mod dependencies;
mod deploy;
mod flows;
mod hive;
mod host;
mod http;
mod identity;
mod import;
mod investigating;
mod literal_values;
mod local;
mod logs;
mod lost_hosts;
mod manual;
mod oozie;
mod operations;
mod overview;
mod passwords;
mod plugins;
mod pools;
mod projects;
mod recovery;
mod rehearse;
mod repair;
mod routes;
mod run_options;
mod servers;
mod sharing;
mod spark;
mod sql;
mod stopping;
mod storage;
mod triggers;
mod type_yaml;
mod ui;
mod upkeep;
mod waits;
