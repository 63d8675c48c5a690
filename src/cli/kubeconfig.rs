//! Finds the cluster, and the way to it, as kubectl does.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Context;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{Config, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};

/// The client, and its server's URL.
pub fn connect(path: Option<&PathBuf>, context: Option<&String>) -> anyhow::Result<(kube::Client, Uri)> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(anyhow::Error::from);
    let config = match (file.and_then(|file| configure(file, context, variable)), path.is_some() || context.is_some()) {
        (Err(error), false) => Config::incluster().map_err(|_| error),
        (config, _) => config,
    };
    config.and_then(|config| Ok((config.clone().try_into()?, config.cluster_url))).context("cannot use the kubeconfig")
}

/// kube's own loader differs from kubectl's: it lets `NO_PROXY` overrule the kubeconfig, fails on an empty entry there,
/// proxies loopback, and refuses a proxy without a scheme.
fn configure(
    file: Kubeconfig,
    context: Option<&String>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Config> {
    let name = context.or(file.current_context.as_ref()).context("it has no current context")?;
    let context = file.contexts.into_iter().find(|it| &it.name == name).and_then(|it| it.context);
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    let loaded = ExecAuthCluster::try_from(&cluster)?;

    let mut config = Config::new(cluster.server.unwrap_or_default().parse().context("its server is no URL")?);
    config.default_namespace = context.namespace.filter(|it| !it.is_empty()).unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name;
    if let Some(bundle) = &loaded.certificate_authority_data {
        let roots = CertificateDer::pem_slice_iter(bundle).map(|root| root.map(|root| root.to_vec()));
        config.root_cert = Some(roots.collect::<Result<_, _>>().context("its certificate authority is no PEM")?);
    }
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    let proxy = cluster.proxy_url.filter(|url| !url.is_empty()).or_else(|| proxy_for(&config.cluster_url, variable));
    // The URL may hold a password, so no error does.
    config.proxy_url = proxy.map(|url| url.parse()).transpose().context("its proxy is no URL")?;
    let is_known = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    anyhow::ensure!(config.proxy_url.iter().all(is_known), "its proxy is not of the kind http, https or socks5");
    Ok(config)
}

fn proxy_for(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let proxy = variable(if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" })?;
    let host = server.host()?.trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    // The matcher knows no ports, and no `*.` before a domain.
    let (port, exceptions) =
        (format!(":{}", server.port_u16().unwrap_or(443)), variable("NO_PROXY").unwrap_or_default());
    let exceptions: Vec<_> =
        exceptions.split(',').map(str::trim).map(|it| it.trim_start_matches("*.").trim_end_matches(&port)).collect();
    let matcher = Matcher::builder().all("http://proxy.invalid").no(exceptions.join(",")).build();
    (!is_local && !exceptions.contains(&"*") && matcher.intercept(server).is_some())
        .then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_context_gives_its_own_cluster_user_and_namespace() {
        let text = "
current-context: first
contexts:
- {name: first, context: {cluster: gone}}
- {name: second, context: {cluster: lab, user: owner, namespace: decoys}}
clusters: [{name: lab, cluster: {server: 'https://api.test', tls-server-name: other.test}}]
users: [{name: owner, user: {exec: {command: login, provideClusterInfo: true}}}]";
        let load = |name: Option<&str>| {
            configure(Kubeconfig::from_yaml(text).unwrap(), name.map(String::from).as_ref(), |_| None)
        };
        let config = load(Some("second")).unwrap();
        assert_eq!((&*config.default_namespace, config.tls_server_name.as_deref()), ("decoys", Some("other.test")));
        let told = config.auth_info.exec.unwrap().cluster.unwrap();
        assert_eq!((told.server.as_deref(), told.proxy_url), (Some("https://api.test"), None));
        assert_eq!(load(None).unwrap_err().to_string(), r#"it has no cluster "gone""#);
        assert_eq!(load(Some("third")).unwrap_err().to_string(), r#"it has no context "third""#);

        let proxy = |name: &str| (name == "HTTPS_PROXY").then(|| "socks4://me:secret@proxy.test".to_owned());
        let refusal = configure(Kubeconfig::from_yaml(text).unwrap(), Some(&"second".into()), proxy).unwrap_err();
        assert_eq!(format!("{refusal:#}"), "its proxy is not of the kind http, https or socks5");
    }

    #[test]
    fn the_proxy_is_used_where_kubectl_uses_it() {
        for (server, exceptions, is_proxied) in [
            ("https://api.test:6443", "", true),
            ("https://api.test:6443", "other.test,,", true),
            ("https://api.test:6443", "other.test, api.test", false),
            ("https://api.test:6443", "api.test:6443", false),
            ("https://api.test:6443", "api.test:80", true),
            ("https://api.test", ".test", false),
            ("https://api.test", "*.test", false),
            ("https://192.0.2.1:6443", "192.0.2.0/24", false),
            ("https://192.0.2.1:6443", "*", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
        ] {
            let variable =
                |name: &str| Some(if name == "NO_PROXY" { exceptions } else { "proxy.test:3128" }.to_owned());
            let found = proxy_for(&server.parse().unwrap(), variable);
            assert_eq!(found.as_deref(), is_proxied.then_some("http://proxy.test:3128"), "{server} {exceptions}");
        }
    }
}
