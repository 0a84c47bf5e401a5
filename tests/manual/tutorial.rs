//! Does what the tutorial says, block by block, each in a shell of its own.
//!
//! | Block | What is done |
//! |---|---|
//! | `yaml` | Saved under the name in its first line |
//! | `sh` | Run. It must fail if it ends with `# fails`, and is left running if it says so |
//! | `text` | Looked for in what the last block printed, whatever the numbers |

use std::process::Command;

use regex::Regex;

use super::Page;
use crate::harness::{Site, eventually};

const ADDRESS: &str = "127.0.0.1:8080";

fn shell(site: &Site, script: &str) -> Command {
    let (millrace, mut shell) = (site.command(&[]), Command::new("sh"));
    shell.args(["-ec", script]).current_dir(site.path("")).env_clear();
    shell.envs(millrace.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let binary = std::path::Path::new(millrace.get_program()).parent().unwrap().display();
    shell.env("PATH", format!("{binary}:{}", std::env::var("PATH").unwrap()));
    shell
}

fn without_numbers(text: &str) -> String {
    let number = Regex::new(r"(\d+m )?\d[\d.]*(ms|s)?").unwrap();
    Vec::from_iter(number.replace_all(text, "0").split_whitespace()).join(" ")
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let site = Site::new();
    let mut blocks = Page::read("docs/tutorial.md").blocks.into_iter();
    // The binary under test stands for the installed one.
    assert_has!(blocks.next().unwrap().text, "cargo install");
    let (mut address, mut printed, mut services) =
        ("127.0.0.1:0".to_owned(), String::new(), vec![]);
    for block in blocks {
        let text = block.text.replace(ADDRESS, &address);
        match block.language.as_str() {
            "yaml" => site.write(block.file().unwrap(), &text),
            "sh" if text.contains("# leave it running") => {
                let mut service = site.spawn(&mut shell(&site, &text), "");
                if text.contains("millrace server") {
                    address = service.line_after("Listening on http://");
                } else {
                    eventually("the agent", || {
                        service.stream("err").contains("serves").then_some(())
                    });
                }
                printed = service.stream("out");
                services.push(service);
            }
            "sh" => {
                let ended = site.spawn(&mut shell(&site, &text), "").finish();
                let ended = ended.exits(text.ends_with("# fails\n").into());
                printed = ended.stdout + &ended.stderr;
            }
            "text" => {
                for line in text.lines().filter(|line| line.trim() != "…") {
                    assert_has!(without_numbers(&printed), without_numbers(line));
                }
            }
            other => panic!("the tutorial has a block of `{other}`, which nothing checks"),
        }
    }
    assert_eq!(services.len(), 2);
    assert_has!(site.read("outbox/2025-03-07.csv"), "2025-03-07,eu,flour");
}
