//! Which of the agent's environment variables its jobs inherit.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;

use crate::Config;
use crate::account::Account;
use crate::config::TeamRules;

/// What programs need to find each other and to read and print text.
const USUAL: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR LD_LIBRARY_PATH \
    SSL_CERT_FILE SSL_CERT_DIR JAVA_HOME CLASSPATH PYTHONPATH VIRTUAL_ENV KRB5_CONFIG \
    SPARK_* PYSPARK_* HADOOP_* YARN_* HIVE_* PIG_* TEZ_* HBASE_*";
const CREDENTIAL_WORDS: [&str; 7] = ["PASS", "PWD", "SECRET", "TOKEN", "CREDENTIAL", "KEY", "AUTH"];

/// These say who the agent's user is, or lead to its credentials, so no other user gets them.
const PERSONAL: &str = "HOME USER LOGNAME SHELL MAIL KRB5CCNAME KRB5_KTNAME KRB5_CLIENT_KTNAME \
    SSH_AUTH_SOCK XDG_RUNTIME_DIR HADOOP_USER_NAME HADOOP_PROXY_USER SPARK_USER";

type Variables = Vec<(OsString, OsString)>;

/// For jobs that run as the agent's user.
pub fn inherited(config: &Config) -> Variables {
    std::env::vars_os().filter(|(name, _)| passes(config, &name.to_string_lossy())).collect()
}

/// For a user of a team. What the host passes on beyond the usual is for the pool's owner alone.
pub fn of_user(config: &Config, rules: &TeamRules, is_owner: bool, account: &Account) -> Variables {
    let is_given = |name: &str| match is_owner {
        true => passes(config, name),
        false => is_usual(name),
    };
    let is_kept = |(name, value): &(OsString, OsString)| {
        let name = name.to_string_lossy();
        let is_closed = || !std::fs::metadata(value).is_ok_and(|folder| folder.mode() & 0o3 == 0o3);
        let is_personal = PERSONAL.split_whitespace().any(|personal| personal == name)
            || (name == "TMPDIR" && is_closed());
        (is_given(&name) || is_listed(&rules.pass_env, &name))
            && (account.is_the_agents() || !is_personal)
    };
    let Account { name, home, shell, .. } = account.clone();
    let own: [(&str, OsString); 4] = [
        ("HOME", home.into()),
        ("SHELL", shell.into()),
        ("USER", name.clone().into()),
        ("LOGNAME", name.into()),
    ];
    std::env::vars_os()
        .filter(is_kept)
        .chain(own.map(|(name, value)| (name.into(), value)))
        .collect()
}

fn passes(config: &Config, name: &str) -> bool {
    (config.inherit_env && !is_ours(name)) || is_listed(&config.pass_env, name) || is_usual(name)
}

fn is_ours(name: &str) -> bool {
    name.starts_with("MILLRACE_")
}

fn is_usual(name: &str) -> bool {
    let looks_secret = CREDENTIAL_WORDS.iter().any(|word| name.to_uppercase().contains(word));
    USUAL.split_whitespace().any(|pattern| matches(pattern, name)) && !looks_secret
}

fn is_listed(patterns: &[String], name: &str) -> bool {
    !is_ours(name) && patterns.iter().any(|pattern| matches(pattern, name))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(config: &Config) -> Vec<&'static str> {
        let names = "PATH SPARK_HOME HADOOP_TOKEN_FILE_LOCATION HIVE_password KRB5CCNAME AWS_REGION \
            MILLRACE_JOIN_TOKEN";
        names.split_whitespace().filter(|name| passes(config, name)).collect()
    }

    #[test]
    fn only_the_usual_variables_pass_unless_the_host_says_otherwise() {
        let mut config = Config::new("http://server", "data");
        assert_eq!(passed(&config), ["PATH", "SPARK_HOME"]);
        config.pass_env = ["AWS_*", "HIVE_password", "MILLRACE_*"].map(String::from).into();
        assert_eq!(passed(&config), ["PATH", "SPARK_HOME", "HIVE_password", "AWS_REGION"]);
        config.inherit_env = true;
        assert_eq!(passed(&config).len(), 6);
        assert!(!passed(&config).contains(&"MILLRACE_JOIN_TOKEN"));
    }
}
