//! Azkaban's job types: what each would run, and ignored, on real Java, Spark, HDFS and Hive.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::site_with;
use crate::harness::Site;
use crate::spark::real::{build_jar, drivers, output, service, spark_jars};

#[test]
fn a_dry_run_shows_every_command_of_every_type() {
    let site = site_with(&[
        (
            "all.properties",
            "queue=etl\nhivevar.day=${day}\nconf.spark.a=${site}\nparam.override.x=1",
        ),
        ("a.job", "type=hadoopShell\ncommand=echo 1\ncommand.1=echo 'b c'"),
        ("b.job", "type=javaprocess \njava.class=B \nXmx=1g\nmain.args=x 'y z'\njvm.args=-Da=1"),
        ("c.job", "type=hadoopJava\njob.class=C\nclasspath=lib/*, a.jar:b.jar\nmethod.run=go"),
        (
            "etl/d.job",
            "type=spark\nmaster=yarn-cluster\nclass=D\nexecution-jar=../lib/etl.jar\n\
             jars=../lib/*\nflag.verbose=true\nflag.supervise=false\nparams=${day}  2",
        ),
        ("lib/etl-1.2.jar", ""),
        ("e.job", "type=hive\nhive.script=/opt/e.hql\nhiveconf.k=v\ndebug=true"),
        (
            "f.job",
            "type=pig-0.12.0\npig.script=f.pig\nparam.in=/in\nparamfile=p,q\nudf.import.list=a,b",
        ),
        ("end.job", "type=noop\ndependencies=a,b,c,d,e,f"),
    ]);
    let given = ["--param", "day=0305", "--param", "num-executors=4", "--var", "property.site=s"];
    let plan =
        site.millrace(&[&["run", "shop", "--dry-run", "--json"], &given[..]].concat()).exits(0);
    let shown = |name| plan.job(name)["command"].as_str().unwrap().to_owned();
    assert_eq!(shown("a"), "echo 1\necho 'b c'");
    assert_has!(shown("b"), "-Dazkaban.jobid=b -Da=1 -Xms64M -Xmx1g -cp './*' B x 'y z'");
    assert_has!(shown("c"), "-cp 'lib/*:a.jar:b.jar' millrace.Runner C go cancel");
    assert_has!(
        shown("d"),
        "spark-submit --master yarn --deploy-mode cluster --class D --queue etl --num-executors 4 \
         --jars '../lib/*.jar' --verbose --conf spark.a=s ../lib/etl-1.2.jar 0305 2"
    );
    assert_has!(shown("e"), "hive --hiveconf k=v --hiveconf hive.root.logger=INFO,console");
    assert_has!(shown("e"), "--hivevar day=0305 -f /opt/e.hql");
    assert_has!(
        shown("f"),
        "pig -Dudf.import.list=a:b -param in=/in -param_file p -param_file q -f f.pig"
    );
}

#[test]
fn pig_starts_beside_its_job_with_the_attempts_tag() {
    let site = site_with(&[("etl/f.pig", "dump a;\n")]);
    let job = "type=pig\npig.script=f.pig\nXmx=1g\nenv.PIG_HOME=";
    site.write("shop/etl/f.job", format!("{job}{}", site.path("pig").display()));
    site.write("pig/bin/pig", "#!/bin/sh\necho \"$1$PIG_OPTS\"; cat \"$4\"; exit 6\n");
    fs::set_permissions(site.path("pig/bin/pig"), Permissions::from_mode(0o755)).unwrap();
    let run = site.millrace(&["run", "shop"]).exits(1);
    for part in ["f | -Dmapreduce.job.tags=millrace-", " -Xmx1g\nf | dump a;"] {
        assert_has!(run.stdout, part);
    }
}

#[test]
fn a_sites_own_type_gets_the_keys_that_it_declares_from_any_layer() {
    let declared = "version: 1.0.0\nparams: { jar_path: {}, day: {}, mode: { default: full } }\n\
                    run: [echo, '{{ params.jar_path }}', '{{ params.day }}', '{{ params.mode }}']";
    let site = site_with(&[
        ("javajar.type.yaml", declared),
        ("all.properties", "jar.path=etl.jar"),
        ("a.job", "type=javajar"),
    ]);
    let run = site.millrace(&["run", "shop", "--param", "day=0305"]).exits(0);
    assert_has!(run.stdout, "a | etl.jar 0305 full");
}

