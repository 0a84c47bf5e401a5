//! `millrace plugin build`: from whatever a path holds to a checked component.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use millrace_flow::job_type;
use millrace_formats::JobTypes;
use millrace_formats::plugin::{self, Packaged};
use serde_json::json;

use super::{Place, describe, python, rust, sdk};
use crate::failure::{Failure, Outcome};
use crate::output::{Output, inert};
use crate::project::BundledTypes;

#[derive(Args)]
pub struct BuildArgs {
    #[command(flatten)]
    place: Place,
    /// Also write the component here, such as into a project
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Whether an earlier build of the same sources will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Never,
    IfFresh,
}

pub struct Built {
    pub packaged: Packaged,
    /// What a project or a server takes: the `.wasm`, or the `.type.yaml` itself.
    pub file: PathBuf,
}

pub fn build(args: BuildArgs, out: &Output) -> Outcome {
    let Built { packaged, mut file } = Built::from_path(&args.place.path, Reuse::Never, out)?;
    if let Some(output) = args.output {
        sdk::write(&output, &packaged.component)?;
        file = output;
    }
    let (manifest, file) = (&packaged.manifest, file.display().to_string());
    let answer = json!({
        "name": manifest.name,
        "version": manifest.version,
        "digest": packaged.digest,
        "capabilities": manifest.capabilities,
        "file": file,
    });
    Ok(out.answer(&answer, || {
        let ready = format!("{}@{} is ready, as {file}.", manifest.name, manifest.version);
        format!("{}\n{}", inert(&ready), describe::capabilities(&manifest.capabilities))
    }))
}

impl Built {
    pub fn from_path(path: &Path, reuse: Reuse, out: &Output) -> Outcome<Self> {
        let built = if !path.is_dir() {
            Self::from_file(path.into())?
        } else if path.join("Cargo.toml").exists() {
            Self::save(path, rust::build(path)?)?
        } else if path.join("plugin.py").exists() {
            Self::save(path, python::build(path, reuse, out)?)?
        } else {
            Self::from_file(only_type_yaml(path)?)?
        };
        refuse_bundled(&built.packaged.manifest.name)?;
        Ok(built)
    }

    pub fn is_yaml(&self) -> bool {
        is_type_yaml(&self.file)
    }

    fn save(folder: &Path, packaged: Packaged) -> Outcome<Self> {
        let file = component_path(folder, &packaged.manifest.name);
        sdk::write(&file, &packaged.component)?;
        Ok(Self { packaged, file })
    }

    fn from_file(file: PathBuf) -> Outcome<Self> {
        let bytes = read(&file)?;
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let packaged = match plugin::type_name(&file_name) {
            Some(name) => {
                let folder = file.parent().unwrap_or(&file);
                plugin::from_yaml(name, &file_name, &bytes, BundledTypes::read()?.interpreter())
                    .map_err(|found| Failure::mistakes(found).in_project(folder))?
            }
            None if file_name.ends_with(".wasm") => plugin::read(bytes)
                .map_err(|why| Failure::invalid(format!("{}: {why}", file.display())))?,
            None => {
                return Err(Failure::invalid(format!(
                    "{} is not a plugin; name its folder, a NAME.type.yaml or a .wasm",
                    file.display()
                )));
            }
        };
        Ok(Self { packaged, file })
    }
}

fn is_type_yaml(file: &Path) -> bool {
    plugin::type_name(&file.to_string_lossy()).is_some()
}

fn only_type_yaml(folder: &Path) -> Outcome<PathBuf> {
    let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, error))?;
    let mut found: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|f| is_type_yaml(f)).collect();
    found.sort();
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(Failure::invalid(format!(
            "there is no NAME.type.yaml, Cargo.toml or plugin.py in `{}`; \
             `millrace plugin new NAME` starts a plugin",
            folder.display()
        ))),
        several => {
            let listed: String = several.iter().map(|f| format!("\n  {}", f.display())).collect();
            Err(Failure::invalid(format!("name one of the folder's job types:{listed}")))
        }
    }
}

pub fn refuse_bundled(name: &str) -> Outcome<()> {
    if BundledTypes::read()?.get(name).is_ok() || job_type::control(name).is_some() {
        return Err(Failure::invalid(format!(
            "`{name}` is a bundled job type; choose another name"
        )));
    }
    Ok(())
}

pub fn component_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.wasm"))
}

pub fn read(file: &Path) -> Outcome<Vec<u8>> {
    fs::read(file).map_err(|error| unreadable(file, error))
}

pub fn unreadable(path: &Path, error: std::io::Error) -> Failure {
    Failure::invalid(format!("cannot read {}: {error}", path.display()))
}
