//! A database's URL, read as libpq reads it. A setting that asks for more than we can do is refused, never dropped.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use crate::{model::Secret, tls::Check};

/// Each with the variable that gives it, if the URL does not.
const SETTINGS: [(&str, &str); 11] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("application_name", "PGAPPNAME"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// These are taken only with one of the listed values, which ask for nothing more.
const DEMANDS: [(&str, &str, &str); 11] = [
    ("channel_binding", "PGCHANNELBINDING", "disable prefer"),
    ("gssencmode", "PGGSSENCMODE", "disable prefer"),
    ("sslcertmode", "PGSSLCERTMODE", "allow"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", "TLSv1 TLSv1.1 TLSv1.2"),
    // A standby refuses the first write, and so the start.
    ("target_session_attrs", "PGTARGETSESSIONATTRS", "any read-write primary"),
    ("requiressl", "PGREQUIRESSL", "0"),
    ("require_auth", "PGREQUIREAUTH", ""),
    ("requirepeer", "PGREQUIREPEER", ""),
    ("sslcrl", "PGSSLCRL", ""),
    ("sslcrldir", "PGSSLCRLDIR", ""),
    ("service", "PGSERVICE", ""),
];
/// `options` goes to the server, and the others change nothing that matters here.
const HARMLESS: &str = "options connect_timeout fallback_application_name client_encoding keepalives keepalives_idle \
    keepalives_interval keepalives_count tcp_user_timeout sslcompression sslsni load_balance_hosts";
const USUAL_SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const EXPECTED: &str = "expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE, with `@`, `/`, `?` and `=` percent-encoded inside its parts";

pub(super) struct Database {
    /// A name, an address, or the folder of a socket.
    pub(super) host: String,
    /// Where to connect, in place of looking the host up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) tls: Option<Tls>,
    /// What the driver needs to log in, by libpq's names.
    pub(super) login: Vec<(&'static str, Secret)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Tls {
    pub(super) is_required: bool,
    pub(super) check: Check,
    /// `None` for the system's roots.
    pub(super) roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub(super) identity: Option<[PathBuf; 2]>,
}

type Settings = BTreeMap<String, String>;

impl Database {
    /// No error quotes the URL, which may hold a password.
    pub(super) fn of(url: &Secret, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut settings = settings_in(url.expose().trim()).context(EXPECTED)?;
        let mode_in_url = settings.get("sslmode").cloned();
        let with_variables = SETTINGS.into_iter().chain(DEMANDS.map(|(name, variable, _)| (name, variable)));
        for name in settings.keys() {
            let is_known = with_variables.clone().any(|(known, _)| known == name) || has_word(HARMLESS, name);
            // With a `/` or a `&` in the password, the rest of that is taken for settings.
            let query = url.expose().split_once('?').map_or("", |(_, query)| query);
            let is_a_word = !query.contains('@')
                && !query.contains("password=")
                && name.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte));
            ensure!(is_known, "moatgate does not support the URL's setting `{}`", if is_a_word { name } else { "…" });
        }
        for (name, of_variable) in with_variables {
            if let Some(value) = variable(of_variable).filter(|value| !value.is_empty() || is_a_mode(name)) {
                settings.entry(name.to_owned()).or_insert(value);
            }
        }
        for (name, of_variable, harmless) in DEMANDS {
            ensure!(
                settings.get(name).is_none_or(|value| has_word(harmless, value)),
                "moatgate cannot do what `{name}` asks for, in the URL or in {of_variable}. Take it out, \
                 and set sslmode=verify-full, which checks who the server is"
            );
        }
        let port = settings.get("port").map_or(Ok(5432), |port| port.parse()).ok().context("expected one port")?;
        let address = settings.get("hostaddr").map(|text| text.parse::<IpAddr>());
        let address = address.transpose().ok().context("hostaddr is no address")?;
        let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let usual = || USUAL_SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost").to_owned();
        let host = settings.get("host").cloned().or(address.map(|address| address.to_string())).unwrap_or_else(usual);
        ensure!(!host.contains(','), "expected one host. For several, name a load balancer before them");

        let is_local = address.or(host.parse().ok()).map_or(host == "localhost", |address| address.is_loopback());
        // libpq's default accepts any certificate, or none.
        let is_system = settings.get("sslrootcert").is_some_and(|roots| roots == "system");
        let usual_mode = if is_local && !is_system { "prefer" } else { "verify-full" };
        let mode =
            mode_in_url.as_ref().or(settings.get("sslmode").filter(|_| is_local)).map_or(usual_mode, |mode| mode);
        let own_files = variable("HOME").map(|home| Path::new(&home).join(".postgresql"));
        let tls =
            tls_for(mode, &settings, own_files.as_deref())?.filter(|_| address.is_some() || !host.starts_with('/'));
        let names = ["user", "password", "dbname", "application_name", "options"].into_iter();
        let login = names.filter_map(|name| Some((name, Secret::new(settings.remove(name)?)))).collect();
        Ok(Self { host, address, port, tls, login })
    }
}

fn tls_for(mode: &str, settings: &Settings, own_files: Option<&Path>) -> Result<Option<Tls>> {
    let file = |setting: &str, usual: &str| {
        let usual = own_files.map(|folder| folder.join(usual)).filter(|file| file.exists());
        settings.get(setting).map(PathBuf::from).or(usual)
    };
    let roots = file("sslrootcert", "root.crt");
    let is_system = roots.as_deref() == Some("system".as_ref());
    ensure!(!is_system || mode == "verify-full", "sslrootcert=system needs sslmode=verify-full");
    let check = match mode {
        "disable" => return Ok(None),
        "verify-full" => Check::Usual,
        "allow" | "prefer" | "require" | "verify-ca" if roots.is_some() => Check::AnyName,
        "allow" | "prefer" | "require" => Check::AnyCertificate,
        "verify-ca" => bail!("sslmode=verify-ca needs sslrootcert, because a public CA signs anybody's certificate"),
        _ => bail!("sslmode is disable, allow, prefer, require, verify-ca or verify-full"),
    };
    ensure!(roots.is_none() || file("sslcrl", "root.crl").is_none(), "moatgate cannot check ~/.postgresql/root.crl");
    let identity = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
        (Some(_), None) => bail!("sslcert needs sslkey"),
        (certificate, key) => certificate.zip(key).map(Into::into),
    };
    let is_required = !["allow", "prefer"].contains(&mode);
    Ok(Some(Tls { is_required, check, roots: roots.filter(|_| !is_system), identity }))
}

