//! Holds the manual, and every other Markdown file, to the product.

mod commands;
mod examples;
mod links;
mod tutorial;

use std::fs;
use std::path::{Path, PathBuf};

struct Page {
    /// From the repository's root.
    path: PathBuf,
    /// All that is outside blocks of code.
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    text: String,
}

impl Block {
    /// The file that it is, if its first line is a comment that starts with a file's name.
    fn file(&self) -> Option<&str> {
        let word =
            self.text.strip_prefix("# ")?.split_whitespace().next()?.trim_end_matches([',', ':']);
        word.ends_with(".yaml").then_some(word)
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

impl Page {
    fn read(path: impl Into<PathBuf>) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let mut open: Option<Block> = None;
        for line in fs::read_to_string(root().join(&page.path)).unwrap().lines() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(language), None) => {
                    open = Some(Block { language: language.into(), text: String::new() });
                }
                (Some(_), Some(_)) => page.blocks.extend(open.take()),
                (None, Some(block)) => block.text += &format!("{line}\n"),
                (None, None) => page.prose += &format!("{line}\n"),
            }
        }
        assert!(open.is_none(), "{} leaves a block of code open", page.path.display());
        page
    }
}

fn pages() -> Vec<Page> {
    let walk = walkdir::WalkDir::new(root()).min_depth(1).sort_by_file_name().into_iter();
    let files = walk.filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !["target", "node_modules"].contains(&&*name)
    });
    let paths = files.flatten().map(|entry| entry.path().strip_prefix(root()).unwrap().to_owned());
    let pages = paths.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let pages = Vec::from_iter(pages.map(Page::read));
    assert!(pages.iter().any(|page| page.path == Path::new("docs/tutorial.md")));
    pages
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
