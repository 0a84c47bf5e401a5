//! Projects, uploads and graphs.

use reqwest::Method;
use serde_json::json;

use super::{IN_MAIN, Portal, each};
use crate::harness::Server;

#[test]
fn a_project_is_created_uploaded_downloaded_and_deleted() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let portal = Portal::of(&server, &team, "ann", "developer");
    let files = [("a.job", "type=noop")];
    assert_has!(portal.upload(&files).json(410)["error"], "Project 'shop' doesn't exist.");
    assert_eq!(portal.create("9lives", "x")["status"], "error");
    assert_eq!(
        portal.create("shop", "<script>订单</script>"),
        json!({ "status": "success", "action": "redirect", "path": "manager?project=shop" })
    );
    assert_eq!(
        portal.create("SHOP", "again"),
        json!({ "status": "error", "message": "Project already exists." })
    );
    assert_eq!(portal.manage("fetchprojectflows", &[])["flows"], json!([]));

    assert_eq!(portal.upload(&files).json(200)["projectId"], "1");
    let broken = portal.upload(&[("a.job", "type=noop\ndependencies=<b>,c")]).json(500);
    assert_has!(broken["error"], "<br>a.job:2");
    assert_has!(broken["error"], "&lt;b&gt;");
    assert_eq!(portal.upload(&[("b.job", "type=noop")]).json(200)["version"], "2");
    assert_eq!(
        portal.get("/manager", &[("ajax", "fetchprojectflows"), ("project", "Shop")]).text,
        "{\n  \"project\" : \"shop\",\n  \"projectId\" : 1,\n  \"flows\" : [ {\n    \"flowId\" : \"b\"\n  } ]\n}"
    );
    assert_eq!(portal.manage("nonsense", &[])["error"], "Cannot execute command nonsense");
    let events = portal.manage("fetchProjectLogs", &[("skip", "1")])["logData"].take();
    assert_eq!([&events[0][2], &events[1][2]], ["UPLOADED", "CREATED"]);
    let zip =
        portal.get("/manager", &[("project", "shop"), ("download", "true"), ("version", "1")]);
    assert_eq!([zip.header("version"), zip.header("projectId")], ["1", "1"]);
    assert_has!(zip.text, "a.job");

    assert_has!(portal.get("/index", &[("all", "")]).text, "&lt;script&gt;订单&lt;/script&gt;");
    portal.manage("changeDescription", &[("description", "Orders")]);
    assert_eq!(team.get("/projects/shop").ok()["description"], "Orders");
    assert_eq!(
        each(&portal.ajax("/index", "fetchallprojects", &[])["projects"], "createdBy"),
        json!(["ann"])
    );

    let front_page_after_deleting = |name| {
        let answer = portal.get("/manager", &[("project", name), ("delete", "TRUE")]);
        assert_eq!((answer.status, answer.header("location")), (302, "/"));
        let (cookie, attributes) = answer.header("set-cookie").split_once(';').unwrap();
        assert_eq!(attributes, " Path=/; HttpOnly; SameSite=Strict");
        portal.send(Method::GET, "/", |request| request.header("cookie", cookie)).text
    };
    assert_has!(front_page_after_deleting("shop"), "Project 'shop' was successfully deleted");
    assert_has!(front_page_after_deleting("<i>;\"\r\n"), "Project &lt;i&gt;;&quot;");
    assert_eq!(portal.manage("getProjectId", &[])["error"], "Project shop doesn't exist.");
}

#[test]
fn a_large_upload_streams_and_a_form_that_is_no_upload_is_refused() {
    let server = Server::on_sqlite();
    let portal = Portal::of(&server, &server.team("sales"), "ann", "developer");
    portal.create("shop", "Orders");
    let send = |name: &str, content: Vec<u8>| {
        let part = reqwest::multipart::Part::bytes(content).file_name(name.to_owned());
        let form = reqwest::multipart::Form::new().text("session.id", portal.session.clone());
        let form = form.text("project", "shop").part("file", part);
        portal.send(Method::POST, "/manager", |request| request.multipart(form))
    };
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in [("a.job", b"type=noop".to_vec()), ("big.jar", vec![7; 24 << 20])] {
        zip.start_file(name, stored).unwrap();
        std::io::Write::write_all(&mut zip, &content).unwrap();
    }
    assert_eq!(send("shop.zip", zip.finish().unwrap().into_inner()).json(200)["version"], "1");
    assert_has!(send("shop.tar", vec![1]).json(400)["error"], "unrecognized");
    assert_has!(send("shop.zip", vec![1]).json(500)["error"], "Installation Failed.");
}

