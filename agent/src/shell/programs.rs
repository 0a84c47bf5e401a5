//! Which programs parse their arguments or their input again.
//!
//! Commands are judged with their values in place, since a value can itself be `sh` or `-c`.

use super::rule::{Rule, VARIABLE_NAME};
use super::skeleton::has_value;

const SHELLS: &[&str] =
    &["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "rbash", "csh", "tcsh", "fish"];
/// They run a command given as arguments. Their options are not parsed: any later word may be it.
const WRAPPERS: &[&str] = &[
    "builtin",
    "busybox",
    "chroot",
    "chrt",
    "command",
    "conda",
    "doas",
    "docker",
    "env",
    "exec",
    "find",
    "flock",
    "gosu",
    "ionice",
    "kubectl",
    "nice",
    "nohup",
    "nsenter",
    "podman",
    "poetry",
    "setpriv",
    "setsid",
    "sshpass",
    "stdbuf",
    "strace",
    "sudo",
    "systemd-run",
    "taskset",
    "time",
    "timeout",
    "unshare",
    "uv",
    "xargs",
];
/// They hand their arguments to a shell.
const JOINERS: &[&str] = &["eval", "parallel", "pdsh", "screen", "tmux", "watch"];
/// They start a shell, for their arguments or else for their input.
const SHELL_STARTERS: &[&str] = &["at", "batch", "crontab", "runuser", "script", "sg", "su"];

const SHELL_SCRIPT: Rule = Rule::Code("in a script that another shell parses");
pub(super) const SHELL_INPUT: Rule = Rule::Code("in text that a shell reads as its script");
const PROGRAM_TEXT: Rule = Rule::Plain("in the text of a program that an interpreter parses");

/// What a word that is a process substitution stands for.
pub(super) const PIPE_FILE: &str = "/dev/fd/63";

/// One argument, without its quotes.
#[derive(Clone)]
pub(super) struct Word {
    /// With placeholders.
    pub(super) hollow: String,
    /// With values.
    pub(super) text: String,
}

impl Word {
    /// The program that it names, without folder or version.
    pub(super) fn program(&self) -> &str {
        let file = self.text.rsplit('/').next().unwrap_or_default();
        let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if unversioned.is_empty() { file } else { unversioned }
    }

    /// Whether an expansion gives the program's name, and not only its folder.
    fn hides_program(&self) -> bool {
        let file = self.hollow.rsplit('/').next().unwrap_or_default();
        self.hollow.contains('$') && file.contains(['$', '}', ')', '`'])
    }

    /// Whether it is a cluster of short options with one of `letters`.
    pub(super) fn has_flag(&self, letters: &str) -> bool {
        let cluster = self.text.strip_prefix('-').unwrap_or_default();
        cluster.chars().take_while(char::is_ascii_alphanumeric).any(|c| letters.contains(c))
    }

    fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    /// For a word that names a variable, whose subscript the shell would evaluate.
    pub(super) fn name_rule(&self) -> Rule {
        let name = self.hollow.split('=').next().unwrap_or_default();
        if name
            .split_once('[')
            .is_some_and(|(_, subscript)| has_value(subscript) || subscript.contains('$'))
        {
            Rule::Integer
        } else {
            VARIABLE_NAME
        }
    }
}

pub(super) struct Reading {
    /// One for each word.
    pub(super) arguments: Vec<Rule>,
    pub(super) input: Rule,
}

/// The index of the word that names the builtin or program, past `command` and the like.
pub(super) fn head(words: &[Word]) -> usize {
    let is_lead =
        |word: &&Word| word.is_option() || ["builtin", "command", "time"].contains(&&*word.text);
    words.iter().take_while(is_lead).count()
}

pub(super) fn read(words: &[Word]) -> Reading {
    let mut reading = Reading { arguments: vec![Rule::Any; words.len()], input: Rule::Any };
    let head = head(words);
    reading.builtin(words, head);
    let mut wrappers: Vec<&str> = Vec::new();
    for (index, word) in words.iter().enumerate().skip(head) {
        let (program, next) = (word.program(), index + 1);
        let may_run = index == head || !wrappers.is_empty();
        let behind = |wrapper| wrappers.contains(&wrapper);
        let is_shell =
            SHELLS.contains(&program) || ["$SHELL", "${SHELL}", "$BASH"].contains(&program);
        if is_shell || may_run && word.hides_program() {
            let input = reading.shell(words, next, behind("xargs"));
            if is_shell && may_run {
                reading.input = reading.input.max(input);
            }
        }
        if !may_run {
            continue;
        }
        match program {
            "ssh" => return reading.ssh(words, next),
            _ if JOINERS.contains(&program) || SHELL_STARTERS.contains(&program) => {
                if SHELL_STARTERS.contains(&program) {
                    reading.input = SHELL_INPUT;
                }
                reading.restrict_from(
                    next,
                    Rule::Code("in text that `eval`, `su` or the like parses again"),
                );
                break;
            }
            _ if starts_shell(program, words, next) => {
                reading.input = SHELL_INPUT;
                reading.restrict_from(next, SHELL_SCRIPT);
                break;
            }
            "python" => reading.interpreter(words, next, "c", "WX"),
            "perl" | "ruby" => reading.interpreter(words, next, "eE", "I"),
            "node" => reading.interpreter(words, next, "ep", "r"),
            "awk" | "gawk" | "mawk" => reading.awk(words, next),
            _ if WRAPPERS.contains(&program) && !behind(program) => wrappers.push(program),
            _ => {}
        }
    }
    reading
}

/// Whether a wrapper's own options, from `start`, make it split or parse the rest.
fn starts_shell(wrapper: &str, words: &[Word], start: usize) -> bool {
    let (options, short, long): (_, _, &[&str]) = match wrapper {
        "env" => (start..first_operand(words, start, "Cu"), "S", &["--s"]),
        "sudo" => (start..first_operand(words, start, "CDghpRTUu"), "is", &["--login", "--shell"]),
        "flock" => {
            let after_file = first_operand(words, start, "Ew") + 1;
            (start..words.len().min(after_file + 1), "c", &["--command"])
        }
        _ => return false,
    };
    let asks =
        |word: &Word| word.has_flag(short) || long.iter().any(|it| word.text.starts_with(it));
    words[options].iter().any(asks)
}

/// The index of the first word from `start` that is neither an option nor the value of one.
/// `valued` holds the short options that take a value.
pub(super) fn first_operand(words: &[Word], start: usize, valued: &str) -> usize {
    let mut index = start;
    while let Some(word) = words.get(index).filter(|word| word.text.len() > 1) {
        let letters = match word.text.strip_prefix(['-', '+']) {
            Some("-") => return index + 1,
            Some(letters) => letters,
            None => break,
        };
        let takes_next = match letters.strip_prefix('-') {
            Some(long) => ["rcfile", "init-file", "user"].contains(&long),
            None => letters.find(|c| valued.contains(c)) == Some(letters.len() - 1),
        };
        index += 1 + usize::from(takes_next);
    }
    index.min(words.len())
}

fn is_input(script: Option<&Word>) -> bool {
    script.is_none_or(|word| {
        ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].contains(&&*word.text)
    })
}

