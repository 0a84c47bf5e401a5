//! Embeds the plugin SDKs, so that `millrace plugin` can give one to a project anywhere.

use std::path::Path;
use std::{env, fs};

/// Each table's name, and the files and folders of `plugin-sdk` in it.
const TABLES: [(&str, &[&str]); 2] = [
    ("RUST_SDK", &["src", "wit"]),
    ("PYTHON_SDK", &["python/millrace_entry.py", "python/millrace_plugin", "wit"]),
];

fn main() {
    let sdk = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("../plugin-sdk");
    let mut code = String::new();
    for (table, sources) in TABLES {
        code += &format!("const {table}: Files = &[\n");
        for source in sources {
            println!("cargo::rerun-if-changed=../plugin-sdk/{source}");
            list(&sdk, source, &mut code);
        }
        code += "];\n";
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("sdk.rs"), code).unwrap();
}

fn list(sdk: &Path, name: &str, code: &mut String) {
    let path = sdk.join(name);
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names.iter().for_each(|inner| list(sdk, &format!("{name}/{}", inner.display()), code));
    } else if [".rs", ".wit", ".py"].iter().any(|ending| name.ends_with(ending)) {
        // Not the full path: this output outlives a checkout that is moved.
        let file = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/../plugin-sdk/", {name:?})"#);
        *code += &format!("    ({name:?}, include_str!({file})),\n");
    }
}
