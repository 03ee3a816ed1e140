//! The gateway's CA in the forms that clients read: PEM for most, a key store for Java, and NSS's database for Chromium.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sqlx::{
    ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::{channel::PROXY_PORT, layout::Layout, mounts::Kind};

/// Where the command finds the roots that it should trust.
pub(crate) const CA_BUNDLE: &str = "/run/moatgate/ca-bundle.pem";

/// Certificates in PEM.
pub(crate) struct Trust {
    pub(crate) gateways_ca: String,
    /// With the public roots too, for hosts that are tunnelled.
    pub(crate) bundle: String,
}

/// NSS has a column for each attribute of PKCS #11, named by its number. Of a certificate and of the trust in it, those
/// are: class, token, private, label, value, type, issuer, serial number, subject, ID and modifiable; then the trust for
/// servers, clients, code and mail, step-up, and two hashes.
const NSS_TABLE: &str = "CREATE TABLE nssPublic (id PRIMARY KEY, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, a170,
    ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5)";
const NSS_ROWS: &str = "INSERT INTO nssPublic
    (id, a0, a1, a2, a3, a11, a80, a81, a82, a101, a170, ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4)
    VALUES ($1 * 2 + 1, x'00000001', x'01', x'00', $2, $3, x'00000000', $4, $5, $6, x'01', NULL, NULL, NULL, NULL, NULL, NULL),
    ($1 * 2 + 2, x'ce534353', x'01', x'00', x'a5005a', NULL, NULL, $4, $5, NULL, x'01',
        x'ce534352', x'ce53435b', x'ce534353', x'ce534353', x'00', $7)";

/// Returns the folder for [`write_for_chromium`], which can be filled while bubblewrap starts.
pub(super) fn give(layout: &mut Layout, trust: &Trust) -> Result<PathBuf> {
    layout.give("ca-bundle.pem", &trust.bundle)?;
    // A `cafile` in the system's npmrc would take the place of every other root.
    layout.set("npm_config_cafile", CA_BUNDLE);
    let store = layout.give("ca-bundle.jks", java_key_store(&certificates_in(&trust.bundle)))?;
    // Java reads no proxy variable, and Maven not even Java's own settings unless it is told to.
    let proxy =
        ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"));
    let others = format!("-Djavax.net.ssl.trustStore={store} -Daether.connector.http.useSystemProperties=true");
    layout.set("JAVA_TOOL_OPTIONS", format!("{} {others}", proxy.join(" ")));
    let database = layout.new_path("nssdb");
    fs::create_dir(&database)?;
    layout.put_in_home(".pki/nssdb", Kind::Private(database.clone()));
    Ok(database)
}

fn certificates_in(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

/// The JKS form, version 2, with Java's usual password.
fn java_key_store(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let number = |number: usize| (number as u32).to_be_bytes();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [[0xfe, 0xed, 0xfe, 0xed], number(2), number(certificates.len())].concat();
    for (index, certificate) in certificates.iter().enumerate() {
        let (alias, time) = (text(&format!("root-{index}")), [0; 8]);
        let (kind, length) = (text("X.509"), number(certificate.len()));
        store.extend([&TRUSTED_CERTIFICATE.to_be_bytes()[..], &alias, &time, &kind, &length, certificate].concat());
    }
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat());
    [&store, checksum.as_ref()].concat()
}

/// Chromium has the public roots built in.
pub(super) async fn write_for_chromium(folder: &Path, trust: &Trust) -> Result<()> {
    let options = SqliteConnectOptions::new().filename(folder.join("cert9.db")).create_if_missing(true);
    let mut database =
        options.journal_mode(SqliteJournalMode::Off).synchronous(SqliteSynchronous::Off).connect().await?;
    sqlx::query(NSS_TABLE).execute(&mut database).await?;
    for (index, der) in (0i64..).zip(certificates_in(&trust.gateways_ca)) {
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).context("cannot read the gateway's CA")?;
        let serial = certificate.raw_serial();
        sqlx::query(NSS_ROWS)
            .bind(index)
            .bind(format!("moatgate {index}").into_bytes())
            .bind(&*der)
            .bind(certificate.issuer().as_raw())
            .bind([&[0x02, serial.len() as u8], serial].concat())
            .bind(certificate.subject().as_raw())
            .bind(digest(&SHA1_FOR_LEGACY_USE_ONLY, &der).as_ref())
            .execute(&mut database)
            .await?;
    }
    Ok(database.close().await?)
}
