//! The patterns that a command may watch its output for.

use millrace_flow::params::pattern_mistake;

/// Of one command.
pub const MAX_CAPTURES: usize = 32;
const MAX_PATTERN: usize = 4 << 10;

pub fn check_capture(name: &str, pattern: &str) -> Result<(), String> {
    if pattern.len() > MAX_PATTERN {
        return Err(format!("the capture `{name}` is longer than {MAX_PATTERN} bytes"));
    }
    let built = regex::RegexBuilder::new(pattern).size_limit(2 << 20).build();
    built.map(drop).map_err(|error| {
        let cause = pattern_mistake(&error);
        format!("the capture `{name}` is not a usable pattern: {cause}")
    })
}