impl Reading {
    pub(super) fn restrict(&mut self, index: usize, rule: Rule) {
        if let Some(known) = self.arguments.get_mut(index) {
            *known = rule.max(*known);
        }
    }

    pub(super) fn restrict_from(&mut self, start: usize, rule: Rule) {
        (start..self.arguments.len()).for_each(|index| self.restrict(index, rule));
    }

    /// Returns the rule for the shell's input.
    fn shell(&mut self, words: &[Word], start: usize, behind_xargs: bool) -> Rule {
        let mut operand = first_operand(words, start, "oO");
        let options = &words[start..operand];
        let has_script =
            options.iter().any(|word| word.has_flag("c") || word.text.starts_with("--command"));
        if has_script {
            // In `-oc pipefail SCRIPT` the cluster takes a word that `first_operand` cannot see.
            let inner = |word: &&Word| word.has_flag("oO") && !word.text.ends_with(['o', 'O']);
            operand += options.iter().filter(inner).count();
            operand += usize::from(words.get(operand).is_some_and(|word| word.text == "-"));
            (start..=operand).for_each(|index| self.restrict(index, SHELL_SCRIPT));
            // xargs can make its input the script, or part of it.
            let replaces = words[..start]
                .iter()
                .any(|word| word.has_flag("Ii") || word.text.starts_with("--replace"));
            return if behind_xargs && (replaces || operand >= words.len()) {
                SHELL_INPUT
            } else {
                Rule::Any
            };
        }
        if options.iter().any(|word| word.has_flag("s")) {
            SHELL_INPUT
        } else {
            self.script_file(words, operand, SHELL_INPUT)
        }
    }

    /// Applies `rule` to the pipe that the script comes from, or returns it if that is the input.
    pub(super) fn script_file(&mut self, words: &[Word], index: usize, rule: Rule) -> Rule {
        if words.get(index).is_some_and(|word| word.text == PIPE_FILE) {
            self.restrict(index, rule);
        }
        if is_input(words.get(index)) { rule } else { Rule::Any }
    }

    fn ssh(mut self, words: &[Word], start: usize) -> Self {
        const VALUED: &str = "BbcDEeFIiJLlmOoPpQRSWw";
        self.restrict_from(
            start,
            Rule::Code("an argument of `ssh`, which the remote shell parses"),
        );
        let command = first_operand(words, first_operand(words, start, VALUED) + 1, VALUED);
        let script =
            words[command..].iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        let mut remote = script.split(|c: char| c.is_whitespace() || ";|&()'\"".contains(c));
        let reads_script = |word: &str| {
            let program = word.rsplit('/').next().unwrap_or_default();
            SHELLS.contains(&program)
                || SHELL_STARTERS.contains(&program)
                || ["ssh", "sudo"].contains(&program)
        };
        if script.is_empty() || remote.any(reads_script) {
            self.input = SHELL_INPUT;
        }
        self
    }

    /// `inline` holds the short options whose value is the program, `valued` the others with one.
    fn interpreter(&mut self, words: &[Word], start: usize, inline: &str, valued: &str) {
        let operand = first_operand(words, start, &[inline, valued].concat());
        let mut has_program = false;
        for (index, word) in words.iter().enumerate().take(operand).skip(start) {
            has_program |= word.has_flag("m");
            if word.has_flag(inline) || word.text.starts_with("--eval") {
                has_program = true;
                let is_attached =
                    !word.text.ends_with(|c| inline.contains(c)) && word.text != "--eval";
                self.restrict(index, PROGRAM_TEXT);
                self.restrict(index + usize::from(!is_attached), PROGRAM_TEXT);
                // For Python the rest are the program's own arguments.
                if inline == "c" {
                    break;
                }
            }
        }
        if !has_program {
            self.input = self.script_file(words, operand, PROGRAM_TEXT).max(self.input);
        }
    }

    fn awk(&mut self, words: &[Word], start: usize) {
        let operand = first_operand(words, start, "Ffv");
        if !words[start..operand].iter().any(|word| word.text.starts_with("-f")) {
            self.restrict(operand, PROGRAM_TEXT);
        }
    }
}
