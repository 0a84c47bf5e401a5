//! The commands that need no server of the user's: `check`, `run` and `dev`.

mod attendant;
mod check;
mod dev;
mod dry_run;
mod folders;
mod init;
mod installation;
mod rehearse;
mod run;
mod settings;
mod stand_ins;

pub use check::{CheckArgs, check};
pub use dev::{DevArgs, dev};
pub use init::{InitArgs, SchemaArgs, init, schema};
pub use rehearse::{RehearseArgs, rehearse};
pub use run::{RunArgs, run};
pub use settings::Settings;
