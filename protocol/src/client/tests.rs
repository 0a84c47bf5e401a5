//! The client against a server that loses or refuses requests on cue.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::*;
use crate::api::NewRun;

/// Gives one answer to each connection, where `None` hangs up, and returns the requests' heads.
async fn scripted(answers: Vec<Option<(u16, String)>>) -> (TeamClient, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        Client::new(&format!("http://{}/behind/", listener.local_addr().unwrap()), None).unwrap();
    let server = tokio::spawn(async move {
        let mut heads = Vec::new();
        for answer in answers {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                assert!(stream.read_line(&mut head).await.unwrap() > 0);
            }
            let length =
                header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
            stream.read_exact(&mut vec![0; length]).await.unwrap();
            heads.push(head);
            if let Some((status, body)) = answer {
                let reply = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        }
        heads
    });
    (client.team("sales").with_patience(Duration::from_secs(60)), server)
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

#[tokio::test]
async fn a_start_is_repeated_with_its_key_until_it_is_answered() {
    let problem = json!({ "type": "about:blank", "title": "", "status": 422, "detail": "no pool" });
    let answers = vec![None, Some((502, "<html>".into())), Some((422, problem.to_string()))];
    let (team, server) = scripted(answers).await;
    let error = team.start("a/b", "夜 ?%", &NewRun::default()).await.unwrap_err();
    assert_eq!((error.status(), error.to_string()), (Some(422), "no pool".into()));

    let heads = server.await.unwrap();
    let path = "/behind/api/v1/teams/sales/projects/a%2Fb/flows/%E5%A4%9C%20%3F%25/runs";
    assert!(heads[0].starts_with(&format!("POST {path} ")), "{}", heads[0]);
    assert!(header(&heads[0], "idempotency-key").is_some());
    assert!(heads.iter().all(|head| *head == heads[0]));
}

#[tokio::test]
async fn a_write_that_is_not_safe_to_repeat_is_sent_once() {
    let (team, _server) = scripted(vec![None, Some((409, String::new()))]).await;
    let error = team.replace_join_token("main", &Default::default()).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error:?}");
}

#[tokio::test]
async fn a_list_is_read_through_all_its_pages() {
    let page = |name, next: Option<&str>| {
        Some((200, json!({ "items": [{ "name": name, "value": "" }], "next": next }).to_string()))
    };
    let (team, server) = scripted(vec![page("a", Some("a&b")), page("b", None)]).await;
    let names: Vec<_> = team.vars().await.unwrap().into_iter().map(|var| var.name).collect();
    assert_eq!(names, ["a", "b"]);
    assert!(server.await.unwrap()[1].contains("cursor=a%26b "));
}
