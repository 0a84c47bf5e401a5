//! SQL with its arguments, in the one form that both databases take.

use serde::Serialize;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, Database, Encode, SqlSafeStr, SqlStr, Type};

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
    value: &str => Some(value).into(),
    value: &String => value.as_str().into(),
    // PostgreSQL would fail the statement. No stored name holds a NUL, so none is found.
    value: Option<&str> => Self::Text(value.map(|text| text.replace('\0', "\u{fffd}"))),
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

#[derive(Debug)]
pub struct Statement {
    text: SqlStr,
    args: Vec<Arg>,
}

impl Statement {
    pub fn new(text: impl SqlSafeStr, args: impl Into<Vec<Arg>>) -> Self {
        Self { text: text.into_sql_str(), args: args.into() }
    }

    pub fn text(&self) -> &str {
        self.text.as_str()
    }

    pub fn args(&self) -> &[Arg] {
        &self.args
    }

    pub fn into_query(self) -> Query<'static, Any, AnyArguments> {
        self.into_query_for()
    }

    pub fn into_query_for<Driver: Database>(self) -> Query<'static, Driver, Driver::Arguments>
    where
        Option<i64>: Encode<'static, Driver> + Type<Driver>,
        Option<String>: Encode<'static, Driver> + Type<Driver>,
        Vec<u8>: Encode<'static, Driver> + Type<Driver>,
    {
        self.args.into_iter().fold(sqlx::query(self.text), |query, arg| match arg {
            Arg::Int(value) => query.bind(value),
            Arg::Text(value) => query.bind(value),
            Arg::Blob(value) => query.bind(value),
        })
    }
}

/// An `INSERT`, as its text before and after the rows.
#[derive(Debug)]
pub struct Rows {
    pub before: &'static str,
    pub after: &'static str,
    pub width: usize,
    /// Row after row.
    pub args: Vec<Arg>,
}

impl Rows {
    pub fn count(&self) -> usize {
        self.args.len() / self.width
    }
}

/// Yields nothing if there are no `rows`.
pub fn multi_row<const WIDTH: usize>(
    before: &'static str,
    rows: Vec<[Arg; WIDTH]>,
    after: &'static str,
) -> impl Iterator<Item = Rows> {
    let args = rows.into_flattened();
    (!args.is_empty()).then_some(Rows { before, after, width: WIDTH, args }).into_iter()
}

#[derive(Debug)]
pub enum Write {
    One(Statement),
    Rows(Rows),
}

impl From<Statement> for Write {
    fn from(statement: Statement) -> Self {
        Self::One(statement)
    }
}

impl From<Rows> for Write {
    fn from(rows: Rows) -> Self {
        Self::Rows(rows)
    }
}

/// Adds an argument, and gives its place.
pub fn place(args: &mut Vec<Arg>, value: impl Into<Arg>) -> String {
    args.push(value.into());
    format!("${}", args.len())
}

/// As [`place`], for the list of an `IN`.
pub fn places(args: &mut Vec<Arg>, values: impl IntoIterator<Item = impl Into<Arg>>) -> String {
    Vec::from_iter(values.into_iter().map(|value| place(args, value))).join(", ")
}

/// A condition that keeps `column` to the projects that `scope` reaches. It adds to `args`.
pub fn within_reach(scope: &crate::auth::Scope, column: &str, args: &mut Vec<Arg>) -> String {
    let Some(projects) = scope.projects() else { return String::new() };
    format!(" AND {column} IN ({})", places(args, projects))
}
