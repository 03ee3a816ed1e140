//! The variables that steer clients to the gateway.

use std::collections::BTreeMap;

/// The proxy variables. Each is also set in lower case, which is the only spelling that some clients read.
pub(crate) const PROXY_VARIABLES: [&str; 2] = ["HTTPS_PROXY", "HTTP_PROXY"];

/// The variables that name the CA bundle. Each family of clients reads its own.
pub(crate) const CA_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// For an https proxy's certificate, git reads only this variable.
pub(crate) const PROXY_CA_VARIABLE: &str = "GIT_PROXY_SSL_CAINFO";

/// Yarn 2 and later read only these for a proxy.
pub(crate) const YARN_PROXY_VARIABLES: [&str; 2] = ["YARN_HTTPS_PROXY", "YARN_HTTP_PROXY"];

pub(crate) const CLIENT_VARIABLES: [(&str, &str); 2] = [
    // Node's fetch ignores the proxy variables without this.
    ("NODE_USE_ENV_PROXY", "1"),
    // This saves git a 407 on every connection.
    ("GIT_HTTP_PROXY_AUTHMETHOD", "basic"),
];

/// Points the CA variables at `bundle`, for a space that has the bundle at another path than the gateway does.
pub(crate) fn repoint_ca_variables(variables: &mut BTreeMap<String, String>, bundle: &str) {
    let is_one = |name: &str| name == PROXY_CA_VARIABLE || CA_VARIABLES.contains(&name);
    for (_, path) in variables.iter_mut().filter(|(name, _)| is_one(name)) {
        bundle.clone_into(path);
    }
}

/// Names that belong to the system, the platform or the gateway. Stored versions rely on every
/// other name staying free, so this list never grows.
pub(crate) fn is_system_variable(name: &str) -> bool {
    const NAMES: &str = "PATH HOME SHELL USER LOGNAME PWD OLDPWD IFS UID EUID PPID SHELLOPTS BASHOPTS BASH_ENV \
        LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT NODE_USE_ENV_PROXY GIT_HTTP_PROXY_AUTHMETHOD \
        SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE HTTPLIB2_CA_CERTS \
        GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH";
    const IN_ANY_CASE: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];
    NAMES.split(' ').any(|reserved| reserved == name)
        || IN_ANY_CASE.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
        || ["MOATBOX_", "GIT_CONFIG"].iter().any(|prefix| name.starts_with(prefix))
}
