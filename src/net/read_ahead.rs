//! A socket that is read ahead of its reader: to see what a connection speaks, and to save TLS its small reads.
//!
//! tokio's `BufReader` would not serve here: it keeps its buffer while the connection idles.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::sockets;

pub(crate) const MOST_READ_AHEAD: usize = 64 << 10;

pub(crate) struct ReadAhead<S> {
    stream: S,
    ahead: Bytes,
    is_for_tls: bool,
    /// Whether TLS's last read from the stream filled its buffer, so that more is likely to be waiting.
    has_more: bool,
}

impl<S: AsyncRead + Unpin> ReadAhead<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { stream, ahead: Bytes::new(), is_for_tls: false, has_more: false }
    }

    /// Reads in large pieces while much arrives. rustls asks for 4 KiB at a time, which is 256 system calls for each MiB.
    pub(crate) fn for_tls(self) -> Self {
        Self { is_for_tls: true, ..self }
    }

    /// What has come, and the reader has yet to get.
    pub(crate) fn peeked(&self) -> &[u8] {
        &self.ahead
    }

    pub(crate) async fn peek_more(&mut self) -> io::Result<()> {
        // The buffer has room for a ClientHello with post-quantum keys.
        let mut more = Vec::with_capacity(2048);
        if self.stream.read_buf(&mut more).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut ahead = Vec::from(std::mem::take(&mut self.ahead));
        ahead.append(&mut more);
        self.ahead = ahead.into();
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, ahead, is_for_tls, has_more } = self.get_mut();
        if ahead.is_empty() {
            if !std::mem::take(has_more) {
                ready!(Pin::new(stream).poll_read(context, buffer))?;
                *has_more = *is_for_tls && buffer.remaining() == 0;
                return Poll::Ready(Ok(()));
            }
            let mut more = Vec::with_capacity(MOST_READ_AHEAD);
            *has_more = ready!(poll_read_buf(Pin::new(stream), context, &mut more))? == MOST_READ_AHEAD;
            *ahead = more.into();
        }
        sockets::read_from(ahead, buffer);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        sockets::write_parts(&mut self.stream, context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn bytes_come_in_order_and_none_are_held_once_they_are_read() {
        let (mut writer, reader) = tokio::io::duplex(1 << 20);
        let mut reader = ReadAhead::new(reader).for_tls();
        for length in [1, 4096, 4097, 4096 + MOST_READ_AHEAD, 300_000] {
            let sent: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            writer.write_all(&sent).await.unwrap();
            let mut received = vec![0; length];
            for part in received.chunks_mut(4096) {
                reader.read_exact(part).await.unwrap();
            }
            assert_eq!(received, sent);
            assert!(reader.ahead.is_empty());
        }
        drop(writer);
        assert_eq!(reader.read(&mut [0]).await.unwrap(), 0);
    }
}
