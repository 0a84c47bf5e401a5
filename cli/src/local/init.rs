//! `millrace init` and `millrace schema`: a project to start from, and what editors need for one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, ValueEnum};
use millrace_formats::schema;
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::output::{Output, inert_lines};
use crate::project::BundledTypes;

const FLOW: &str = include_str!("../../../examples/starter/daily.flow.yaml");
const PROJECT: &str = include_str!("../../../examples/starter/project.yaml");
const SCRIPT: &str = include_str!("../../../examples/starter/extract.sh");
const FLOW_SCHEMA: &str = ".millrace/flow.schema.json";
const PROJECT_SCHEMA: &str = ".millrace/project.schema.json";

#[derive(Args)]
pub struct InitArgs {
    /// The project's folder, which is made if need be
    #[arg(default_value = ".")]
    path: PathBuf,
}

#[derive(Args)]
pub struct SchemaArgs {
    #[arg(value_enum, default_value_t = Kind::Flow)]
    of: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// NAME.flow.yaml
    Flow,
    /// project.yaml
    Project,
}

impl Kind {
    fn schema(self) -> Outcome<Value> {
        Ok(match self {
            Self::Flow => schema::of_flow(BundledTypes::read()?.manifests()),
            Self::Project => schema::of_project(),
        })
    }
}

pub fn schema(SchemaArgs { of }: SchemaArgs, out: &Output) -> Outcome {
    let schema = of.schema()?;
    Ok(out.answer(&schema, || format!("{schema:#}")))
}

pub fn init(InitArgs { path }: InitArgs, out: &Output) -> Outcome {
    let checked_by = |schema, text| format!("# yaml-language-server: $schema={schema}\n{text}");
    let files = [
        ("daily.flow.yaml", checked_by(FLOW_SCHEMA, FLOW)),
        ("project.yaml", checked_by(PROJECT_SCHEMA, PROJECT)),
        ("extract.sh", SCRIPT.into()),
        (FLOW_SCHEMA, format!("{}\n", Kind::Flow.schema()?)),
        (PROJECT_SCHEMA, format!("{}\n", Kind::Project.schema()?)),
    ];
    let names = files.each_ref().map(|(name, _)| *name);
    let rivals = names.iter().chain(&["daily.flow.yml", "project.yml"]);
    if let Some(taken) = rivals.map(|it| path.join(it)).find(|it| it.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(Failure::invalid(format!(
            "{taken} already exists, so nothing was written; name a new folder"
        )));
    }
    for (name, text) in &files {
        let file = path.join(name);
        create(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let path = path.to_string_lossy();
    Ok(out.answer(&json!({ "path": path, "files": names }), || {
        inert_lines(&format!(
            "Made a project in {path}. Edit daily.flow.yaml there, and try it:\n\n  \
             millrace run {path}\n  millrace dev {path}"
        ))
    }))
}

fn create(file: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    File::create_new(file)?.write_all(text.as_bytes())
}
