//! The input is SQL in which each `§` is a value, and then perhaps `¦VALUE`.

use millrace_plugin_sdk::testing::Harness;
use millrace_plugin_sdk::{Job, JobType, Json, Next, Step};
use millrace_sql_text::{Dialect, Kind, Script, tokens};

const DIALECTS: [Dialect; 4] = [Dialect::Hive, Dialect::Mysql, Dialect::Postgres, Dialect::Sqlite];

pub fn check(input: &str) {
    let (template, value) = input.split_once('¦').unwrap_or((input, "x"));
    for (index, dialect) in DIALECTS.into_iter().enumerate() {
        let parts = tokens(input, dialect).into_iter().map(|token| &input[token.range]);
        assert_eq!(String::from_iter(parts), input, "the tokens must cover the text");

        // A value may be a word, even a keyword. No sign in it may add a statement, or open or
        // close a quote or a comment.
        let Some(given) = fill(template, value, true, index) else { continue };
        let words = value.replace(|c: char| !c.is_alphanumeric() && c != '_', ",");
        let Some(harmless) = fill(template, &words, false, index) else { continue };
        assert_eq!(shape(&given, dialect), shape(&harmless, dialect), "{dialect:?}: {given:?}");
    }
}

fn shape(sql: &str, dialect: Dialect) -> Vec<Kind> {
    let kinds = tokens(sql, dialect).into_iter().map(|token| token.kind);
    kinds.filter(|kind| !matches!(kind, Kind::Code | Kind::Command)).collect()
}

/// Gives the filled SQL as its reason for skipping. `config` is the dialect's index.
struct Fill;

impl JobType for Fill {
    fn start(job: &Job) -> Step {
        let dialect = DIALECTS[job.config.parse::<usize>().unwrap()];
        Script::load(&job.with()?, dialect)?.fill(&[]).map(Next::Skipped)
    }
}

fn fill(template: &str, value: &str, unchecked: bool, dialect: usize) -> Option<String> {
    // The harness marks a value with braces.
    if [template, value].iter().any(|it| it.contains(['{', '}'])) {
        return None;
    }
    let sql = template.replace('§', &["{{", value, "}}"].concat());
    let mut job = Harness::<Fill>::new(&Json::object([("sql", sql.into())]).to_string());
    job.job.config = dialect.to_string();
    job.job.marks.iter_mut().for_each(|mark| mark.unchecked = unchecked);
    if let Next::Skipped(sql) = job.start() { Some(sql) } else { None }
}
