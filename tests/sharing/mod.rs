//! Many teams on one installation: placement, quotas, usage, and declaring it all in a file.

mod apply;
mod placement;
mod quotas;

use crate::harness::{Finished, Server};

/// Runs a client command with the operator's token and these variables.
fn as_operator(server: &Server, args: &[&str], variables: &[(&str, &str)]) -> Finished {
    let mut command = server.site.command(args);
    command.env("MILLRACE_SERVER", &server.url).env("MILLRACE_TOKEN", server.operator().token);
    server.site.spawn(command.envs(variables.iter().copied()), "").finish()
}