#[test]
fn graphs_are_nested_and_keep_conditions_as_written() {
    let server = Server::on_sqlite();
    let portal = Portal::of(&server, &server.team("sales"), "ann", "developer");
    let flow = "nodes:
  - { name: z, type: noop }
  - name: inner
    type: flow
    dependsOn: [z]
    nodes: [{ name: y, type: noop, dependsOn: [x] }, { name: x, type: noop }]
  - { name: end, type: noop, dependsOn: [z, inner], condition: one_success }";
    portal.install(&[("p.project", "azkaban-flow-version: 2.0"), ("daily.flow", flow)]);
    assert_eq!(
        portal.manage("fetchflowgraph", &[("flow", "daily")])["nodes"],
        json!([
            { "id": "end", "type": "noop", "in": ["z", "inner"], "condition": "one_success" },
            {
                "id": "inner", "type": "flow", "in": ["z"], "flowId": "daily:inner", "flow": "daily:inner",
                "nodes": [{ "id": "x", "type": "noop" }, { "id": "y", "type": "noop", "in": ["x"] }],
            },
            { "id": "z", "type": "noop" },
        ])
    );
    assert_eq!(
        portal.manage("fetchflowjobs", &[("flow", "daily")])["nodes"],
        json!([
            { "id": "z", "dependencies": [], "dependents": ["end", "inner"], "level": 0 },
            { "id": "inner", "dependencies": ["z"], "dependents": ["end"], "level": 1 },
            { "id": "end", "dependencies": ["z", "inner"], "dependents": [], "level": 2 },
        ])
    );
    assert_eq!(
        portal.manage("fetchflowdetails", &[("flow", "daily")])["jobTypes"],
        json!(["flow", "noop"])
    );
    portal
        .post("/manager", &[("ajax", "fetchflowjobs"), ("project", "shop"), ("flow", "no")])
        .json(500);

    assert_eq!(
        portal.manage("fetchflowgraph", &[("flow", "daily:inner")])["nodes"],
        json!([{ "id": "x", "type": "noop" }, { "id": "y", "type": "noop", "in": ["x"] }])
    );
    let job = [("flowName", "daily:inner"), ("jobName", "x"), ("jobOverride[k]", "v")];
    assert_eq!(portal.manage("setJobOverrideProperty", &job).get("error"), None);
    assert_eq!(portal.manage("fetchJobInfo", &job)["overrideParams"]["k"], "v");
}

#[test]
fn properties_come_from_a_stored_override_and_from_the_request() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    let files = [("etl/say.job", "type=command\ncommand=echo ${word}\nword=file"), IN_MAIN];
    portal.install(&files);
    let said = |options: &[(&str, &str)]| {
        let id = portal.execute("say", options);
        portal.sees(&id, "SUCCEEDED");
        let piece = [("jobId", "say"), ("offset", "0"), ("length", "99")];
        portal.execution(&id, "fetchExecJobLogs", &piece)["data"].take()
    };
    assert_eq!(said(&[("flowOverride[word]", "parameter")]), "file\n");
    assert_eq!(said(&[("runtimeProperty[say][word]", "request")]), "request\n");

    let job = [("flowName", "say"), ("jobName", "say")];
    let set = |key, value| portal.manage("setJobOverrideProperty", &[job[0], job[1], (key, value)]);
    assert_has!(set("jobOverride[type]", "noop")["error"], "only by an upload");
    assert_eq!(set("jobOverride[command]", "echo stored").get("error"), None);
    let info = portal.manage("fetchJobInfo", &job);
    assert_eq!(info["overrideParams"], json!({ "command": "echo stored", "type": "command" }));
    assert_eq!(info["generalParams"]["word"], "file");
    assert_eq!(said(&[]), "stored\n");
    portal.upload(&files).json(200);
    let node = portal.manage("fetchflownodedata", &[("flow", "say"), ("node", "say")]);
    assert_eq!(node["props"]["word"], "file");
}

on_each_database!(each_upload_is_a_version_and_a_project_is_found_by_its_id_or_in_any_case);

fn each_upload_is_a_version_and_a_project_is_found_by_its_id_or_in_any_case(server: Server) {
    let team = server.team("sales");
    let portal = Portal::of(&server, &team, "ann", "developer");
    let files = [("a.job", "type=noop")];
    portal.install(&files);
    portal.create("other", "Stock");
    assert_eq!(portal.upload(&files).json(200)["version"], "2");
    assert_eq!(team.upload(&files).ok()["version"], 2);
    for query in ["id=1", "name=SHOP"] {
        let found = serde_json::Value::from(team.get(&format!("/projects?{query}")).items());
        assert_eq!(each(&found, "name"), json!(["shop"]));
    }
}
