//! The connection that writes. It is tied to one term, so that nothing decided in that term can be
//! committed in a later one.
//!
//! Every step of every flow waits for a commit, so each database is driven in its own quickest way.

mod postgres;
mod sqlite;

use super::Term;
use super::dialect::Dialect;
use super::statement::{Rows, Write};

/// What one transaction writes.
#[derive(Default)]
pub struct Writes {
    pub in_order: Vec<Write>,
    /// These follow. Each is for another table and reads none, so they may be written at once.
    pub together: Vec<Rows>,
}

pub struct Pen {
    pub term: Term,
    connection: Connection,
}

enum Connection {
    Sqlite(Box<sqlite::Connection>),
    Postgres(Box<postgres::Connection>),
}

impl Pen {
    /// Any commit that the term's last pen left in doubt has landed or failed once this returns.
    pub async fn open(dialect: Dialect, url: &str, term: Term) -> sqlx::Result<Self> {
        let connection = match dialect {
            Dialect::Sqlite => Connection::Sqlite(sqlite::Connection::open(url).await?.into()),
            Dialect::Postgres => {
                Connection::Postgres(postgres::Connection::open(url, &term).await?.into())
            }
        };
        Ok(Self { term, connection })
    }

    /// Writes all durably, or nothing. It is nothing if the term is over. An error or a dropped
    /// future closes the pen, and with it the transaction.
    pub async fn commit(self, writes: Writes) -> sqlx::Result<Self> {
        let Self { term, connection } = self;
        let connection = match connection {
            Connection::Sqlite(it) => Connection::Sqlite(it.commit(&term, writes).await?),
            Connection::Postgres(mut it) => {
                it.commit(&term, writes).await?;
                Connection::Postgres(it)
            }
        };
        Ok(Self { term, connection })
    }

    pub async fn close(self) -> sqlx::Result<()> {
        match self.connection {
            Connection::Sqlite(connection) => connection.close().await,
            Connection::Postgres(connection) => connection.close().await,
        }
    }
}
