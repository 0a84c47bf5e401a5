//! The built components of the job types that come with Millrace. `plugins/build.sh` makes them,
//! and they are committed so that building Millrace needs no WebAssembly toolchain.

pub const BUNDLED: &[&[u8]] = &[
    include_bytes!("../components/assert.wasm"),
    include_bytes!("../components/command.wasm"),
    include_bytes!("../components/echo.wasm"),
    include_bytes!("../components/hive.wasm"),
    include_bytes!("../components/http.wasm"),
    include_bytes!("../components/java.wasm"),
    include_bytes!("../components/noop.wasm"),
    include_bytes!("../components/pig.wasm"),
    include_bytes!("../components/spark.wasm"),
    include_bytes!("../components/sql.wasm"),
    include_bytes!("../components/wait_file.wasm"),
    include_bytes!("../components/wait_http.wasm"),
    include_bytes!("../components/wait_object.wasm"),
    include_bytes!("../components/wait_sql.wasm"),
    include_bytes!("../components/wait_time.wasm"),
];

/// Runs `.type.yaml` files. It is not a job type until one of them is embedded in a copy of it.
pub const INTERPRETER: &[u8] = include_bytes!("../components/interpreter.wasm");
