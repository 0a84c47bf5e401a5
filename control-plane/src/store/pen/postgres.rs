//! Commits to PostgreSQL. One with only frequent rows is one statement, and so one round trip.

use std::fmt::Write as _;

use sqlx::postgres::PgArguments;
use sqlx::{Arguments, AssertSqlSafe, Connection as _, Executor, PgConnection};

use super::Writes;
use crate::store::dialect::{evict_writers, writer_name};
use crate::store::statement::{Arg, Rows, Statement, Write, sql};
use crate::store::{LONGEST_STATEMENT, Term, not_leading, within};

pub struct Connection(PgConnection);

impl Connection {
    pub async fn open(url: &str, term: &Term) -> sqlx::Result<Self> {
        let mut this = Self(PgConnection::connect(url).await?);
        for statement in [
            evict_writers(term),
            sql!("SELECT set_config('application_name', $1, false)", &writer_name(term)),
            // For a standby that connects as another role, and so may not end this session.
            sql!("SET idle_in_transaction_session_timeout = '8s'"),
            // Waits for the evicted.
            sql!("SELECT epoch FROM lease WHERE epoch = $1 FOR UPDATE", term.epoch),
        ] {
            this.execute(statement).await?;
        }
        Ok(this)
    }

    pub async fn commit(&mut self, term: &Term, writes: Writes) -> sqlx::Result<()> {
        if writes.in_order.is_empty() {
            return self.insert_if_leading(term, writes.together).await;
        }
        self.execute(sql!("BEGIN")).await?;
        self.insert_if_leading(term, Vec::new()).await?;
        for write in writes.in_order {
            match write {
                Write::One(statement) => self.execute(statement).await?,
                Write::Rows(rows) => self.insert_if_leading(term, vec![rows]).await?,
            }
        }
        if !writes.together.is_empty() {
            self.insert_if_leading(term, writes.together).await?;
        }
        self.execute(sql!("COMMIT")).await
    }

    pub async fn close(self) -> sqlx::Result<()> {
        self.0.close().await
    }

    async fn execute(&mut self, statement: Statement) -> sqlx::Result<()> {
        within(Some(LONGEST_STATEMENT), self.0.execute(statement.into_query_for())).await.map(drop)
    }

    /// Until the transaction ends the lease can be renewed, but its epoch cannot change. Each
    /// column goes as one array, so that the text is the same for any number of rows.
    async fn insert_if_leading(&mut self, term: &Term, tables: Vec<Rows>) -> sqlx::Result<()> {
        let mut text = String::from(
            "WITH fence AS (SELECT FROM lease WHERE epoch = $1 AND secret = $2 FOR KEY SHARE)",
        );
        let mut args = PgArguments::default();
        args.add(term.epoch).and_then(|()| args.add(&term.secret)).map_err(sqlx::Error::Encode)?;
        for (number, rows) in tables.iter().enumerate() {
            let mut places = Vec::new();
            for column in 0..rows.width {
                add_column(&mut args, rows, column).map_err(sqlx::Error::Encode)?;
                places.push(format!("${}", args.len()));
            }
            let (before, places, after) = (rows.before, places.join(", "), rows.after);
            write!(
                text,
                ", rows_{number} AS ({before} SELECT * FROM unnest({places}) \
                 WHERE EXISTS (SELECT FROM fence) {after})"
            )
            .expect("writing to a string cannot fail");
        }
        let query = sqlx::query_with(AssertSqlSafe(text + " SELECT FROM fence"), args);
        let fence = within(Some(LONGEST_STATEMENT), query.fetch_all(&mut self.0)).await?;
        if fence.is_empty() { Err(not_leading()) } else { Ok(()) }
    }
}

fn add_column(
    args: &mut PgArguments,
    rows: &Rows,
    column: usize,
) -> Result<(), sqlx::error::BoxDynError> {
    let (mut numbers, mut texts, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
    for arg in rows.args.iter().skip(column).step_by(rows.width) {
        match arg {
            Arg::Int(number) => numbers.push(*number),
            Arg::Text(text) => texts.push(text.as_deref()),
            Arg::Blob(bytes) => blobs.push(bytes.as_slice()),
        }
    }
    match [numbers.len(), texts.len(), blobs.len()] {
        [_, 0, 0] => args.add(numbers),
        [0, _, 0] => args.add(texts),
        [0, 0, _] => args.add(blobs),
        _ => Err("a column holds values of several types".into()),
    }
}