/// Not every such URL is one to the `url` crate: it may have a user and no host.
fn settings_in(url: &str) -> Option<Settings> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"))?;
    let at = rest.split('/').next()?.rfind('@');
    let (login, rest) = at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (place, database) = rest.split_once('/').unwrap_or((rest, ""));
    // Such an `@` may as well be in a setting or in the password, and the host would then be another.
    if database.contains('@') || login.split_once('?').is_some_and(|(_, after)| after.contains('=')) {
        return None;
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
    let host = host.trim_matches(['[', ']']);
    let parts = [("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)];
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').filter(|(_, value)| !value.contains('=')));
    let mut settings = Settings::new();
    for pair in parts.map(Some).into_iter().chain(pairs) {
        let [name, value] = <[_; 2]>::from(pair?).map(|text| percent_decode_str(text).decode_utf8().map(String::from));
        settings.insert(name.ok()?, value.ok().filter(|value| !value.contains('\0'))?);
    }
    settings.retain(|name, value| !value.is_empty() || is_a_mode(name));
    Some(settings)
}

/// An empty mode is what a template leaves when its variable is unset, and libpq refuses it.
fn is_a_mode(name: &str) -> bool {
    name == "sslmode" || DEMANDS.iter().any(|(known, _, modes)| *known == name && !modes.is_empty())
}

fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(url: &str, variables: &[(&str, &str)]) -> String {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
        match Database::of(&Secret::new(format!("postgres://{url}")), variable) {
            Ok(Database { host, port, tls: None, .. }) => format!("{host} {port} plain"),
            Ok(Database { host, tls: Some(Tls { check, is_required, .. }), .. }) => {
                format!("{host} {check:?} {is_required}")
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn no_url_is_taken_less_strictly_than_libpq_takes_it() {
        for (url, expected) in [
            ("db.test/a", "db.test Usual true"),
            ("db.test:6432/a?sslmode=disable", "db.test 6432 plain"),
            ("[::1]/a", "::1 AnyCertificate false"),
            ("localhost/a?hostaddr=192.0.2.1", "localhost Usual true"),
            ("localhost/a?host=db.test", "db.test Usual true"),
            ("u:sslmode=@db.test/a?application_name=sslmode%3D", "db.test Usual true"),
            ("u:hunter2@/a?host=/run/postgresql&port=5", "/run/postgresql 5 plain"),
            ("%2Frun%2Fpostgresql/a", "/run/postgresql 5432 plain"),
            ("db.test/a?sslmode=require", "db.test AnyCertificate true"),
            ("db.test/a?sslmode=require&sslrootcert=ca.pem", "db.test AnyName true"),
            ("localhost/a?sslrootcert=system", "localhost Usual true"),
            ("db.test/a?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
            ("db.test/a?sslmode=verify-ca", "needs sslrootcert"),
            ("db.test/a?sslmode=Require", "sslmode is disable"),
            ("u:hunter2@db.test/a?channel_binding=require", "`channel_binding`"),
            ("db.test/a?require_auth=scram-sha-256", "`require_auth`"),
            ("db.test/a?sslmod=require", "setting `sslmod`"),
            ("u:x?hunter2@db.test/a", "db.test Usual true"),
            ("u:pw@db.test?sslmode=verify-full&application_name=gw@localhost", "expected a URL"),
            ("db.test?user=me@corp&password=hunter2", "expected a URL"),
            ("u:ab@hunter2/ef@db.test/a", "expected a URL"),
            ("db.test/a?sslmode=require&connect_timeout=5?sslrootcert=ca.pem", "expected a URL"),
            ("db.test/a?password=abc&secret=ghi", "setting `…`"),
            ("u:x/?secret=@db.test/a", "setting `…`"),
            ("localhost/a?sslmode=", "sslmode is disable"),
            ("localhost/a?channel_binding=", "`channel_binding`"),
            ("a.test,b.test/a", "expected one host"),
        ] {
            let said = outcome(url, &[]);
            assert!(said.contains(expected) && !said.contains("hunter2"), "{url}: {said}");
        }
        assert_eq!(outcome("db.test/a", &[("PGSSLMODE", "disable")]), "db.test Usual true");
        assert_eq!(
            outcome("localhost/a", &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", "a")]),
            "localhost AnyName true"
        );
        assert!(outcome("localhost/a", &[("PGSSLMODE", "")]).contains("sslmode is disable"));
        assert!(outcome("db.test/a", &[("PGCHANNELBINDING", "require")]).contains("PGCHANNELBINDING"));
    }
}
