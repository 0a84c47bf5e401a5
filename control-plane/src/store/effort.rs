//! For tests: how much work SQLite does for a read, in steps of its virtual machine. Unlike a time,
//! that is the same on every run.

use std::cell::RefCell;
use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, StatementStatus};

use super::statement::{Arg, Statement};

tokio::task_local! {
    static METER: RefCell<(Connection, i64)>;
}

/// The steps of every query that `work` makes of the database in `file`.
pub async fn steps_of(file: &Path, work: impl Future) -> i64 {
    let counted = async {
        work.await;
        METER.with(|meter| meter.borrow().1)
    };
    METER.scope(RefCell::new((Connection::open(file).unwrap(), 0)), counted).await
}

/// Makes the query again, on a connection that can count.
pub(super) fn note(statement: &Statement) {
    _ = METER.try_with(|meter| {
        let (connection, steps) = &mut *meter.borrow_mut();
        let mut query = connection.prepare(statement.text()).unwrap();
        for (number, arg) in (1..).zip(statement.args()) {
            let value = match arg {
                Arg::Int(value) => Value::from(*value),
                Arg::Text(value) => Value::from(value.clone()),
                Arg::Blob(value) => Value::from(value.clone()),
            };
            query.raw_bind_parameter(format!("${number}").as_str(), value).unwrap();
        }
        let mut rows = query.raw_query();
        while rows.next().unwrap().is_some() {}
        drop(rows);
        *steps += i64::from(query.get_status(StatementStatus::VmStep));
    });
}
