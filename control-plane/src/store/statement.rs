//! SQL with its arguments, in the one form that both databases take.

use std::fmt::Write;

use serde::Serialize;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, SqlSafeStr, SqlStr};

#[derive(Debug)]
pub enum Arg {
    Int(Option<i64>),
    Text(Option<String>),
    Blob(Vec<u8>),
}

macro_rules! args_from {
    ($($value:ident: $type:ty => $arg:expr),+ $(,)?) => {
        $(impl From<$type> for Arg {
            fn from($value: $type) -> Self {
                $arg
            }
        })+
    };
}

args_from! {
    value: i64 => Self::Int(Some(value)),
    value: u32 => Self::Int(Some(value.into())),
    value: usize => Self::Int(Some(value.try_into().unwrap_or(i64::MAX))),
    value: bool => Self::Int(Some(value.into())),
    value: Option<i64> => Self::Int(value),
    value: &str => Self::Text(Some(value.to_owned())),
    value: &String => Self::Text(Some(value.clone())),
    value: Option<&str> => Self::Text(value.map(str::to_owned)),
    value: Vec<u8> => Self::Blob(value),
}

pub fn json(record: &impl Serialize) -> Arg {
    Arg::Text(Some(serde_json::to_string(record).expect("records have only text keys")))
}

macro_rules! row {
    ($($arg:expr),* $(,)?) => { [$($crate::store::statement::Arg::from($arg)),*] };
}

macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::store::statement::Statement::new($text, $crate::store::statement::row![$($arg),*])
    };
}

pub(super) use {row, sql};

#[cfg(test)]
pub fn parts(statement: &Statement) -> (&str, &[Arg]) {
    (statement.text.as_str(), &statement.args)
}

#[derive(Debug)]
pub struct Statement {
    text: SqlStr,
    args: Vec<Arg>,
}

impl Statement {
    pub fn new(text: impl SqlSafeStr, args: impl Into<Vec<Arg>>) -> Self {
        Self { text: text.into_sql_str(), args: args.into() }
    }

    pub fn into_query(self) -> Query<'static, Any, AnyArguments> {
        self.args.into_iter().fold(sqlx::query(self.text), |query, arg| match arg {
            Arg::Int(value) => query.bind(value),
            // PostgreSQL would fail the statement. No stored name holds one, so none is found.
            Arg::Text(Some(text)) if text.contains('\0') => {
                query.bind(text.replace('\0', "\u{fffd}"))
            }
            Arg::Text(value) => query.bind(value),
            Arg::Blob(value) => query.bind(value),
        })
    }
}

/// `before`, a `VALUES` list, and `after`, as few times as cover `rows`.
pub fn multi_row<const WIDTH: usize>(
    before: &'static str,
    rows: Vec<[Arg; WIDTH]>,
    after: &'static str,
) -> impl Iterator<Item = Statement> {
    let mut rows = rows.into_iter();
    std::iter::from_fn(move || {
        // Few distinct lengths, so that the prepared statements all stay cached.
        let count = match rows.len() {
            0 => return None,
            few @ 1..=8 => few,
            many => 1 << many.min(64).ilog2(),
        };
        let mut text = format!("{before} VALUES (");
        for number in 1..=count * WIDTH {
            let separator = match number % WIDTH {
                _ if number == count * WIDTH => ") ",
                0 => "), (",
                _ => ", ",
            };
            write!(text, "${number}{separator}").expect("writing to a string cannot fail");
        }
        let args: Vec<Arg> = rows.by_ref().take(count).flatten().collect();
        Some(Statement::new(AssertSqlSafe(text + after), args))
    })
}

/// A condition that keeps `column` to the projects that `scope` reaches. It adds to `args`.
pub fn within_reach(scope: &crate::auth::Scope, column: &str, args: &mut Vec<Arg>) -> String {
    let Some(projects) = scope.projects() else { return String::new() };
    let places = projects.iter().map(|project| {
        args.push(project.into());
        format!("${}", args.len())
    });
    format!(" AND {column} IN ({})", Vec::from_iter(places).join(", "))
}
