//! Several servers on one database: one leads, and the others pass their requests to it.

mod forwarding;
mod joining;
mod leadership;

pub use forwarding::{Forwarder, route};
pub use joining::{
    await_founding, check_mark, check_storage, refuse_second_founding, storage_mark,
};
pub use leadership::{Leader, Leadership, Standing};