/// A project with `Count.java` in `count.jar`, whose jobs run on Java 8.
fn java_site(files: &[(&str, &str)]) -> Site {
    let site = site_with(files);
    let jdk = std::env::var("MILLRACE_JDK8").expect("$MILLRACE_JDK8: see .ci/services/toolchains");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    // Against the real log4j, so that the stand-in's signatures are put to the test.
    let libraries =
        format!("{}:{}", spark_jars(), root.join("plugins/java/src/runner.jar").display());
    fs::create_dir(site.path("classes")).unwrap();
    let tool = |name| {
        let mut command = Command::new(name);
        command.current_dir(site.path(""));
        command
    };
    let options = ["-proc:none", "--release", "8", "-d", "classes", "-cp", &libraries];
    output(tool("javac").args(options).arg(root.join("tests/azkaban/Count.java")));
    output(tool("jar").args(["cf", "shop/count.jar", "-C", "classes", "."]));
    let notes = site.path("");
    site.write(
        "shop/java.properties",
        format!("env.JAVA_HOME={jdk}\nenv.NOTES={}", notes.display()),
    );
    site
}

#[test]
#[ignore = "needs a JDK, .ci/services/toolchains and .ci/services/spark"]
fn java_classes_are_built_run_and_asked_for_their_outputs() {
    let after = |class: &str| format!("type=java\ndependencies=count\njob.class=Count${class}");
    let site = java_site(&[
        ("count.job", "type=hadoopJava\njob.class=Count\ntables=a, b\nnote=订单 \"x\""),
        (
            "main.job",
            "type=javaprocess\ndependencies=count\njava.class=Count$Main\nmain.args=${rows} 'b c'\njvm.args=-Down=!",
        ),
        ("sub/two.job", &(after("Two") + "\nmethod.run=go\nclasspath=../count.jar")),
        ("plain.job", &after("Plain")),
        ("mapped.job", &after("Mapped")),
        ("named.job", "type=java\njob.class=Count$Named\ndependencies=main,two,plain,mapped"),
    ]);
    let run = site.millrace(&["run", "shop", "--param", "base=41"]).exits(1);
    for line in [
        "INFO count counts [a, b]",
        "42|b c main!",
        "two 42",
        "plain 42",
        "mapped 42",
        "named named",
        "status 1: java.lang.IllegalStateException: no input",
    ] {
        assert_has!(run.stdout.clone() + &run.stderr, line);
    }
    let run =
        site.millrace(&["run", "shop", "--job", "count", "--param", "base=1", "--json"]).exits(0);
    assert_eq!(run.job("count")["outputs"], json!({ "rows": "2", "note": "订单 \"x\"" }));
}

#[test]
#[ignore = "needs a JDK, .ci/services/toolchains and .ci/services/spark"]
fn a_cancel_calls_the_java_jobs_own_method() {
    let site = java_site(&[("slow.job", "type=java\njob.class=Count$Slow")]);
    let mut run = site.start(&["run", "shop"]);
    site.read("running");
    run.signal(Signal::INT);
    site.read("cancelled");
    run.finish();
}

#[test]
#[ignore = "needs a JDK, .ci/services/spark and .ci/services/hdfs"]
fn spark_takes_a_jar_by_its_prefix_and_one_from_hdfs() {
    let site = Site::new();
    let class = build_jar(&site, "Totals");
    site.open_gate();
    let on_hdfs = format!("{}/{class}.jar", service("HDFS"));
    output(
        Command::new(service("HDFS_DFS")).arg("-put").arg(site.path("shop/job.jar")).arg(&on_hdfs),
    );
    let shared = format!(
        "type=spark\nclass={class}\nenv.SPARK_HOME={}\nenv.SPARK_CONF_DIR={}\n\
         conf.spark.ui.enabled=false\nparams={site}/${{azkaban.job.id}} {site}/gate",
        service("SPARK_HOME"),
        service("SPARK_CONF_DIR"),
        site = site.path("").display()
    );
    site.write("shop/all.properties", shared);
    site.write("shop/etl/near.job", "master=local[1]\nexecution-jar=../jo\njars=../*");
    let far =
        format!("master={}\ndeploy-mode=cluster\nexecution-jar={on_hdfs}", service("SPARK_MASTER"));
    site.write("shop/far.job", far + "\ndependencies=near");
    site.millrace(&["run", "shop"]).exits(0);
    for job in ["near", "far"] {
        assert_has!(site.read(job), "5050 ");
    }
    assert_eq!(drivers(&class)[0].1, "FINISHED");
}

#[test]
#[ignore = "needs .ci/services/hive"]
fn hive_reads_its_script_itself() {
    let job =
        "type=hive\nhive.script=q.hql\nhivevar.day=${day}\nhiveconf.k=a b\nhivevar.password=p4ss";
    let site = site_with(&[("etl/q.job", job)]);
    let query = "select concat_ws('/', '${hivevar:day}', '${hiveconf:k}', '${password}', '${x}');";
    // The comment is GBK.
    site.write("shop/etl/q.hql", [b"-- \xb6\xa9\xb5\xa5\n", query.as_bytes()].concat());
    let mut command = site.command(&["run", "shop", "--param", "day=0305"]);
    command.env("PATH", format!("{}:{}", service("HIVE_BIN"), std::env::var("PATH").unwrap()));
    assert_has!(site.spawn(&mut command, "").finish().exits(0).stdout, "q | 0305/a b/p4ss/${x}");
}
