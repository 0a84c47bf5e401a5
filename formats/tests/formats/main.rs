//! Projects as users write them, and what is made of them.

mod airflow;
mod azkaban;
mod bundles;
mod crontab;
mod import;
mod mistakes;
mod native;
mod oozie;
mod scheduling;
mod schema;
mod support;
mod type_files;
