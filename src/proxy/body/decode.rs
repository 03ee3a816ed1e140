//! Undoing a response's compression, so that it can be masked. It goes on uncompressed, a buffer at a time,
//! so its size does not matter.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use async_compression::{
    tokio::bufread::{BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder},
    zstd::DParameter,
};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, header::CONTENT_ENCODING};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufRead, AsyncRead, ReadBuf},
    task::JoinHandle,
};
use tokio_util::io::{StreamReader, poll_read_buf};

use crate::{
    policy::Refusal,
    proxy::{exchange::Exchange, failure::upstream_failure, limits::Reservation},
    upstream::{Aborted, Body, Failure},
};

/// What servers are known to write in `Content-Encoding` for a body that is as it seems.
const NO_COMPRESSION: [&str; 9] = ["", "identity", "none", "utf-8", "utf8", "binary", "7bit", "8bit", "text"];
const BUFFER: usize = 16 << 10;
/// A few bytes can decode to gigabytes, with no wait for the network in which other spaces could be served.
const DECODED_PER_TURN: usize = 64 << 10;
const INPUT_PER_TURN: usize = 8 << 10;
/// 8 MiB, the most that RFC 9659 allows in HTTP.
const ZSTD_WINDOW_LOG: u32 = 23;
// The most that each decoder holds: its window, and its tables.
const DEFLATE_MEMORY: usize = 64 << 10;
const BROTLI_MEMORY: usize = 17 << 20;
const ZSTD_MEMORY: usize = 9 << 20;

type Decoder = Pin<Box<dyn AsyncRead + Send + Sync>>;

/// `multiple_members` also makes a decoder read to the body's end, and so reach the trailers.
macro_rules! to_the_end {
    ($decoder:expr) => {{
        let mut decoder = $decoder;
        decoder.multiple_members(true);
        Box::pin(decoder)
    }};
}

pub(super) fn decoded(exchange: &Exchange, headers: &mut HeaderMap, body: Body) -> Result<Body, Refusal> {
    let unknown = || {
        let failure = Failure::BadResponse("is compressed in a way that the gateway cannot check for keys");
        upstream_failure(&exchange.target, &failure)
    };
    if headers.iter().any(|(name, coding)| {
        matches!(name.as_str(), "grpc-encoding" | "connect-content-encoding") && coding != "identity"
    }) {
        return Err(unknown());
    }
    let mut codings = headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
        .map(|coding| coding.trim_ascii().to_ascii_lowercase())
        .filter(|coding| !NO_COMPRESSION.iter().any(|plain| plain.as_bytes() == coding));
    let coding = match (codings.next(), codings.next()) {
        (None, _) => return Ok(body),
        (Some(coding), None) => coding,
        _ => return Err(unknown()),
    };

    let seen = Arc::new(Mutex::new(Seen::default()));
    let noted = seen.clone();
    let data = BodyStream::new(body.map_err(io::Error::other)).map_ok(move |frame| noted.lock().take_data(frame));
    let source = StreamReader::new(Box::pin(data.map_ok(in_parts).try_flatten()));
    let (size, decoder): (usize, Decoder) = match &coding[..] {
        b"gzip" | b"x-gzip" => (DEFLATE_MEMORY, to_the_end!(GzipDecoder::new(source))),
        b"deflate" => (DEFLATE_MEMORY, Box::pin(EitherDeflate::Undecided(Some(source)))),
        b"br" => (BROTLI_MEMORY, to_the_end!(BrotliDecoder::new(source))),
        b"zstd" => {
            let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
            (ZSTD_MEMORY, to_the_end!(ZstdDecoder::with_params(source, &[window])))
        }
        _ => return Err(unknown()),
    };
    let memory = exchange.memory().another(size)?;
    for name in
        ["content-encoding", "content-length", "content-md5", "content-digest", "repr-digest", "digest", "x-amz-crc32"]
    {
        headers.remove(name);
    }
    Ok(BodyExt::boxed(Decoded { decoder, seen, buffer: BytesMut::new(), memory, since_pause: 0, turn: None }))
}

/// Input can also be slow to decode and give no output, as many empty members do. So it comes in parts, with a pause.
fn in_parts(data: Bytes) -> impl Stream<Item = io::Result<Bytes>> {
    stream::iter((0..data.len()).step_by(INPUT_PER_TURN)).then(move |start| {
        let part = data.slice(start..data.len().min(start + INPUT_PER_TURN));
        async move {
            if start > 0 {
                tokio::task::yield_now().await;
            }
            Ok(part)
        }
    })
}

/// `deflate` means zlib's format, but some servers leave its wrapper out. The first byte tells.
enum EitherDeflate<R> {
    Undecided(Option<R>),
    Zlib(Decoder),
    Raw(DeflateDecoder<R>),
}

impl<R: AsyncBufRead + Send + Sync + Unpin + 'static> AsyncRead for EitherDeflate<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match &mut *self {
            Self::Undecided(slot) => {
                let Some(source) = slot else { return Poll::Ready(Ok(())) };
                let is_zlib =
                    ready!(Pin::new(source).poll_fill_buf(context))?.first().is_some_and(|byte| byte & 0x0f == 8);
                match slot.take() {
                    Some(source) if is_zlib => *self = Self::Zlib(to_the_end!(ZlibDecoder::new(source))),
                    Some(source) => *self = Self::Raw(DeflateDecoder::new(source)),
                    None => {}
                }
                self.poll_read(context, buffer)
            }
            Self::Zlib(decoder) => decoder.as_mut().poll_read(context, buffer),
            Self::Raw(decoder) => {
                let before = buffer.filled().len();
                ready!(Pin::new(&mut *decoder).poll_read(context, buffer))?;
                // The format has no members, so the body must end here. Reading on reaches its trailers.
                let is_sound = buffer.filled().len() > before
                    || ready!(Pin::new(decoder.get_mut()).poll_fill_buf(context))?.is_empty();
                Poll::Ready(if is_sound { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) })
            }
        }
    }
}

#[derive(Default)]
struct Seen {
    has_data: bool,
    trailers: Option<HeaderMap>,
}

impl Seen {
    fn take_data(&mut self, frame: Frame<Bytes>) -> Bytes {
        let data = frame.into_data().unwrap_or_else(|frame| {
            self.trailers = frame.into_trailers().ok();
            Bytes::new()
        });
        self.has_data |= !data.is_empty();
        data
    }
}

struct Decoded {
    decoder: Decoder,
    seen: Arc<Mutex<Seen>>,
    buffer: BytesMut,
    memory: Reservation,
    /// How much has been decoded since the stream last had to wait.
    since_pause: usize,
    turn: Option<JoinHandle<()>>,
}

impl http_body::Body for Decoded {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let Self { decoder, seen, buffer, memory, since_pause, turn } = self.get_mut();
        if *since_pause >= DECODED_PER_TURN {
            let _ = ready!(Pin::new(turn.get_or_insert_with(|| memory.quota.next_turn())).poll(context));
            (*since_pause, *turn) = (0, None);
        }
        buffer.reserve(BUFFER);
        let Poll::Ready(result) = poll_read_buf(decoder.as_mut(), context, buffer) else {
            *since_pause = 0;
            return Poll::Pending;
        };
        *since_pause += buffer.len();
        let mut seen = seen.lock();
        Poll::Ready(match result {
            Ok(1..) => Some(Ok(Frame::data(buffer.split().freeze()))),
            // Some servers label an empty body as compressed.
            Err(error) if seen.has_data || error.get_ref().is_some_and(|cause| cause.is::<Aborted>()) => {
                Some(Err(Aborted))
            }
            _ => seen.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))),
        })
    }
}
