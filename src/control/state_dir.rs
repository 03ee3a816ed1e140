//! The files that the gateway keeps for itself.

use std::{
    fs::{self, File, Permissions, TryLockError},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;

use crate::{
    config::FixedSettings,
    credentials::{MasterKey, random_hex},
    model::Secret,
    snapshot::Snapshot,
    store::Store,
    system::files::{self, StagedFile, free_bytes},
    tls::ServerIdentity,
};

const LOCK: &str = "lock";
/// Each process that has the store open holds it shared, and whatever replaces the store holds it alone.
const GUESTS_LOCK: &str = "guests.lock";
/// Processes that start at once take turns, so that only one makes the master key and the store.
const START_LOCK: &str = "start.lock";
const MASTER_KEY: &str = "master.key";
/// This folder holds no secret, so spaces can mount it whole.
const PUBLIC_FOLDER: &str = "public";
const CA_BUNDLE: &str = "ca-bundle.pem";
/// A file that only takes up room. It is given up if the disk is full at a start, so that the store can be opened.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 2 << 20;
const ADMIN_TOKEN: &str = "admin.token";
const ADMIN_ADDRESS: &str = "admin.address";
/// It is there while the admin port serves TLS, so that commands know the gateway whatever names it has.
const ADMIN_CERTIFICATE: &str = "admin.certificate";

pub(crate) struct StateDir {
    path: PathBuf,
    /// Only the gateway that serves has it.
    lock: Mutex<Option<File>>,
    users_lock: File,
    /// A guest is a `run`, or a command that reads the record. It shares the store and the history with the gateway
    /// that may be serving, and leaves the other files alone.
    pub(super) is_guest: bool,
}

impl StateDir {
    /// `inherited` is the lock of the gateway that this one replaces.
    pub(crate) fn open(path: &Path, inherited: Option<File>) -> Result<Self> {
        files::create_private_folder(path)?;
        let cannot_use = || format!("cannot use the state folder {}", path.display());
        let path = path.canonicalize().with_context(cannot_use)?;
        if free_bytes(&path) < RESERVE_BYTES && fs::remove_file(path.join(RESERVE)).is_ok() {
            tracing::warn!(
                "the disk of {} is full, so the gateway starts on the room that it had set aside",
                path.display()
            );
        }
        let users_lock = File::create(path.join(GUESTS_LOCK)).with_context(cannot_use)?;
        ensure!(users_lock.try_lock_shared().is_ok(), "`moatgate store` is at work in {}", path.display());
        if let Some(lock) = inherited {
            return Ok(Self { path, lock: Some(lock).into(), users_lock, is_guest: false });
        }
        let lock = File::create(path.join(LOCK)).with_context(cannot_use)?;
        // The lock is tried twice, because a command that is looking for a gateway holds it for a moment.
        let again = |_| {
            std::thread::sleep(Duration::from_millis(100));
            lock.try_lock()
        };
        match lock.try_lock().or_else(again) {
            Ok(()) => Ok(Self { path, lock: Some(lock).into(), users_lock, is_guest: false }).inspect(Self::withdraw),
            Err(TryLockError::WouldBlock) => bail!(
                "another gateway is using the state folder {}; `serve --replace` takes over from a running one",
                path.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot_use),
        }
    }

    pub(crate) fn open_as_guest(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        files::create_private_folder(path)?;
        let opening = || {
            if is_new {
                // Beside a config in a project, `git add -A` would otherwise take the master key.
                fs::write(path.join(".gitignore"), "*\n")?;
            }
            let users_lock = File::create(path.join(GUESTS_LOCK))?;
            users_lock.lock_shared()?;
            std::io::Result::Ok(Self { path: path.canonicalize()?, lock: None.into(), users_lock, is_guest: true })
        };
        opening().with_context(|| format!("cannot use the state folder {}", path.display()))
    }

    /// Keeps gateways and guests out, until the result is dropped.
    pub(super) fn open_alone(path: &Path) -> Result<Self> {
        let stopped = Self::open(path, None)?;
        let why = "a `moatgate run`, a `dashboard` or a gateway that was replaced is still using the store";
        ensure!(stopped.users_lock.try_lock().is_ok(), why);
        Ok(stopped)
    }

    /// The turn lasts until the file is dropped.
    pub(super) fn wait_for_turn_to_start(&self) -> Result<File> {
        let lock = File::create(self.path.join(START_LOCK)).and_then(|lock| lock.lock().map(|()| lock));
        lock.with_context(|| format!("cannot use the state folder {}", self.path.display()))
    }

    /// Whether a `moatgate serve` has the folder.
    pub(crate) fn is_served(path: &Path) -> bool {
        File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub(crate) fn share_lock(&self) -> std::io::Result<File> {
        self.lock.lock().as_ref().ok_or(std::io::ErrorKind::NotFound)?.try_clone()
    }

    /// The successor shares the lock. Once that has ended, another gateway must be able to start.
    pub(super) fn leave_lock_to_successor(&self) {
        self.lock.lock().take();
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn keep_reserve_if_there_is_room(&self) {
        if free_bytes(&self.path) >= 2 * RESERVE_BYTES {
            self.keep_reserve();
        }
    }

    /// Sets aside as much of the reserve as there is room for.
    pub(super) fn keep_reserve(&self) {
        let Ok(file) = File::options().create(true).append(true).open(self.path.join(RESERVE)) else { return };
        let length = file.metadata().map_or(0, |file| file.len()) + free_bytes(&self.path);
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, length.min(RESERVE_BYTES));
    }

    pub(super) fn has_master_key(&self) -> bool {
        self.path.join(MASTER_KEY).exists()
    }

    pub(super) async fn open_store(&self, fixed: &FixedSettings) -> Result<Store> {
        if let Some(url) = &fixed.store {
            return Store::in_postgres(url, master_key(fixed)?).await;
        }
        if !Self::store_in(&self.path).exists() && fixed.master_key.is_none() {
            read_or_create(&self.path.join(MASTER_KEY))?;
        }
        Store::in_file(&Self::store_in(&self.path), master_key(fixed)?).await
    }

    /// The store of a gateway that may be running, or an empty one if there is none yet.
    pub(super) async fn borrow_store(fixed: &FixedSettings) -> Result<Store> {
        match (&fixed.store, Self::store_in(&fixed.state_dir)) {
            (Some(url), _) => Store::in_postgres(url, master_key(fixed)?).await,
            (_, file) if file.exists() => Store::in_file(&file, master_key(fixed)?).await,
            _ => {
                Store::in_memory(MasterKey::parse(&Secret::new(random_hex::<32>())).map_err(anyhow::Error::msg)?.into())
                    .await
            }
        }
    }

    pub(crate) fn store_in(path: &Path) -> PathBuf {
        path.join("store.db")
    }

    pub(super) fn admin_token(&self) -> Result<Secret> {
        if self.is_guest {
            return Ok(Secret::new(random_hex::<32>()));
        }
        read_or_create(&self.path.join(ADMIN_TOKEN))
    }

    pub(super) fn ca_bundle(&self) -> PathBuf {
        self.path.join(PUBLIC_FOLDER).join(CA_BUNDLE)
    }

    /// Prepares the snapshot's bundle, if the file differs. Put it in place once the snapshot is certain.
    pub(super) fn stage_ca_bundle(&self, snapshot: &Snapshot) -> Result<Option<StagedFile>> {
        let folder = self.path.join(PUBLIC_FOLDER);
        if !folder.exists() {
            let created =
                fs::create_dir(&folder).and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o755)));
            created.with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let (path, bundle) = (self.ca_bundle(), snapshot.ca_bundle_text());
        if files::read(&path).is_ok_and(|written| written == bundle) {
            return Ok(None);
        }
        StagedFile::new(&path, &bundle, files::PUBLIC).map(Some)
    }

    /// Lets commands find the gateway even if the config now names another port, or port 0.
    pub(super) fn announce(&self, admin: SocketAddr, tls: Option<&ServerIdentity>) -> Result<()> {
        self.announce_certificate(tls)?;
        files::write(&self.path.join(ADMIN_ADDRESS), &format!("{admin}\n"), files::PRIVATE)
    }

    pub(super) fn announce_certificate(&self, tls: Option<&ServerIdentity>) -> Result<()> {
        match (tls, self.path.join(ADMIN_CERTIFICATE)) {
            (Some(tls), path) => files::write(&path, &tls.leaf, files::PRIVATE),
            (None, path) if path.exists() => Ok(fs::remove_file(path)?),
            (None, _) => Ok(()),
        }
    }

    /// The file with the admin port's certificate, if that serves TLS.
    pub(crate) fn admin_certificate(path: &Path) -> Option<PathBuf> {
        Some(path.join(ADMIN_CERTIFICATE)).filter(|file| file.exists())
    }

    pub(super) fn withdraw(&self) {
        let _ = fs::remove_file(self.path.join(ADMIN_ADDRESS));
    }

    /// The admin address and token of the gateway that uses a state folder.
    pub(crate) fn find_gateway(path: &Path) -> Result<(SocketAddr, Secret)> {
        let address = path.join(ADMIN_ADDRESS);
        // After a crash, anybody may be listening at the old address, and would get the token.
        let is_abandoned = File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_ok());
        ensure!(
            !is_abandoned && address.try_exists().unwrap_or(true),
            "no gateway is running with the state_dir {}; start one with `moatgate serve` and the same config",
            path.display()
        );
        let parsed =
            files::read(&address)?.trim().parse().with_context(|| format!("cannot read {}", address.display()))?;
        Ok((parsed, read_secret(&path.join(ADMIN_TOKEN))?))
    }
}

pub(super) fn master_key(fixed: &FixedSettings) -> Result<Arc<MasterKey>> {
    if let Some(key) = &fixed.master_key {
        return MasterKey::parse(key).map(Arc::new).map_err(anyhow::Error::msg);
    }
    let path = fixed.state_dir.join(MASTER_KEY);
    ensure!(
        path.symlink_metadata().is_ok(),
        "{} is missing, and the store beside it is encrypted with that key. Put it back, or move store.db* away to start empty",
        path.display()
    );
    MasterKey::parse(&read_secret(&path)?).map(Arc::new).map_err(|why| anyhow!("{}: {why}", path.display()))
}

fn read_or_create(path: &Path) -> Result<Secret> {
    if path.symlink_metadata().is_err() {
        files::write(path, &(random_hex::<32>() + "\n"), files::PRIVATE)?;
    }
    read_secret(path)
}

fn read_secret(path: &Path) -> Result<Secret> {
    let secret = Secret::new(files::read(path)?.trim());
    ensure!(!secret.expose().is_empty(), "{} is empty", path.display());
    Ok(secret)
}
