//! Recognises passwords that are spelled out, and not stored as secrets.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use crate::context::RunFacts;
use crate::graph::{Graph, JobIndex};
use crate::json::as_text;
use crate::model::Properties;
use crate::options::RunOptions;
use crate::urls;

pub const HIDDEN: &str = "***";
const WORDS: &str = "password|passwd|passphrase|pwd|secret|token|[._-]pass\
    |(?:api|access|account|private|secret)[._-]?key";
/// A shorter password is in too many texts by chance.
const SHORTEST: usize = 4;
/// Bounds the searching. With as many, every text is taken to hold one.
const MOST: usize = 200;

fn is_password_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("(?i-u:{WORDS}|authorization)$|_X$")).expect("the pattern is sound")
    });
    NAME.is_match(name)
}

/// Whether a setting seems to spell out a password, going by its name or by its value.
pub fn holds_password(name: &str, value: &str) -> bool {
    !in_setting(name, value).is_empty()
}

fn in_setting<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        let (words, others) = (format!("(?i-u:{WORDS})"), r"(?: (?:\\\n|.)*)?\s");
        let (word, not_an_option) = (r#"['"]?([^\s$'"][^\s'"]*)"#, r#"['"]?([^\s$'"-][^\s'"]*)"#);
        let forms = [
            format!(r#"{words}(?:=|['"]?: ?)['"]?([^\s$'"&;][^\s'"&;]*)"#),
            format!(r#"(?:^|[\s='"])-[a-zA-Z0-9._-]*{words}['"]? +{not_an_option}"#),
            format!("Bearer +{word}"),
            format!(r"(?-u:\b)mysql\w*{others}-p{word}"),
            format!(r"(?-u:\b)beeline{others}-p +{not_an_option}"),
            format!(r#"(?-u:\b)curl{others}(?:-u|--user) +['"]?[^\s:]+:{word}"#),
            r#"(?-u:\b)sqlplus(?: +-\w+)* +['"]?\w+/([^\s$'"@]+)"#.to_owned(),
            // The step of `prepare`, whose words are names and values in turns.
            format!(r"\d configuration(?: .*)? \S*{words} {word}"),
        ];
        Regex::new(&forms.join("|")).expect("the pattern is sound")
    });
    let value = value.trim();
    if ["", "true", "false"].contains(&value) {
        return Vec::new();
    } else if is_password_name(name) && !value.starts_with("${") {
        return vec![value];
    }
    let in_forms = FORMS.captures_iter(value).filter_map(|it| it.iter().skip(1).flatten().next());
    let in_urls = urls::passwords(value).into_iter().filter(|it| !it.starts_with('$'));
    in_forms.map(|it| it.as_str()).chain(in_urls).take(MOST).collect()
}

#[derive(Debug, Default)]
pub struct Passwords(IndexSet<String>);

impl Passwords {
    pub fn in_value(name: &str, value: &Value) -> Self {
        let mut found = Self::default();
        found.add_value(name, value);
        found
    }

    /// Those that any job of a run may use.
    pub fn of_run(graph: &Graph, facts: &RunFacts, options: &RunOptions) -> Self {
        let mut found = Self::default();
        facts.params.iter().for_each(|(name, value)| found.add_value(name, value));
        let inherited = graph.flow().scopes.iter().map(|scope| &scope.values);
        inherited.chain(options.properties.values()).for_each(|it| found.add_properties(it));
        found
    }

    /// Those that one job has besides.
    pub fn of_job(graph: &Graph, job: JobIndex, item: Option<&Value>) -> Self {
        let mut found = Self::in_value("", item.unwrap_or(&Value::Null));
        graph.with_groups(job).for_each(|it| found.add_properties(&graph.job(it).properties));
        found
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// However one was quoted or split.
    pub fn are_in(&self, text: &str) -> bool {
        let is_there = |trace: &str| match trace.len() {
            SHORTEST.. => text.contains(trace),
            _ => text.split(is_separator).any(|word| word == trace),
        };
        self.0.len() >= MOST || self.0.iter().any(|password| is_there(trace(password)))
    }

    /// For a message, which may quote one escaped or cut short.
    pub fn mask(&self, mut text: String) -> String {
        for password in self.0.iter().filter(|it| it.len() >= SHORTEST) {
            let trace = trace(password);
            let quoted = match text.contains(password.as_str()) {
                true => Some(password.as_str()),
                false if trace.len() < SHORTEST => None,
                false => text.split(is_separator).find(|word| word.contains(trace)),
            };
            if let Some(quoted) = quoted {
                text = text.replace(quoted, HIDDEN);
            }
        }
        text
    }

    fn add(&mut self, name: &str, text: &str) {
        if self.0.len() < MOST {
            self.0.extend(in_setting(name, text).into_iter().map(str::to_owned));
        }
    }

    fn add_properties(&mut self, properties: &Properties) {
        properties.iter().for_each(|(name, value)| self.add(name, value));
    }

    fn add_value(&mut self, name: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(fields) => fields.iter().for_each(|(key, it)| {
                self.add_value(if is_password_name(name) { name } else { key }, it)
            }),
            Value::Array(values) => {
                values.iter().for_each(|it| self.add_value(name, it));
                // An option and its value are apart.
                let words = values.iter().filter(|it| !it.is_array() && !it.is_object());
                self.add("", &Vec::from_iter(words.map(as_text)).join(" "));
            }
            value => self.add(name, &as_text(value)),
        }
    }
}

fn is_separator(character: char) -> bool {
    !character.is_alphanumeric()
}

/// The start of a password's longest word, which no quoting or splitting changes.
fn trace(password: &str) -> &str {
    let words = password.split(is_separator).filter(|word| !word.is_empty());
    let longest = words.max_by_key(|word| word.len()).unwrap_or(password);
    &longest[..longest.floor_char_boundary(16)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_usual_ways_to_write_one_are_recognised() {
        for command in [
            "run --password hush",
            "run --db-password hush",
            "run '-password' 'hush'",
            "run -Dftp.pass=hush",
            "PGPASSWORD=hush psql",
            r#"curl -d '{"password": "hush"}' x"#,
            "curl -u ann:hush x",
            "psql postgres://ann:hush@db/x",
            "psql postgres://:hush@db/x",
            "curl -H 'Authorization: Bearer hush' x",
            "mysql -phush",
            "mysql -u ann \\\n  -phush",
            "bash FILE 5 configuration queue etl db.password hush 0 true",
            "beeline -n ann -p hush",
            "sqlplus -s ann/hush@db",
        ] {
            assert_eq!(in_setting("", command), ["hush"], "{command}");
        }
    }

    #[test]
    fn references_and_likenesses_are_not() {
        for command in [
            "./rotate-password now",
            "run --password $DB_PASSWORD",
            "run --password-file /etc/db",
            "run --password --verbose",
            "run --bypass cache",
            "curl -u ann:$PASSWORD x",
            "curl -H \"Authorization: Bearer $TOKEN\" x",
            "psql postgres://ann:${PASSWORD}@db/x",
            "mysql -u ann -P3306 -p",
            "sqlplus -s /nolog",
            "mkdir -p out",
        ] {
            assert!(!holds_password("", command), "{command}");
        }
    }

    #[test]
    fn only_the_passwords_of_a_value_are_looked_for_elsewhere() {
        let value =
            json!([["--password", "hush-one", "-v", "2021"], { "user": "anna", "pwd": "xy" }]);
        let found = Passwords::in_value("", &value);
        assert!(found.are_in("run 'hush'-one") && found.are_in("run anna/xy"));
        assert!(!found.are_in("run --password-file 2021 anna proxy"));
    }

    #[test]
    fn a_message_is_masked_even_where_it_escapes_or_cuts_the_password() {
        let found = Passwords::in_value("token", &json!(["a\"0123456789abcdefghij", "1"]));
        for (message, masked) in [
            ("`a\"0123456789abcdefghij` is wrong", "`***` is wrong"),
            ("`a\\\"0123456789abcdefg...` is wrong", "`a\\\"***...` is wrong"),
            ("exited with 1", "exited with 1"),
        ] {
            assert_eq!(found.mask(message.into()), masked);
        }
    }
}
