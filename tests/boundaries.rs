//! The crate boundaries of ARCHITECTURE.md.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::Value;
use walkdir::WalkDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

const DATA: &str = "sqlx rusqlite object_store";
const NETWORK: &str = "tokio reqwest axum";
const FILES: &str = "granit-parser roxmltree zip walkdir";
const WASM: &str = "wasmtime";

/// A folder, the other folders that its crates may build on, and the libraries that they may not,
/// however indirectly. A crate goes by the first row that fits. What only tests use does not count.
const BOUNDARIES: &[(&str, &[&str], &[&str])] = &[
    ("flow", &[], &[DATA, NETWORK, FILES, WASM]),
    ("formats", &["flow"], &[DATA, NETWORK, WASM]),
    ("protocol", &["flow"], &[DATA, FILES, WASM, "axum"]),
    ("control-plane/front-ends", &["flow", "formats", "protocol"], &[DATA, WASM]),
    ("control-plane", &["flow", "formats", "protocol"], &[WASM]),
    ("agent", &["flow", "formats", "protocol"], &[DATA]),
    ("plugin-sdk", &[], &[DATA, NETWORK, WASM]),
    ("plugins", &["plugin-sdk"], &[DATA, NETWORK, WASM]),
    ("bench", &["flow", "formats", "protocol"], &[WASM]),
    ("fuzz", &[], &[]),
];

/// The workspace's crates and all that they build on, as cargo resolves them.
struct Crates {
    /// By package id, as are the others.
    names: HashMap<String, String>,
    /// Of our own crates, from the root.
    folders: BTreeMap<String, String>,
    needs: HashMap<String, Vec<String>>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Crates {
    fn read() -> Self {
        let arguments = "metadata --format-version 1 --locked --filter-platform host-tuple";
        let mut cargo = Command::new(env!("CARGO"));
        let output = cargo.args(arguments.split(' ')).current_dir(ROOT).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let all: Value = serde_json::from_slice(&output.stdout).unwrap();

        let (root, packages) = (text(&all["workspace_root"]), items(&all["packages"]));
        let folder = |package: &Value| {
            let manifest = text(&package["manifest_path"]);
            Path::new(&manifest)
                .parent()
                .unwrap()
                .strip_prefix(&root)
                .unwrap()
                .display()
                .to_string()
        };
        let ours =
            packages.iter().filter(|it| items(&all["workspace_members"]).contains(&it["id"]));
        let needs = |node: &Value| {
            let is_linked =
                |it: &&Value| items(&it["dep_kinds"]).iter().any(|it| it["kind"].is_null());
            items(&node["deps"]).iter().filter(is_linked).map(|it| text(&it["pkg"])).collect()
        };
        let nodes = items(&all["resolve"]["nodes"]).iter();
        Self {
            names: packages.iter().map(|it| (text(&it["id"]), text(&it["name"]))).collect(),
            folders: ours.map(|it| (text(&it["id"]), folder(it))).collect(),
            needs: nodes.map(|node| (text(&node["id"]), needs(node))).collect(),
        }
    }

    /// Each forbidden crate that `id` reaches, with the way to it.
    fn crossings(&self, id: &str) -> Vec<String> {
        let folder = &self.folders[id];
        let Some((area, allowed, banned)) = boundary_of(folder) else {
            return vec![format!("{folder} has no row in BOUNDARIES")];
        };
        let is_allowed = |other: &str| match self.folders.get(other) {
            Some(folder) => {
                boundary_of(folder).is_some_and(|it| it.0 == *area || allowed.contains(&it.0))
            }
            None => !banned.iter().flat_map(|it| it.split(' ')).any(|it| it == self.names[other]),
        };
        let (mut ways, mut pending) = (HashMap::from([(id, folder.clone())]), vec![id]);
        let mut crossings = Vec::new();
        while let Some(from) = pending.pop() {
            for next in &self.needs[from] {
                let way = format!("{} -> {}", ways[from], self.names[next]);
                if !is_allowed(next) {
                    crossings.push(way);
                } else if !ways.contains_key(&**next) {
                    ways.insert(next, way);
                    pending.push(next);
                }
            }
        }
        crossings
    }

    fn id_of(&self, name: &str) -> String {
        self.names.iter().find(|it| it.1 == name).unwrap().0.clone()
    }
}

fn boundary_of(folder: &str) -> Option<&(&str, &[&str], &[&str])> {
    BOUNDARIES.iter().find(|it| Path::new(folder).starts_with(it.0))
}

#[test]
fn no_crate_builds_on_what_it_must_not_know() {
    let mut crates = Crates::read();
    // The binary is where they all meet.
    let libraries = crates.folders.iter().filter(|it| it.1 != "cli");
    let crossings = Vec::from_iter(libraries.flat_map(|(id, _)| crates.crossings(id)));
    assert!(crossings.is_empty(), "{crossings:#?}");

    let [server, agent, protocol, host] =
        ["millrace-control-plane", "millrace-agent", "millrace-protocol", WASM]
            .map(|it| crates.id_of(it));
    crates.needs.insert(server.clone(), vec![agent, protocol.clone()]);
    crates.needs.insert(protocol, vec![host]);
    assert_eq!(
        crates.crossings(&server),
        ["control-plane -> millrace-agent", "control-plane -> millrace-protocol -> wasmtime"]
    );
}

#[test]
fn the_flow_crate_does_no_io_and_reads_no_clock() {
    let modules = r"\b(fs|io|net|process|env|thread)::|\bstd::(fs|io|net|process|env|thread)\b";
    let impure =
        Regex::new(&format!(r"{modules}|::now\b|::system\b|SystemTime|print(ln)?!")).unwrap();
    let (mut lines, mut found) = (0, Vec::new());
    for file in WalkDir::new(format!("{ROOT}/flow/src")).into_iter().map(Result::unwrap) {
        if file.file_type().is_file() && file.file_name() != "tests.rs" {
            let source = std::fs::read_to_string(file.path()).unwrap();
            lines += source.lines().count();
            let uses = source.lines().filter(|line| impure.is_match(line));
            found.extend(uses.map(|line| format!("{}: {}", file.path().display(), line.trim())));
        }
    }
    assert!(lines > 0 && found.is_empty(), "{found:#?}");
}
