//! Recognises passwords that are spelled out, and not stored as secrets.

use std::sync::LazyLock;

use regex::Regex;

const WORDS: &str =
    "password|passwd|passphrase|pwd|secret|token|(api|access|secret)[._-]?key|[._-]pass";

/// Whether a setting seems to spell out a password, going by its name or by its value.
pub fn holds_password(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i:{WORDS})$|_X$")).expect("the pattern is sound"));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            format!(r#"(?i:{WORDS})(=|['"]?: ?)['"]?[^\s$'"&;]"#),
            format!(r#"(^|[\s='"])-[a-zA-Z0-9._-]*(?i:{WORDS})['"]? +['"]?[^\s$'"-]"#),
            r"://[^/\s:@]+:[^/\s@$]+@".to_owned(),
            r#"\bmysql\w*( .*)?\s-p['"]?[^\s$'"]"#.to_owned(),
            r#"\bbeeline( .*)?\s-p +['"]?[^\s$'"-]"#.to_owned(),
            r#"\bcurl( .*)?\s(-u|--user) +['"]?[^\s:]+:[^\s$'"]"#.to_owned(),
            r#"\bsqlplus( +-\w+)* +['"]?\w+/[^\s$'"@]"#.to_owned(),
        ];
        Regex::new(&forms.join("|")).expect("the pattern is sound")
    });
    let value = value.trim();
    NAME.is_match(name) && !value.is_empty() && !value.starts_with("${") || VALUE.is_match(value)
}

#[cfg(test)]
mod tests {
    use super::holds_password;

    #[test]
    fn the_usual_ways_to_write_one_are_recognised() {
        for command in [
            "run --password hush",
            "run --db-password hush",
            "run '-password' 'hush'",
            "run -Dftp.pass=hush",
            "PGPASSWORD=hush psql",
            r#"curl -d '{"password": "hush"}' x"#,
            "curl -u ann:hush x",
            "psql postgres://ann:hush@db/x",
            "mysql -phush",
            "beeline -n ann -p hush",
            "sqlplus -s ann/hush@db",
        ] {
            assert!(holds_password("", command), "{command}");
        }
    }

    #[test]
    fn references_and_likenesses_are_not() {
        for command in [
            "./rotate-password now",
            "run --password $DB_PASSWORD",
            "run --password-file /etc/db",
            "run --password --verbose",
            "run --bypass cache",
            "curl -u ann:$PASSWORD x",
            "mysql -u ann -P3306 -p",
            "sqlplus -s /nolog",
            "mkdir -p out",
        ] {
            assert!(!holds_password("", command), "{command}");
        }
    }
}
