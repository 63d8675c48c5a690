//! The part of the spec that gives boxes a simulated internet, and says what may really be fetched for them.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{Cidrs, Size, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct InternetSpec {
    /// The answers to HTTP and HTTPS requests. The first that matches counts; any other URL gets a harmless one.
    #[schemars(length(max = 64))]
    pub sites: Vec<Site>,
    /// Answer a plain GET with the real file; `fetch: {}` takes every default. A URL that a visitor chose is then
    /// requested from your address. Nothing is fetched if not given.
    pub fetch: Option<FetchSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Site {
    /// Such as http://files.test/*.sh, where * is any text. Without a scheme it matches HTTP and HTTPS, and without a
    /// query it matches any query.
    #[schemars(length(min = 1, max = 2048), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[!-~]+$') && (!self.matches('^[a-zA-Z0-9+.-]*://') || self.matches('^(?i)https?://[^/?#]'))\
                 && !self.startsWith('/')",
        "message": "must be an http or https URL such as http://files.test/*.sh, in ASCII and without spaces",
    }]))]
    pub url: String,
    /// The HTTP status.
    #[serde(default = "Site::default_status")]
    #[schemars(range(min = 200, max = 599))]
    pub status: u16,
    /// The Content-Type; one that fits the URL's ending if not given.
    #[schemars(length(max = 256), regex(pattern = r"^[!-~][ -~]*$"))]
    pub content_type: Option<String>,
    /// The answer's text.
    #[serde(default)]
    #[schemars(length(max = 262144))]
    pub body: String,
}

impl Site {
    fn default_status() -> u16 {
        200
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct FetchSpec {
    /// CIDRs that may be fetched from although they are not public.
    pub allow: Cidrs,
    /// A Secret whose key `url` names an HTTP proxy, through which every request then goes.
    #[schemars(length(min = 1, max = 253))]
    pub proxy_secret: Option<String>,
    /// CIDRs of the proxy in proxySecret, or of a DNS cache on the node. The fetcher's policy admits them; nothing is fetched from
    /// them.
    pub infrastructure: Cidrs,
    /// The largest file. evidence.maxFileSize applies if it is lower.
    #[schemars(schema_with = "file_size")]
    pub max_size: Size,
    /// How long one file may take, with its redirects.
    #[schemars(schema_with = "Span::above_zero")]
    pub timeout: Span,
    /// The most redirects that are followed for one file.
    #[schemars(range(max = 20))]
    pub max_redirects: u32,
    /// The most URLs that are fetched for one session.
    #[schemars(range(min = 1, max = 1000))]
    pub max_urls_per_session: u32,
    /// The most requests to one host in any hour. Each redirect is one.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_requests_per_host: u32,
    /// The most requests in any hour for the visitors from one address.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_requests_per_source: u32,
    /// The most requests in any hour.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_requests_per_hour: u32,
}

impl Default for FetchSpec {
    fn default() -> Self {
        Self {
            allow: Cidrs::default(),
            proxy_secret: None,
            infrastructure: Cidrs::default(),
            max_size: Size::mebibytes(32),
            timeout: Span::seconds(20),
            max_redirects: 5,
            max_urls_per_session: 20,
            max_requests_per_host: 30,
            max_requests_per_source: 60,
            max_requests_per_hour: 200,
        }
    }
}

fn file_size(generator: &mut SchemaGenerator) -> Schema {
    Size::between(generator, "1Ki", "1Gi")
}
