//! Going out through another proxy.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    HeaderValue, Request, Uri,
    header::{MAX_FORWARDS, PROXY_AUTHORIZATION},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Body, Failure, NoProxy};
use crate::model::{Endpoint, Secret};

const LONGEST_REPLY: usize = 16 << 10;

#[derive(Clone, PartialEq)]
pub(crate) struct Parent {
    pub(crate) endpoint: Endpoint,
    /// The login for the parent proxy, as `user:password`.
    pub(crate) login: Option<Secret>,
    /// The hosts that are reached without the parent proxy.
    pub(crate) except: NoProxy,
}

impl Parent {
    fn authorization(&self) -> Option<String> {
        self.login.as_ref().map(|login| format!("Basic {}", STANDARD.encode(login.expose())))
    }

    pub(super) async fn open_tunnel(&self, stream: &mut TcpStream, to: &Endpoint) -> Result<(), Failure> {
        let failed = |error: std::io::Error| Failure::Parent(error.to_string());
        let login = self.authorization().map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default();
        stream
            .write_all(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{login}\r\n").as_bytes())
            .await
            .map_err(failed)?;
        // The reply is read byte by byte, because the server's own first bytes may follow it at once.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_REPLY {
            head.push(stream.read_u8().await.map_err(failed)?);
        }
        let mut fields = [httparse::EMPTY_HEADER; 64];
        let mut reply = httparse::Response::new(&mut fields);
        let is_whole = reply.parse(&head).is_ok_and(|status| status.is_complete());
        match reply.code.filter(|_| is_whole) {
            Some(200..300) => Ok(()),
            Some(407) => {
                Err(Failure::Parent("it answered 407; the gateway's operator can check upstream.proxy_login".into()))
            }
            Some(code) => Err(Failure::Parent(format!("it answered {code}"))),
            None => Err(Failure::Parent("its answer is not HTTP".into())),
        }
    }

    /// Plain HTTP goes as a request with a whole URL: most proxies refuse to tunnel to port 80.
    pub(super) fn to_absolute_form(&self, host: &str, request: &mut Request<Body>) {
        *request.uri_mut() = format!("http://{host}{}", request.uri()).parse::<Uri>().unwrap_or_default();
        // With `Max-Forwards`, a TRACE could make the parent proxy echo the login.
        request.headers_mut().remove(MAX_FORWARDS);
        let login = self.authorization().and_then(|value| HeaderValue::try_from(value).ok());
        request.headers_mut().extend(login.map(|value| (PROXY_AUTHORIZATION, value)));
    }
}
