//! Reads a kubeconfig, or a pod's service account.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use ureq::http::Uri;

use super::exec::Plugin;
use crate::manifests::field::{Field, Reader};
use crate::manifests::names::Rule;
use crate::model::text::quoted;
use crate::model::{Error, Problems, Result};
use crate::providers::files::read_capped;
use crate::providers::http::Tls;
use crate::providers::kubernetes::{InCluster, KubernetesAccess, KubernetesSettings};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Where the API server is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Server {
    /// What a request's path is appended to. Its host is the name on the server's certificate.
    pub(super) base: String,
    pub(super) address: Uri,
}

/// What goes into the `Authorization` header.
#[derive(Clone)]
pub(super) enum Authentication {
    /// The client certificate, if any, is all.
    Nothing,
    Token(String),
    /// It is read for each request, since it is rotated.
    TokenFile(PathBuf),
    Plugin(Plugin),
}

pub(super) struct Config {
    pub(super) server: Server,
    pub(super) tls: Tls,
    pub(super) login: Authentication,
    pub(super) namespace: Option<String>,
}

impl Config {
    pub(super) fn load(settings: &KubernetesSettings) -> Result<Self> {
        let context = settings.context.as_deref();
        match &settings.access {
            KubernetesAccess::KubeconfigText(text) => Ok(kubeconfig(text, Path::new(""), context)?),
            KubernetesAccess::Kubeconfig(path) => {
                let text = read_text(path).map_err(Error::Invalid)?;
                kubeconfig(&text, path.parent().unwrap_or(path), context).map_err(|mut problems| {
                    for problem in &mut problems.0 {
                        match &mut problem.position {
                            Some(position) => position.file = path.display().to_string(),
                            None => problem.message = format!("{}: {}", path.display(), problem.message),
                        }
                    }
                    problems.into()
                })
            }
            KubernetesAccess::InCluster(InCluster { server, directory }) => {
                let directory = directory.as_deref().unwrap_or(Path::new(SERVICE_ACCOUNT));
                in_cluster(server.clone(), directory).map_err(Error::Invalid)
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_capped(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// UTF-8 or, as PowerShell redirects a command's output, UTF-16 after a byte order mark.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(&read(path)?) {
        (text, _, false) => Ok(text.into()),
        (_, _, true) => Err(format!("{} is not UTF-8 text", path.display())),
    }
}

fn in_cluster(server: Option<String>, directory: &Path) -> Result<Config, String> {
    let variable =
        |name: &str| std::env::var(name).map_err(|_| format!("not in a cluster: {name} is not set"));
    let url = match server {
        Some(url) => url,
        None => match (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?) {
            (host, port) if host.contains(':') => format!("https://[{host}]:{port}"),
            (host, port) => format!("https://{host}:{port}"),
        },
    };
    let (token, authority) = (directory.join("token"), directory.join("ca.crt"));
    read(&token)?;
    Ok(Config {
        server: Server::new(&url, None)?,
        tls: Tls::trusting(&read(&authority)?)
            .map_err(|cause| format!("{}: {cause}", authority.display()))?,
        login: Authentication::TokenFile(token),
        namespace: read_text(&directory.join("namespace")).ok().map(|name| name.trim().into()),
    })
}

impl Server {
    fn new(url: &str, certified_name: Option<&str>) -> Result<Self, String> {
        const FORM: &str = "the server must be a URL such as https://host:6443, without a user or a query";
        let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
        let address: Uri = url.parse().map_err(|_| FORM)?;
        let (host, authority) = address.host().zip(address.authority()).ok_or(FORM)?;
        let port = address.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        if host.is_empty() || authority.as_str() != format!("{host}{port}") || url.contains(['?', '#']) {
            return Err(FORM.into());
        }
        let is_loopback =
            host.trim_matches(['[', ']']).parse().map_or(host == "localhost", |ip: IpAddr| ip.is_loopback());
        let scheme = match address.scheme_str() {
            Some("https") => "https",
            Some("http") if is_loopback => "http",
            _ => return Err("the server must use https, unless it is on this machine".into()),
        };
        let base = format!(
            "{scheme}://{}{port}{}",
            certified_name.unwrap_or(host),
            address.path().trim_end_matches('/')
        );
        Ok(Self { base, address })
    }
}

/// Only the chosen context is read, and unknown fields are ignored, as kubectl does.
fn kubeconfig(text: &str, directory: &Path, context: Option<&str>) -> Result<Config, Problems> {
    let reader = Reader::new(text)?;
    let top = reader.document("kubeconfig")?;
    let current = top.get("current-context");
    let context =
        context.or_else(|| current.or_complain("there is no current-context; choose a context").text());
    let context = context.and_then(|name| entry(top.get("contexts"), "context", name));
    let config = context.and_then(|context| {
        let cluster = entry(top.get("clusters"), "cluster", context.required("cluster").text()?)?;
        let mut config = server(cluster, directory)?;
        config.namespace =
            given(context.get("namespace")).and_then(|name| name.checked(Rule::Label)).map(String::from);
        if let Some(name) = given(context.get("user")).and_then(Field::text) {
            let user = entry(top.get("users"), "user", name)?;
            config.login = login(user, cluster, directory);
            config.tls = identity(config.tls, user, directory)?;
        }
        Some(config)
    });
    if config.is_none() {
        reader.finish(())?;
        top.complain("the kubeconfig's context is incomplete");
    }
    reader.finish(config)?.ok_or(Problems(Vec::new()))
}

/// kubectl writes an unset field as empty text.
fn given(field: Field<'_>) -> Option<Field<'_>> {
    field.present().filter(|field| field.json() != "")
}

/// The `what` called `name` in one of a kubeconfig's lists.
fn entry<'a>(list: Field<'a>, what: &'static str, name: &str) -> Option<Field<'a>> {
    let named = |item: &Field<'a>| item.get("name").text();
    let mut found = list.items().filter(|item| named(item) == Some(name));
    match (found.next(), found.next()) {
        (Some(item), None) => return Some(if what == "user" { item.get(what) } else { item.required(what) }),
        (Some(_), Some(second)) => second.complain(format!("there are two of the {what} {}", quoted(name))),
        (None, _) => {
            let names: Vec<_> = list.items().filter_map(|item| named(&item)).take(10).map(quoted).collect();
            list.complain(format!("there is no {what} {} among [{}]", quoted(name), names.join(", ")));
        }
    }
    None
}

/// The result's value, or a problem with `field`.
fn or_problem<T>(field: Field<'_>, result: Result<T, String>) -> Option<T> {
    result.map_err(|cause| field.complain(cause)).ok()
}

/// PEM that is given in base64 under `inline`, or else in the file under `file`.
fn pem<'a>(inline: Field<'a>, file: Field<'a>, directory: &Path) -> Option<(Field<'a>, Vec<u8>)> {
    if let Some(text) = given(inline).and_then(Field::text) {
        let bytes = STANDARD.decode(text.split_whitespace().collect::<String>());
        return Some((inline, or_problem(inline, bytes.map_err(|_| "expected base64".into()))?));
    }
    Some((file, or_problem(file, read(&directory.join(given(file)?.text()?)))?))
}

fn authority<'a>(cluster: Field<'a>, directory: &Path) -> Option<(Field<'a>, Vec<u8>)> {
    pem(cluster.get("certificate-authority-data"), cluster.get("certificate-authority"), directory)
}

fn server(cluster: Field<'_>, directory: &Path) -> Option<Config> {
    let insecure = cluster.get("insecure-skip-tls-verify");
    if insecure.boolean() == Some(true) {
        insecure
            .complain("certificates are always verified; give the cluster's certificate-authority instead");
    }
    if let Some(proxy) = given(cluster.get("proxy-url")) {
        proxy.complain("proxies are not supported");
    }
    let url = cluster.required("server");
    let certified_name = given(cluster.get("tls-server-name")).and_then(|name| name.checked(Rule::Subdomain));
    let server = or_problem(url, Server::new(url.text()?, certified_name))?;
    let tls = match authority(cluster, directory) {
        Some((field, pem)) => or_problem(field, Tls::trusting(&pem))?,
        None if server.base.starts_with("http:") => Tls::none(),
        None => or_problem(cluster, Tls::system())?,
    };
    Some(Config { server, tls, login: Authentication::Nothing, namespace: None })
}

fn identity(tls: Tls, user: Field<'_>, directory: &Path) -> Option<Tls> {
    let chain = pem(user.get("client-certificate-data"), user.get("client-certificate"), directory);
    match (chain, pem(user.get("client-key-data"), user.get("client-key"), directory)) {
        (Some((field, chain)), Some((_, key))) => or_problem(field, tls.with_identity(&chain, &key)),
        (None, None) => Some(tls),
        _ => or_problem(user, Err("a client certificate and its key must be given together".into())),
    }
}

fn login(user: Field<'_>, cluster: Field<'_>, directory: &Path) -> Authentication {
    // To ignore one of these would be to act as someone else.
    for key in ["auth-provider", "username", "as", "as-uid", "as-groups"] {
        if let Some(field) = given(user.get(key)) {
            field.complain(format!("{key} is not supported; use a certificate, a token or an exec plug-in"));
        }
    }
    if let Some(path) = given(user.get("tokenFile")).and_then(Field::text) {
        return Authentication::TokenFile(directory.join(path));
    }
    if let Some(token) = given(user.get("token")).and_then(Field::text) {
        return Authentication::Token(token.into());
    }
    user.get("exec")
        .present()
        .map_or(Authentication::Nothing, |exec| Authentication::Plugin(plugin(exec, cluster, directory)))
}

fn plugin(exec: Field<'_>, cluster: Field<'_>, directory: &Path) -> Plugin {
    if exec.get("interactiveMode").text() == Some("Always") {
        exec.get("interactiveMode").complain("a library has no terminal to give to the plug-in");
    }
    let versions = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
    let version = exec.required("apiVersion").one_of(&versions);
    let mut info = json!({"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if exec.get("provideClusterInfo").boolean() == Some(true) {
        let is_ours = |it: &Field<'_>| it.get("name").text() == Some("client.authentication.k8s.io/exec");
        info["spec"]["cluster"] = crate::manifests::object::compact(json!({
            "server": cluster.get("server").text(),
            "tls-server-name": cluster.get("tls-server-name").text(),
            "certificate-authority-data": authority(cluster, directory).map(|(_, pem)| STANDARD.encode(pem)),
            "config": cluster.get("extensions").items().find(is_ours).map(|it| it.get("extension").json()),
        }));
    }
    let text = |field: Field<'_>| field.text().unwrap_or_default().to_owned();
    let command = text(exec.required("command"));
    let variables =
        exec.get("env").items().map(|item| (text(item.required("name")), text(item.get("value"))));
    Plugin {
        // A bare name is looked for on PATH.
        command: if command.contains('/') { directory.join(command) } else { command.into() },
        arguments: exec.get("args").items().map(text).collect(),
        environment: variables.chain([("KUBERNETES_EXEC_INFO".into(), info.to_string())]).collect(),
    }
}
