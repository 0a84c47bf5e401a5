//! The command lines in the manual, against the binary's own `--help`.

use std::collections::HashMap;

use regex::Regex;

use super::{Page, assert_none, pages};
use crate::harness::Site;

#[derive(Clone)]
struct Help {
    commands: Vec<String>,
    /// Whether each takes a value.
    flags: HashMap<String, bool>,
}

struct Binary {
    site: Site,
    helps: HashMap<Vec<String>, Help>,
}

impl Binary {
    fn new() -> Self {
        Self { site: Site::new(), helps: HashMap::new() }
    }

    fn help(&mut self, command: &[String]) -> Help {
        let ask = || {
            let args = Vec::from_iter(command.iter().map(String::as_str).chain(["--help"]));
            let text = self.site.millrace(&args).exits(0).stdout;
            let listed = text.split("\n\n").filter(|part| part.starts_with("Commands:"));
            let names = listed.flat_map(str::lines).filter_map(|line| {
                line.strip_prefix("  ")?.split(' ').next().filter(|name| !name.is_empty())
            });
            let flag = Regex::new(r"(?m)^  (?:-\w, |    )(--[\w-]+)( <)?").unwrap();
            let flags = flag.captures_iter(&text).map(|it| (it[1].into(), it.get(2).is_some()));
            Help { commands: names.map(Into::into).collect(), flags: flags.collect() }
        };
        self.helps.entry(command.to_vec()).or_insert_with(ask).clone()
    }

    /// `words` follow `millrace`. One in capitals stands for any command.
    fn fault(&mut self, words: &[String]) -> Option<String> {
        let (mut command, mut words) = (Vec::new(), words.iter());
        let mut help = self.help(&command);
        while let Some(word) = words.next() {
            let word = word.trim_matches(['[', ']']);
            if word.starts_with("--") {
                let Some(&has_value) = help.flags.get(word.split('=').next().unwrap()) else {
                    return Some(format!("there is no flag {word}"));
                };
                if has_value && !word.contains('=') {
                    words.next();
                }
            } else if help.commands.iter().any(|name| name == word) {
                command.push(word.to_owned());
                help = self.help(&command);
            } else if !help.commands.is_empty() {
                let is_a_name = word.starts_with(|it: char| it.is_ascii_lowercase());
                return is_a_name.then(|| format!("there is no command {word}"));
            }
        }
        None
    }
}

/// The simple commands of a script, as words, without what only leads up to the program.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let script = Regex::new(r#""[^"\n]*"|'[^'\n]*'"#).unwrap().replace_all(&script, "TEXT");
    let script = Regex::new(r"(?m)(^|\s)#.*").unwrap().replace_all(&script, "");
    let lead = Regex::new(r"^\s*(\$ |\w+=\S*\s+|sudo( -u \S+)? )*").unwrap();
    let commands = script.split(['\n', '|', ';', '&', '(', ')']).map(|command| {
        Vec::from_iter(lead.replace(command, "").split_whitespace().map(String::from))
    });
    commands.collect()
}

/// The arguments of each call of Millrace. Prose may leave the program out, as in `deploy --paused`.
fn calls(page: &Page, commands: &[String]) -> Vec<Vec<String>> {
    let is_shell = |language: &str| ["", "sh", "console"].contains(&language);
    let blocks = page.blocks.iter().filter(|it| is_shell(&it.language)).map(|it| it.text.clone());
    let spans = page.prose.split('`').skip(1).step_by(2).map(|span| {
        let is_short =
            span.contains(" --") && commands.iter().any(|it| span.starts_with(&format!("{it} ")));
        format!("{}{}", if is_short { "millrace " } else { "" }, span.replace('\n', " "))
    });
    let all = blocks.chain(spans).filter(|text| text.contains("millrace"));
    let all = all.flat_map(|text| simple_commands(&text));
    all.filter(|words| words.first().is_some_and(|it| it == "millrace"))
        .map(|it| it[1..].to_vec())
        .collect()
}

#[test]
fn every_command_line_in_the_manual_names_real_commands_and_flags() {
    let mut binary = Binary::new();
    let (commands, mut faults, mut checked) = (binary.help(&[]).commands, Vec::new(), 0);
    for page in pages() {
        for words in calls(&page, &commands) {
            let place = format!("{}: millrace {}", page.path.display(), words.join(" "));
            faults.extend(binary.fault(&words).map(|fault| format!("{place}: {fault}")));
            checked += 1;
        }
    }
    assert_none(&faults);
    assert!(checked > 100, "only {checked} command lines were found");
}

#[test]
fn a_wrong_command_or_flag_would_be_noticed() {
    let mut binary = Binary::new();
    let mut fault = |line| binary.fault(&simple_commands(line)[0][1..]);
    assert_eq!(fault("A=b millrace --team dw pool drain main \\\n --agent 'a | b' # --no"), None);
    assert_eq!(fault("millrace pool drown main").unwrap(), "there is no command drown");
    assert_eq!(fault("$ millrace pool drain main --all").unwrap(), "there is no flag --all");
}
