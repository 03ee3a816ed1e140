//! A client that has nothing but what `space env` prints.

use std::{collections::BTreeMap, ops::Index, path::PathBuf, sync::Arc};

use http::{Request, Response, Version};
use hyper::body::Incoming;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Body, Connection, Ran, Reply, With, basic, clean_command, read_head, run, soon};

#[derive(Clone)]
pub(crate) struct Space {
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) proxy: String,
    /// The value of `Proxy-Authorization`.
    pub(crate) login: String,
    home: PathBuf,
}

impl Index<&str> for Space {
    type Output = String;

    fn index(&self, variable: &str) -> &String {
        &self.variables[variable]
    }
}

impl Space {
    pub(super) fn new(variables: BTreeMap<String, String>, home: PathBuf) -> Self {
        let (login, proxy) = variables["HTTPS_PROXY"].split_once("://").unwrap().1.split_once('@').unwrap();
        let (user, password) = login.split_once(':').unwrap();
        Self { proxy: proxy.to_owned(), login: basic(user, password), variables, home }
    }

    /// Sends a CONNECT, and returns the response's head.
    pub(crate) async fn try_tunnel(&self, endpoint: &str) -> (String, TcpStream) {
        let mut stream = TcpStream::connect(&self.proxy).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let head =
            format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\nProxy-Authorization: {}\r\n\r\n", self.login);
        stream.write_all(head.as_bytes()).await.unwrap();
        (read_head(&mut stream).await, stream)
    }

    pub(crate) async fn tunnel(&self, endpoint: &str) -> TcpStream {
        let (head, stream) = self.try_tunnel(endpoint).await;
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        stream
    }

    pub(crate) async fn handshake(
        &self,
        stream: TcpStream,
        server_name: &str,
        version: Version,
    ) -> TlsStream<TcpStream> {
        self.try_handshake(stream, server_name, version).await.unwrap()
    }

    pub(crate) async fn try_handshake<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        server_name: &str,
        version: Version,
    ) -> std::io::Result<TlsStream<S>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_file_iter(&self["SSL_CERT_FILE"]).unwrap().map(Result::unwrap),
        );
        let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let mut config =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![if version == Version::HTTP_2 { b"h2".into() } else { b"http/1.1".into() }];
        let name = ServerName::try_from(server_name.to_owned()).unwrap();
        soon(TlsConnector::from(Arc::new(config)).connect(name, stream)).await
    }

    pub(crate) async fn tls(&self, host: &str) -> TlsStream<TcpStream> {
        self.handshake(self.tunnel(&format!("{host}:443")).await, host, Version::HTTP_11).await
    }

    pub(crate) async fn connect(&self, host: &str, version: Version) -> Connection {
        Connection::over(self.handshake(self.tunnel(&format!("{host}:443")).await, host, version).await, version).await
    }

    /// An HTTP/2 connection with no window, so that the gateway can send it heads and no byte of a body.
    pub(crate) async fn connect_without_reading(&self, host: &str) -> Connection {
        use hyper_util::rt::{TokioExecutor, TokioIo};
        let stream = self.handshake(self.tunnel(&format!("{host}:443")).await, host, Version::HTTP_2).await;
        let mut builder = hyper::client::conn::http2::Builder::new(TokioExecutor::new());
        let (sender, driver) = builder.initial_stream_window_size(0).handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(driver);
        Connection::Http2(sender)
    }

    /// On a new HTTP/1.1 connection, as a client with proxy variables would.
    pub(crate) async fn send(&self, request: Request<Body>) -> Response<Incoming> {
        match request.uri().scheme_str() {
            Some("https") => self.connect(request.uri().host().unwrap(), Version::HTTP_11).await.send(request).await,
            _ => self.send_in_absolute_form(request).await,
        }
    }

    pub(crate) async fn send_in_absolute_form(&self, request: Request<Body>) -> Response<Incoming> {
        Connection::plain(&self.proxy)
            .await
            .in_absolute_form()
            .send(request.with("proxy-authorization", &self.login))
            .await
    }

    pub(crate) async fn call(&self, request: Request<Body>) -> Reply {
        Reply::read(self.send(request).await).await
    }

    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = clean_command(program, &self.home);
        command.envs(&self.variables);
        command
    }

    pub(crate) async fn sh(&self, script: &str) -> Ran {
        run(self.command("sh").args(["-ec", script])).await
    }
}
