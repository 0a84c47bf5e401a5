//! The second half of `plugins/build.sh`: turns the modules in the given folder into the committed
//! components, each stamped with a hash of its source. Its test finds those that have gone stale.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use millrace_formats::plugin;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// Sources that are never compiled into a component.
const NATIVE_ONLY: [&str; 2] = ["tests.rs", "testing.rs"];

fn main() -> Result<()> {
    let modules = PathBuf::from(std::env::args_os().nth(1).context("name the folder of modules")?);
    for name in names()? {
        let module = modules.join(format!("millrace_plugin_{}.wasm", name.replace('-', "_")));
        let module = fs::read(&module).with_context(|| format!("reading {}", module.display()))?;
        let packaged = plugin::componentize(&module).map_err(|why| anyhow!("{name}: {why}"))?;
        let component = [packaged.component, stamp(&name)?].concat();
        // Touching one makes cargo build the agent and the binary again.
        if !fs::read(component_path(&name)).is_ok_and(|old| old == component) {
            fs::write(component_path(&name), &component)?;
        }
        println!("{name}: {} bytes", component.len());
    }
    Ok(())
}

fn plugins() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn component_path(name: &str) -> PathBuf {
    plugins().join(format!("bundled/components/{name}.wasm"))
}

fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(plugins())? {
        let entry = entry?;
        if entry.path().join("src/manifest.json").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// The folder `name`, then those of the libraries beside it that it is built from.
fn with_libraries(name: &str) -> Result<Vec<String>> {
    let mut folders = vec![name.to_owned()];
    for line in fs::read_to_string(plugins().join(name).join("Cargo.toml"))?.lines() {
        let library = line.strip_prefix("millrace-").and_then(|it| it.split(['.', ' ']).next());
        if let Some(library) = library.filter(|library| plugins().join(library).is_dir()) {
            folders.extend(with_libraries(library)?);
        }
    }
    Ok(folders)
}

/// The custom section that ends a component: a hash of the plugin, its libraries and the SDK.
fn stamp(name: &str) -> Result<Vec<u8>> {
    let mut hash = Sha256::new();
    let sdk = "../plugin-sdk";
    let (own, shared) = (["Cargo.toml", "src"], ["Cargo.toml", "src", "wit"]);
    let crates = with_libraries(name)?;
    let sources = crates.iter().flat_map(|folder| own.map(|source| (folder.as_str(), source)));
    for (folder, source) in sources.chain(shared.map(|source| (sdk, source))) {
        for entry in WalkDir::new(plugins().join(folder).join(source)).sort_by_file_name() {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy();
            let is_source = [".rs", ".wit", ".json", ".toml", ".sh", ".java"]
                .iter()
                .any(|end| file.ends_with(end));
            if is_source && !NATIVE_ONLY.contains(&&*file) {
                // Git may have changed the line ends on checkout.
                let text = fs::read_to_string(entry.path())?.replace("\r\n", "\n");
                hash.update(format!("{file}\0{text}\0"));
            }
        }
    }
    Ok(plugin::source_stamp(&hash.finalize()))
}

#[test]
fn committed_components_match_their_source() {
    for name in names().unwrap() {
        let component = fs::read(component_path(&name)).unwrap_or_default();
        let fresh = component.ends_with(&stamp(&name).unwrap());
        assert!(fresh, "{name}.wasm was built from other source: run plugins/build.sh");
    }
}

#[test]
fn every_job_type_is_bundled() {
    let name = |component: &&[u8]| plugin::read(component.to_vec()).unwrap().manifest.name;
    let bundled: Vec<_> = millrace_plugins::BUNDLED.iter().map(name).collect();
    let mut expected = names().unwrap();
    expected.retain(|name| name != "misbehaving" && name != "interpreter");
    assert_eq!(bundled, expected);
}
