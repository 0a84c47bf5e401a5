//! The shell's own commands that evaluate an argument, or take it as the name of a variable.

use super::programs::{Reading, SHELL_INPUT, Word, first_operand};
use super::rule::{Rule, VARIABLE_NAME};

impl Reading {
    pub(super) fn builtin(&mut self, words: &[Word], head: usize) {
        let Some(name) = words.get(head) else { return };
        let start = head + 1;
        let names_from = |this: &mut Self, start: usize| {
            (start..words.len()).for_each(|index| this.restrict(index, words[index].name_rule()));
        };
        match name.text.as_str() {
            "let" => self.restrict_from(start, Rule::Integer),
            "alias" | "compgen" | "mapfile" | "readarray" | "trap" => {
                self.restrict_from(
                    start,
                    Rule::Code("in text that `trap`, `alias` or the like parses again"),
                );
            }
            "." | "source" => self.input = self.script_file(words, start, SHELL_INPUT),
            "unset" | "wait" => names_from(self, start),
            "read" => names_from(self, first_operand(words, start, "dinNptu")),
            "getopts" => self.restrict(start + 1, VARIABLE_NAME),
            "printf" | "test" | "[" => {
                let end = if name.text == "printf" {
                    first_operand(words, start, "v")
                } else {
                    words.len()
                };
                for index in (start..end).filter(|index| words[*index].text.starts_with("-v")) {
                    let attached = words[index].text != "-v";
                    let named = index + usize::from(!attached);
                    if let Some(word) =
                        words.get(named).filter(|_| !attached || name.text == "printf")
                    {
                        self.restrict(named, word.name_rule());
                    }
                }
            }
            _ => {}
        }
    }
}
