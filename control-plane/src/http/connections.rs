//! Accepting connections, and closing those that have gone quiet.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::serve::Listener;
use axum::{BoxError, Router};
use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::eager::eagerly;
use super::{Admission, Origin, Tls};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For a request's head, for each piece of its body, and between requests. It is above the minute
/// for which balancers keep an idle connection, so that they are the ones to close it.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);
/// For a peer that has vanished, or that takes nothing of its answer.
const LONGEST_STALL: Duration = Duration::from_secs(600);

#[derive(Clone)]
struct Site {
    routes: Router,
    admission: Arc<Admission>,
    closing: CancellationToken,
    longest_silence: Duration,
}

/// Serves until `closing`, and then until the requests under way have been answered.
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    tls: Option<Tls>,
    admission: Admission,
    closing: CancellationToken,
) {
    let site = Site {
        routes,
        admission: Arc::new(admission),
        closing: closing.clone(),
        longest_silence: LONGEST_SILENCE,
    };
    let mut connections = JoinSet::new();
    let accept = async {
        loop {
            let (stream, peer) = Listener::accept(&mut listener).await;
            while connections.try_join_next().is_some() {}
            connections.spawn(site.clone().greet(stream, peer, tls.as_ref().map(Tls::acceptor)));
        }
    };
    let reload = async {
        if let Some(tls) = &tls {
            tls.keep_reloading().await;
        }
    };
    closing.run_until_cancelled(async { tokio::join!(accept, reload) }).await;
    drop(listener);
    while connections.join_next().await.is_some() {}
}

impl Site {
    async fn greet(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        tls: Option<tokio_rustls::TlsAcceptor>,
    ) {
        // These fail only on a connection that has ended already.
        let _ = stream.set_nodelay(true);
        let _ = sockopt::set_socket_keepalive(&stream, true);
        let _ = sockopt::set_tcp_user_timeout(&stream, LONGEST_STALL.as_millis() as u32);
        let address = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let Some(tls) = tls else {
            return self.converse(stream, Origin { address, https: false }).await;
        };
        match tokio::time::timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.converse(stream, Origin { address, https: true }).await,
            Ok(Err(error)) => tracing::debug!("the TLS handshake with {address} failed: {error}"),
            Err(_) => tracing::debug!("{address} did not finish its TLS handshake"),
        }
    }

    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin + 'static, peer: Origin) {
        let Self { routes, admission, closing, longest_silence } = self;
        let answer = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            crate::front_ends::lift_token(&mut request);
            let routes = routes.clone();
            let admitted = admission.admit(peer, request.uri().path(), request.headers());
            async move {
                match admitted {
                    Ok(origin) => origin.attach(&mut request),
                    Err(refusal) => return Ok::<_, Infallible>(refusal.into_response()),
                }
                let impatient =
                    |body| Body::new(Impatient { body, longest_silence, silence: None });
                routes.oneshot(request.map(impatient)).await
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(longest_silence)
            .serve_connection(TokioIo::new(stream), answer);
        let mut connection = pin!(connection);
        if closing.run_until_cancelled(eagerly(connection.as_mut())).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}

/// A request's body, which fails if its sender goes silent.
struct Impatient {
    body: Incoming,
    longest_silence: Duration,
    silence: Option<Pin<Box<Sleep>>>,
}

impl HttpBody for Impatient {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.silence = None;
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        let limit = self.longest_silence;
        let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit)));
        ready!(silence.as_mut().poll(context));
        Poll::Ready(Some(Err("its sender went silent".into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// What the server says, up to closing the connection, to a client that sends only this.
    async fn answer_to(sent: &str) -> String {
        let site = Site {
            routes: Router::new().fallback(async |body: String| body),
            admission: Arc::default(),
            closing: CancellationToken::new(),
            longest_silence: Duration::from_millis(20),
        };
        let (mut client, server) = tokio::io::duplex(4096);
        client.write_all(sent.as_bytes()).await.unwrap();
        site.converse(server, Origin::HERE).await;
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test]
    async fn a_client_that_goes_silent_at_any_point_is_hung_up_on() {
        assert_eq!(answer_to("").await, "");
        assert_eq!(answer_to("PUT / HTTP/1.1\r\ncontent-le").await, "");
        let head = "PUT / HTTP/1.1\r\ncontent-length: 4\r\n\r\n";
        assert!(answer_to(&format!("{head}ab")).await.contains("went silent"));
        assert!(answer_to(&format!("{head}abcd")).await.ends_with("\r\n\r\nabcd"));
    }
}
