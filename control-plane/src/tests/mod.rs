//! The store and the scheduler together, on a real database and a clock that the test moves.
//! Each test runs on SQLite, and when ignored tests are asked for, on `$MILLRACE_TEST_POSTGRES`.

macro_rules! on_each_database {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test($crate::tests::rig::Rig::on_sqlite().await).await;
            })+
        }
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs $MILLRACE_TEST_POSTGRES"]
            async fn $test() {
                super::$test($crate::tests::rig::Rig::on_postgres().await).await;
            })+
        }
    };
}

mod agents;
mod alerts;
mod backfills;
mod capacity;
mod fairness;
mod intake;
mod leadership;
mod long_history;
mod managed_schedules;
mod placement;
mod quotas;
mod random;
mod rig;
mod run_options;
mod schedules;
pub mod simulation;
mod store;
