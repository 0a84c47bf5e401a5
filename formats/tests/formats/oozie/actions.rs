//! What each action hands to its job type, and where its properties come from.

use millrace_formats::Bundle;
use millrace_formats::oozie::{Submission, load};
use serde_json::{Value, json};

use super::{one_action, rendered, sound, workflow};
use crate::support::{check, folder};

const DATE: &str = "2027-01-31T00:00:00Z";

fn with(body: &str, others: &[(&str, &str)]) -> Value {
    let action = one_action(body);
    let project = sound(&[&[("workflow.xml", &*action)], others].concat());
    rendered(&project.flows[0], "a", DATE).unwrap()
}

fn configuration(pairs: &[(&str, &str)]) -> String {
    let property =
        |(k, v): &(&str, &str)| format!("<property><name>{k}</name><value>{v}</value></property>");
    format!("<configuration>{}</configuration>", String::from_iter(pairs.iter().map(property)))
}

#[test]
fn spark_opts_are_cut_at_each_option_whether_written_out_or_in_a_property() {
    let options = r#"--executor-memory 2g --conf spark.a="-Dx=1 --y"  --verbose
        --driver-java-options -Da=b -Dc=d --jars x.jar --conf "spark.b=1 2" --queue=etl"#;
    let properties = format!(
        "sparkJobOpts={}\napp=hdfs://nn/apps/m\noozie.wf.application.path=${{app}}",
        options.replace('\n', " ")
    );
    for written in [options, "${sparkJobOpts}"] {
        let body = format!(
            "<spark><prepare><delete path='hdfs://nn/out'/></prepare><master>yarn-cluster</master>\
             <class>M</class><jar>${{app}}/lib/m.jar</jar><spark-opts>{written}</spark-opts>\
             <arg>a b</arg></spark>"
        );
        let files = [("job.properties", &*properties), ("lib/m.jar", ""), ("lib/dep.jar", "")];
        let mut found = with(&body, &files);
        found.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let expected = json!({
            "app": "lib/m.jar", "class": "M", "args": ["a b"], "master": "yarn",
            "deploy_mode": "cluster", "conf": { "spark.a": "-Dx=1 --y", "spark.b": "1 2" },
            "options": [
                "--jars", "dep.jar,x.jar", "--executor-memory", "2g", "--verbose",
                "--driver-java-options", "-Da=b -Dc=d", "--queue", "etl",
            ],
            "prepare": [["delete", "hdfs://nn/out"], ["enter", "."]],
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn spark_is_handed_each_file_by_a_path_that_it_can_read() {
    let files = [
        ("job.properties", "oozie.wf.application.path=hdfs://nn/apps/m\nconf=/etl/a.conf#b.conf"),
        ("conf/own.conf", ""),
        ("env.zip", ""),
        ("lib/dep.jar", ""),
    ];
    for (jar, more, app, options) in [
        (
            "/etl/m.jar",
            "<file>${conf}</file>",
            "hdfs://nn/etl/m.jar",
            "--files b.conf --jars dep.jar",
        ),
        (
            "m.jar",
            "<file>/etl/m-1.jar#m.jar</file><file>/etl/jdbc.jar</file><file>lib/dep.jar</file>",
            "m.jar",
            "--jars jdbc.jar,dep.jar",
        ),
        (
            "lib/dep.jar",
            "<file>${wf:appPath()}/conf/own.conf</file><file>hdfs://nn/etl/a#b</file>",
            "lib/dep.jar",
            "--files own.conf,hdfs://nn/etl/a#b",
        ),
        (
            "lib/dep.jar",
            "<archive>env.zip</archive><archive>/etl/py.tgz#py</archive>",
            "lib/dep.jar",
            "--archives ../../env.zip,hdfs://nn/etl/py.tgz#py",
        ),
    ] {
        let body = format!(
            "<spark><name-node>hdfs://nn</name-node><master>yarn</master><jar>{jar}</jar>{more}</spark>"
        );
        let (found, options) = (with(&body, &files), Vec::from_iter(options.split(' ')));
        assert_eq!([&found["app"], &found["options"]], [&json!(app), &json!(options)], "{more}");
    }
}

#[test]
fn a_class_path_starts_with_the_jars_of_each_file_and_of_lib() {
    let files = [("lib/new.jar", ""), ("old.jar", "")];
    let more = "<file>/etl/jdbc-1.jar#jdbc.jar</file><file>/etl/a.conf</file>";
    let java = with(&format!("<java><main-class>M</main-class>{more}</java>"), &files);
    assert_eq!(java["classpath"], json!([".", "jdbc.jar", "lib/*", "./*"]));
    let sqoop = one_action(&format!("<sqoop><command>import</command>{more}</sqoop>"));
    let project = sound(&[("workflow.xml", &*sqoop), files[0], files[1]]);
    assert_eq!(project.flows[0].jobs[0].env["HADOOP_CLASSPATH"], "jdbc.jar:lib/*");
}

#[test]
fn programs_get_their_arguments_as_oozie_splits_them() {
    let files = [("job.properties", "v=it's x"), ("s.q", "")];
    let queue = configuration(&[("q.name", "etl"), ("oozie.launcher.x", "1")]);
    for (body, pointer, expected) in [
        (
            format!("<sqoop>{queue}<command>sqoop import\n --where ${{v}}</command></sqoop>"),
            "/run",
            json!(["sqoop", "import", "-Dq.name=etl", "--where", "it's", "x"]),
        ),
        (
            format!("<distcp>{queue}<arg>${{v}}</arg></distcp>"),
            "/run",
            json!(["hadoop", "distcp", "-Dq.name=etl", "it's x"]),
        ),
        (
            "<ssh><host>u@h</host><command>ls</command><arg>${v}</arg></ssh>".into(),
            "/run",
            json!(["ssh", "-o", "BatchMode=yes", "--", "u@h", r"ls 'it'\''s x'"]),
        ),
        (
            "<java><main-class>M</main-class><java-opts>-Xmx1g -Da=\"b c\"</java-opts></java>"
                .into(),
            "/jvm_args/1",
            json!("-Da=b c"),
        ),
        (
            "<hive2><jdbc-url>u</jdbc-url><script>s.q</script><param>A=${v}=1</param>\
             <argument>--hivevar</argument><argument>B=2</argument></hive2>"
                .into(),
            "/vars",
            json!({ "A": "it's x=1", "B": "2" }),
        ),
        (
            "<pig><script>s.q</script><argument>-param</argument><argument>a=1</argument></pig>"
                .into(),
            "/params",
            json!({ "a": "1" }),
        ),
        (
            "<email><to>a@x.org, b@x.org</to><subject>s</subject><body>b</body></email>".into(),
            "/to",
            json!(["a@x.org", "b@x.org"]),
        ),
        (
            "<email><to>a@x.org</to><cc>b@x.org</cc><bcc>c@x.org</bcc><subject/><body/>\
             <content_type>text/HTML; charset=GBK</content_type></email>"
                .into(),
            "",
            json!({
                "to": ["a@x.org"], "cc": ["b@x.org"], "bcc": ["c@x.org"], "html": true,
                "subject": "", "body": "",
            }),
        ),
    ] {
        assert_eq!(with(&body, &files).pointer(pointer), Some(&expected), "{body}");
    }
}

#[test]
fn hadoop_settings_come_from_the_action_then_global_then_defaults_then_job_xml() {
    let layer = |value: &'static str, count: usize| {
        configuration(&["k.1", "k.2", "k.3", "k.4"].map(|key| (key, value))[..count])
    };
    let nodes = format!(
        "<global>{}</global><action name='a'><hive><job-xml>site.xml</job-xml>{}<query>q</query>\
         </hive><ok to='end'/><error to='fail'/></action>",
        layer("global", 2),
        layer("own", 1)
    );
    let project = sound(&[
        ("workflow.xml", workflow("a", &nodes)),
        ("config-default.xml", layer("default", 3)),
        ("site.xml", layer("${system:x}", 4)),
    ]);
    assert_eq!(
        rendered(&project.flows[0], "a", DATE).unwrap()["conf"],
        json!({ "k.1": "own", "k.2": "global", "k.3": "default", "k.4": "${system:x}" })
    );
}

#[test]
fn properties_come_from_the_submission_then_the_file_then_defaults_then_parameters() {
    let declared = configuration(&["a", "b", "c", "d"].map(|name| (name, "parameter")));
    let nodes = declared.replace("configuration", "parameters")
        + "<action name='a'><shell><exec>${a} ${b} ${c} ${d} ${wf:user()}</exec></shell>\
           <ok to='end'/><error to='fail'/></action>";
    let files = folder(&[
        ("app/workflow.xml", workflow("a", &nodes)),
        ("app/other.xml", workflow("end", "")),
        ("app/config-default.xml", configuration(&["a", "b", "c"].map(|name| (name, "default")))),
        ("app/job.properties", "a=file\nb=file".into()),
    ]);
    let given = [("a", "given"), ("oozie.wf.application.path", "hdfs://nn/app")];
    let properties = given.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let mut submission = Submission { properties, user: Some("ann".into()), is_whole: false };
    for (flows, expected) in
        [(2, "given file default parameter ann"), (1, "given default default parameter ann")]
    {
        let zip = tempfile::NamedTempFile::new().unwrap();
        submission.write_zip(&mut Bundle::open(files.path()).unwrap(), zip.path()).unwrap();
        let project = load(&mut Bundle::open(zip.path()).unwrap(), &Submission::default());
        assert_eq!((project.flows.len(), project.main_flow.as_deref()), (flows, Some("wf")));
        assert_eq!(rendered(&project.flows[0], "a", DATE).unwrap()["run"][0], expected);
        submission.is_whole = true;
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = one_action("<shell><exec>中文</exec></shell>");
    let utf16 = format!("\u{feff}<?xml version='1.0' encoding='UTF-16'?>{text}");
    let (before, after) = text.split_once("中文").unwrap();
    let declaration: &[u8] = b"<?xml version=\"1.0\" encoding=\"GBK\"?>";
    for saved in [
        format!("\u{feff}\r\n<?xml version='1.0'?>{}", text.replace('\n', "\r\n")).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [declaration, before.as_bytes(), b"\xd6\xd0\xce\xc4", after.as_bytes()].concat(),
    ] {
        assert_eq!(sound(&[("etl.xml", saved)]).flows, sound(&[("etl.xml", &text)]).flows);
    }
}

#[test]
fn a_computed_name_and_an_absent_user_are_explained() {
    let body = "<shell><exec>true</exec><env-var>${wf:user()}</env-var></shell>";
    check(
        &[("workflow.xml", one_action(body))],
        &[
            ("workflow.xml", "sends the login name"),
            ("workflow.xml", "the value, but not the name"),
        ],
    );
}
