//! Finds an application whose file name is only partly known, such as one with a version in it.

use millrace_jvm::operand;
use millrace_plugin_sdk::{Failure, Piece, Text, With, host};

/// `app`, with a `*` in its file name filled in: by nothing if that file exists, else so as to give
/// the first jar or Python file by name. Only the workspace is searched; elsewhere it is dropped.
pub fn find(with: &With) -> Result<Text, Failure> {
    let setting = with.require("app")?;
    let (text, path) = (operand(&setting)?, setting.str()?);
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let is_written = |piece: &Piece| matches!(piece, Piece::Plain(plain) if plain.contains('*'));
    let Some((start, end)) = name.split_once('*').filter(|_| text.pieces.iter().any(is_written))
    else {
        return Ok(text);
    };
    let listed = match with.get("cwd") {
        Some(cwd) if !folder.starts_with('/') => format!("{}/{folder}.", cwd.str()?),
        _ => format!("{folder}."),
    };
    let names = host::entries(&listed).unwrap_or_default();
    let fits = |name: &&String| {
        name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            && [".jar", ".py"].iter().any(|kind| name.ends_with(kind))
    };
    let exact = format!("{start}{end}");
    let first = names.iter().find(fits).filter(|_| !names.contains(&exact));
    Ok(Text::value("with.app", &format!("{folder}{}", first.unwrap_or(&exact))))
}
