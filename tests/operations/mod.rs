//! Installing, configuring and watching an installation.

mod config;
mod install;
mod logs;
mod metrics;
mod traces;
