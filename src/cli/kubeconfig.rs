//! Finds the cluster, and the way to it, as kubectl does.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Context;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

/// Stands in for the proxy while kube reads the kubeconfig, so that it does not look at the environment.
const NO_PROXY_YET: &str = "http://proxy.invalid";

pub async fn connect(path: Option<&PathBuf>, context: Option<&String>) -> anyhow::Result<kube::Client> {
    let config = match (from_file(path, context).await, path.is_some() || context.is_some()) {
        (Err(error), false) => Config::incluster().map_err(|_| error),
        (config, _) => config,
    };
    config.and_then(|config| Ok(config.try_into()?)).context("cannot use the kubeconfig")
}

/// kube's own rules differ from kubectl's: it lets `NO_PROXY` overrule the kubeconfig, proxies loopback, and refuses
/// a proxy without a scheme.
async fn from_file(path: Option<&PathBuf>, context: Option<&String>) -> anyhow::Result<Config> {
    let mut file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
    let name = context.or(file.current_context.as_ref());
    let cluster =
        file.contexts.iter().find(|it| Some(&it.name) == name).and_then(|it| Some(&it.context.as_ref()?.cluster));
    let cluster = file.clusters.iter_mut().find(|it| Some(&it.name) == cluster).and_then(|it| it.cluster.as_mut());
    let own = cluster.and_then(|cluster| cluster.proxy_url.replace(NO_PROXY_YET.into())).filter(|url| !url.is_empty());
    let options = KubeConfigOptions { context: context.cloned(), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(file, &options).await?;
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    let proxy = own.or_else(|| proxy_for(&config.cluster_url, variable));
    // The URL may hold a password, so no error does.
    config.proxy_url = proxy.map(|url| url.parse()).transpose().context("its proxy is no URL")?;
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
    let matcher = Matcher::builder().all(NO_PROXY_YET).no(exceptions.join(",")).build();
    (!is_local && !exceptions.contains(&"*") && matcher.intercept(server).is_some())
        .then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

#[cfg(test)]
mod tests {
    use super::*;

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
