//! Azkaban projects run as they are.

mod runs;
mod types;

use serde_json::json;

use crate::harness::Site;

fn site_with(files: &[(&str, &str)]) -> Site {
    let site = Site::new();
    files.iter().for_each(|(name, content)| site.write(&format!("shop/{name}"), content));
    site
}

#[test]
fn flow_1_has_numbered_commands_inheritance_and_substitution() {
    let site = site_with(&[
        ("common.properties", "table=orders\nlayer=root\npath=/data/${table}/${day}\nday=unset\n"),
        ("etl/etl.properties", "layer=etl\n"),
        ("etl/note.txt", "beside the job\n"),
        (
            "etl/load.job",
            "type=command\ncommand=echo ${layer} ${path}\ncommand.1=cat note.txt\ncommand.2=echo a > b\n",
        ),
        ("done.job", "type=noop\ndependencies=load\n"),
    ]);
    let stdout = site.millrace(&["run", "shop", "--param", "day=0305"]).exits(0).stdout;
    assert_has!(stdout, "load | etl /data/orders/0305\nload | beside the job\nload | a > b\n");
}

#[test]
fn a_failing_command_stops_the_ones_after_it() {
    let site = site_with(&[("a.job", "type=command\ncommand=false\ncommand.1=echo unreachable\n")]);
    assert!(!site.millrace(&["run", "shop"]).exits(1).stdout.contains("| unreachable"));
}

#[test]
fn flow_1_embeds_a_flow_once_for_each_node() {
    let site = site_with(&[
        ("copy.job", "type=command\ncommand=echo copying ${table}\n"),
        ("orders.job", "type=flow\nflow.name=copy\ntable=orders\n"),
        ("stock.job", "type=flow\nflow.name=copy\ntable=stock\ndependencies=orders\n"),
    ]);
    let stdout = site.millrace(&["run", "shop", "--flow", "stock"]).exits(0).stdout;
    assert_has!(stdout, "orders:copy | copying orders");
    assert_has!(stdout, "stock:copy  | copying stock");
}

#[test]
fn flow_2_nests_flows_and_passes_outputs_on() {
    let flow = "
config: { table: orders, layer: top }
nodes:
  - { name: count, type: command, config: { command: sh count.sh } }
  - name: inner
    type: flow
    dependsOn: [count]
    config: { layer: inner }
    nodes:
      - { name: say, type: command, config: { command: 'echo ${table} ${layer} ${rows}' } }
  - { name: end, type: noop, dependsOn: [inner] }
";
    let site = site_with(&[
        ("shop.project", "azkaban-flow-version: 2.0\n"),
        ("nightly.flow", flow),
        ("count.sh", r#"echo '{"rows": 12}' > "$JOB_OUTPUT_PROP_FILE""#),
    ]);
    assert_has!(site.millrace(&["run", "shop"]).exits(0).stdout, "inner:say | orders inner 12");
    let jobs =
        site.millrace(&["check", "shop", "--json"]).exits(0).json()["flows"]["nightly"]["jobs"]
            .take();
    assert_eq!(jobs["inner"], json!({ "type": "flow", "needs": ["count"] }));
    assert_eq!(jobs["inner:say"], json!({ "type": "command", "needs": [] }));
}
