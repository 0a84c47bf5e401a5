//! Oozie applications, run through the binary and submitted over Oozie's API.

mod api;
mod cluster;
mod coordinators;
mod portal;
mod roots;
mod submissions;
mod workflows;

use crate::harness::Site;

/// A shell action that runs `script` with bash.
fn shell(name: &str, script: &str, ok: &str, error: &str) -> String {
    let body = format!(
        "<shell><exec>bash</exec><argument>-c</argument><argument><![CDATA[{script}]]></argument>\
         <capture-output/></shell>"
    );
    action(name, &body, ok, error)
}

fn action(name: &str, body: &str, ok: &str, error: &str) -> String {
    format!("<action name='{name}'>{body}<ok to='{ok}'/><error to='{error}'/></action>")
}

/// Writes `FOLDER/workflow.xml`, which starts at the node `a`.
fn write_workflow(site: &Site, folder: &str, nodes: &[String]) {
    let name = folder.rsplit('/').next().unwrap();
    let text = format!(
        "<workflow-app xmlns='uri:oozie:workflow:0.5' name='{name}'><start to='a'/>{}\
         <kill name='fail'><message>${{wf:lastErrorNode()}}: ${{wf:errorMessage(wf:lastErrorNode())}}\
         </message></kill><end name='end'/></workflow-app>",
        nodes.concat()
    );
    site.write(&format!("{folder}/workflow.xml"), text);
}

/// A daily coordinator in Shanghai that waits for `${data}/in/YYYYMMDD` and passes it on as `input`.
const COORDINATOR: &str = r#"<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="daily"
    frequency="${coord:days(1)}" start="${start}" end="2999-01-01T00:00+0800" timezone="Asia/Shanghai">
  <datasets>
    <dataset name="raw" frequency="${coord:days(1)}" initial-instance="2020-01-01T00:00+0800"
        timezone="Asia/Shanghai">
      <uri-template>${data}/in/${YEAR}${MONTH}${DAY}</uri-template>
    </dataset>
  </datasets>
  <input-events>
    <data-in name="raw" dataset="raw"><instance>${coord:current(-1)}</instance></data-in>
  </input-events>
  <action><workflow>
    <app-path>hdfs:///apps/app</app-path>
    <configuration>
      <property><name>input</name><value>${coord:dataIn('raw')}</value></property>
    </configuration>
  </workflow></action>
</coordinator-app>"#;
