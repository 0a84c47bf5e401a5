//! A list of the programs or the HTTP hosts that the host allows.

use std::path::{Path, PathBuf};

use millrace_formats::plugin::{is_redirecting, is_shell};

#[derive(Debug)]
pub struct Limit {
    /// Its key in the config file.
    setting: String,
    pub allowed: Vec<String>,
}

impl Limit {
    pub fn new(setting: String, allowed: Vec<String>) -> Self {
        Self { setting, allowed }
    }

    pub fn refusal(&self, what: &str) -> String {
        format!("`{}` in the agent's config does not allow {what}", self.setting)
    }

    pub(super) fn shell_caution(&self) -> Option<String> {
        let shell = self.allowed.iter().find(|program| is_shell(program))?;
        Some(format!("`{}` allows `{shell}`, and with it every program", self.setting))
    }

    /// Pins `program` to the file that the list means, so that a job cannot put its own there.
    pub(super) fn check_program<'a>(
        &self,
        program: &mut String,
        mut variables: impl Iterator<Item = &'a str>,
    ) -> Result<(), String> {
        if self.allowed.iter().any(|allowed| allowed == "*" || is_shell(allowed)) {
            return Ok(());
        }
        let file = locate(program);
        let is_meant =
            |allowed: &String| allowed == program || (file.is_some() && locate(allowed) == file);
        if !self.allowed.iter().any(is_meant) {
            let what = if is_shell(program) {
                "a shell, which could start any program; a `run` that is a list needs none".into()
            } else {
                format!("the program `{program}`")
            };
            return Err(self.refusal(&what));
        }
        if let Some(name) = variables.find(|name| is_redirecting(name)) {
            return Err(self.refusal(&format!("setting ${name}, which could start any program")));
        }
        let file = file.ok_or_else(|| format!("{program} was not found on the agent's PATH"))?;
        *program = file.display().to_string();
        Ok(())
    }
}

/// Never in a folder that depends on the working one.
pub fn locate(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Path::new(program).is_absolute().then(|| program.into());
    }
    let path = std::env::var_os("PATH")?;
    let mut files = std::env::split_paths(&path).map(|folder| folder.join(program));
    files.find(|file| file.is_absolute() && file.is_file())
}
