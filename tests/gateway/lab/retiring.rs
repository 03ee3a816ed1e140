//! An HTTP/2 server that ends its connections abruptly, as nginx does after `keepalive_requests`.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
};

use super::StandIn;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// Names this many requests in a GOAWAY, answers those, and passes over the rest.
    GoAwayAfter(usize),
    /// Refuses each stream that is not the first on its connection, once it has read its body.
    RefuseStream,
    /// Processes a request and names it in a GOAWAY, but closes without an answer.
    CloseUnanswered,
}

pub(crate) struct RetiringServer {
    pub(crate) address: SocketAddr,
    /// The body of each request that it processed.
    pub(crate) processed: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl RetiringServer {
    pub(crate) async fn start(ending: Ending) -> Self {
        let (listener, acceptor) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), StandIn::acceptor(&["h2"]));
        let server = Self { address: listener.local_addr().unwrap(), processed: Arc::default() };
        let processed = server.processed.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (accepting, processed) = (acceptor.accept(stream), processed.clone());
                tokio::spawn(async move { serve(accepting.await?, ending, &processed).await });
            }
        });
        server
    }
}

async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ending: Ending,
    processed: &Mutex<Vec<Vec<u8>>>,
) -> std::io::Result<()> {
    let frame = |kind: u8, flags: u8, id: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &id.to_be_bytes(), payload].concat()
    };
    let go_away = |last: u32| frame(GOAWAY, 0, 0, &[last.to_be_bytes(), [0; 4]].concat());
    stream.read_exact(&mut [0; 24]).await?;
    // Each stream gets a window of 16 MiB, and the connection one of 1 GiB.
    let mut output = [frame(SETTINGS, 0, 0, &[0, 4, 1, 0, 0, 0]), frame(WINDOW_UPDATE, 0, 0, &[64, 0, 0, 0])].concat();
    let (mut bodies, mut accepted) = (HashMap::<u32, Vec<u8>>::new(), 0);
    loop {
        stream.write_all(&std::mem::take(&mut output)).await?;
        stream.flush().await?;
        let ([a, b, c, kind], flags, id) =
            (stream.read_u32().await?.to_be_bytes(), stream.read_u8().await?, stream.read_u32().await?);
        let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
        stream.read_exact(&mut payload).await?;
        match kind {
            SETTINGS if flags == 0 => output = frame(SETTINGS, 1, 0, &[]),
            HEADERS if ending != Ending::GoAwayAfter(accepted) => {
                bodies.insert(id, Vec::new());
                accepted += 1;
                if ending == Ending::GoAwayAfter(accepted) {
                    output = go_away(id);
                }
            }
            DATA if bodies.contains_key(&id) => bodies.entry(id).or_default().extend(payload),
            _ => {}
        }
        let is_whole = [DATA, HEADERS].contains(&kind) && flags & END_STREAM != 0;
        let Some(body) = is_whole.then(|| bodies.remove(&id)).flatten() else { continue };
        if ending == Ending::RefuseStream && id > 1 {
            output = frame(RST_STREAM, 0, id, &[0, 0, 0, 7]);
            continue;
        }
        processed.lock().push(body);
        if ending == Ending::CloseUnanswered {
            stream.write_all(&go_away(id)).await?;
            return stream.shutdown().await;
        }
        // 0x88 is `:status: 200` in HPACK's static table.
        output.extend(frame(HEADERS, END_STREAM | END_HEADERS, id, &[0x88]));
    }
}
