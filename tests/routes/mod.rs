//! Tests of every route at once.

mod cases;
mod fuzz;
mod stage;
mod walk;
