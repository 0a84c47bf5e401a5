//! Names a line's flow after its command, so that moving the line or changing its time keeps the
//! flow's history.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::import::text::{slug, unique};

/// They run another program, which says more.
const WRAPPERS: [&str; 17] = [
    "sh", "bash", "dash", "zsh", "env", "exec", "flock", "ionice", "nice", "nohup", "sudo", "time",
    "timeout", "perl", "php", "ruby", "node",
];
/// They only prepare for the command that follows.
const PRELUDES: [&str; 8] = ["cd", "source", ".", "export", "test", "[", "sleep", "command"];
const LONGEST_STEM: usize = 40;

/// Such as `backup-3fa21c`. A command that is there again also has its times in the digest.
pub fn name(command: &str, whole: &str, times: &str, taken: &mut HashSet<String>) -> String {
    let stem: String =
        slug(program(command).unwrap_or_default(), "cron").chars().take(LONGEST_STEM).collect();
    let with_digest = |text: &str| format!("{stem}-{}", hex::encode(&Sha256::digest(text)[..3]));
    let first = with_digest(whole);
    unique(
        &if taken.contains(&first) { with_digest(&format!("{times} {whole}")) } else { first },
        taken,
    )
}

/// Without its folder and its ending.
fn program(command: &str) -> Option<&str> {
    command.split([';', '&', '|', '(', '{']).find_map(|step| {
        let words = step.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        let mut files = words
            .filter(|word| !word.starts_with(['-', '>', '<']) && !word.contains('='))
            .map(|word| word.rsplit('/').next().unwrap_or(word));
        let is_passed_over = |file: &&str| {
            WRAPPERS.contains(file)
                || file.starts_with("python")
                || file.ends_with(".lock")
                || file.trim_end_matches(['s', 'm', 'h']).parse::<u64>().is_ok()
        };
        let file = files.find(|file| !is_passed_over(file)).filter(|it| !PRELUDES.contains(it))?;
        Some(file.rsplit_once('.').map_or(file, |(stem, _)| stem))
    })
}
