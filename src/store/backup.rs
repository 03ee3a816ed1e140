//! A backup is one file: the store, then the history, then a trailer. SQLite opens it as the store, and ignores the rest.
//!
//! The trailer has the store's length, the SHA-256 of all that comes before the hash, and [`MARK`].

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use sqlx::{query, query_scalar};
use tempfile::NamedTempFile;

use super::{Store, sqlite::copy_file};
use crate::system::files;

/// It is also the application ID in SQLite's header. That tells a backup which has lost its end from one of store format
/// 8 or older, which is only the store.
const MARK: [u8; 4] = *b"moat";
const APPLICATION_ID_AT: u64 = 68;
const HASH_AND_MARK: u64 = (SHA256_OUTPUT_LEN + MARK.len()) as u64;
const TRAILER: u64 = 8 + HASH_AND_MARK;
const DAMAGED: &str = "it is damaged or cut short";

/// It works while a gateway runs. A history that cannot be read is left out, and the inner error says why.
pub(crate) async fn back_up(store: &Path, history: &Path, backup: &Path) -> Result<Result<()>> {
    ensure!(store.exists(), "there is no store at {}", store.display());
    ensure!(backup.symlink_metadata().is_err(), "{} already exists", backup.display());
    let writing = async {
        let folder = backup.parent().context("it is not a file's path")?;
        let (mut whole, mut of_history) = (NamedTempFile::new_in(folder)?, NamedTempFile::new_in(folder)?);
        copy_file(store, whole.path()).await?;
        let has_history = if history.exists() { copy_file(history, of_history.path()).await } else { Ok(()) };
        let store_length = whole.seek(io::SeekFrom::End(0))?;
        whole.as_file().write_all_at(&MARK, APPLICATION_ID_AT)?;
        match has_history {
            Ok(()) => drop(io::copy(&mut of_history, &mut whole)?),
            Err(error) if error.to_string().contains("is full") => return Err(error),
            Err(_) => {}
        }
        whole.write_all(&store_length.to_be_bytes())?;
        whole.rewind()?;
        let hash = hash_of(whole.as_file())?;
        whole.write_all(&[hash.as_ref(), &MARK].concat())?;
        whole.as_file().sync_all()?;
        whole.persist_noclobber(backup)?;
        File::open(folder)?.sync_all()?;
        Ok(has_history)
    };
    writing.await.with_context(|| format!("cannot write {}", backup.display()))
}

/// Checks a backup, and writes its parts to new files. Without a history in it, that file is not made.
pub(crate) fn unpack_backup(backup: &Path, store: &Path, history: &Path) -> Result<()> {
    let mut file = File::open(backup)?;
    let length = file.metadata()?.len();
    let is_marked_at = |at| read_at(&file, at).is_ok_and(|bytes| bytes == MARK);
    let (mut store_length, mut history_length) = (length, 0);
    let has_trailer = is_marked_at(length.saturating_sub(MARK.len() as u64));
    if has_trailer || is_marked_at(APPLICATION_ID_AT) {
        let parts = length.checked_sub(TRAILER).filter(|_| has_trailer).context(DAMAGED)?;
        let stated: [u8; SHA256_OUTPUT_LEN] = read_at(&file, length - HASH_AND_MARK)?;
        ensure!(hash_of((&file).take(length - HASH_AND_MARK))?.as_ref() == stated, DAMAGED);
        store_length = u64::from_be_bytes(read_at(&file, parts)?);
        history_length = parts.checked_sub(store_length).context(DAMAGED)?;
        file.rewind()?;
    }
    for (path, length) in
        [(store, store_length), (history, history_length)].into_iter().filter(|(_, length)| *length > 0)
    {
        let mut part = File::options().write(true).create_new(true).mode(files::PRIVATE).open(path)?;
        io::copy(&mut (&file).take(length), &mut part)?;
        part.sync_all()?;
    }
    Ok(())
}

fn read_at<const N: usize>(file: &File, at: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, at).map(|()| bytes)
}

fn hash_of(mut source: impl Read) -> io::Result<digest::Digest> {
    let (mut hash, mut buffer) = (digest::Context::new(&SHA256), vec![0; 256 << 10]);
    while let length @ 1.. = source.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    Ok(hash.finish())
}

impl Store {
    /// Checks a store that has come out of a backup, and takes out what may have been used up since. Its format stays, so
    /// that the release which wrote it can still open it.
    pub(crate) async fn make_fit_to_restore(&self) -> Result<()> {
        let verdict: String = query_scalar("PRAGMA integrity_check(1)").fetch_one(&self.writers).await?;
        ensure!(verdict == "ok", DAMAGED);
        let was_empty = self.upgrade().await?.1;
        ensure!(!was_empty, "it is not a store of moatgate's");
        query("PRAGMA application_id = 0").execute(&self.writers).await?;
        if self.has_table("approvals").await? {
            // The gateway closes them when it starts, with a line for each.
            let end =
                query("UPDATE approvals SET closes_at = 1 WHERE closes_at > 0 AND until = 0 AND state <> 'denied'");
            end.execute(&self.writers).await?;
        }
        Ok(())
    }

    /// A refresh token in a backup stopped working when it was used, so the store that it replaces may have a newer one.
    pub(crate) async fn take_refresh_tokens_of(&self, other: &Self) -> Result<()> {
        let rows = if other.has_table("refresh_tokens").await? {
            other.read().await?.refresh_tokens().await?
        } else {
            Vec::new()
        };
        if rows.is_empty() {
            return Ok(());
        }
        let (mut transaction, _) = self.upgrade().await?;
        for row in rows {
            transaction.put_refresh_token(&row).await?;
        }
        transaction.commit().await
    }

    async fn has_table(&self, name: &str) -> Result<bool> {
        let select = query("SELECT 1 FROM sqlite_schema WHERE name = $1").bind(name);
        Ok(select.fetch_optional(&self.readers).await?.is_some())
    }
}
