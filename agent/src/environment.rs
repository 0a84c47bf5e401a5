//! Which of the agent's environment variables its jobs inherit.

use std::ffi::OsString;

use crate::Config;

/// What programs need to find each other and to read and print text.
const USUAL: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR LD_LIBRARY_PATH \
    SSL_CERT_FILE SSL_CERT_DIR JAVA_HOME CLASSPATH PYTHONPATH VIRTUAL_ENV KRB5_CONFIG \
    SPARK_* PYSPARK_* HADOOP_* YARN_* HIVE_* PIG_* TEZ_* HBASE_*";
const CREDENTIAL_WORDS: [&str; 7] = ["PASS", "PWD", "SECRET", "TOKEN", "CREDENTIAL", "KEY", "AUTH"];

pub fn inherited(config: &Config) -> Vec<(OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| passes(config, &name.to_string_lossy())).collect()
}

fn passes(config: &Config, name: &str) -> bool {
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    let looks_secret = CREDENTIAL_WORDS.iter().any(|word| name.to_uppercase().contains(word));
    !name.starts_with("MILLRACE_")
        && (config.inherit_env
            || config.pass_env.iter().any(|pattern| matches(pattern))
            || (USUAL.split_whitespace().any(matches) && !looks_secret))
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
