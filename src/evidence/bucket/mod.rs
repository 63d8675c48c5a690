//! An S3-compatible bucket that holds copies of volumes: how it is reached, and what lies where.

mod http;
pub(crate) mod layout;
pub(crate) mod shelf;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};

use self::http::Connector;
use crate::event::for_terminal;

/// The objects under an archive's prefix.
pub(crate) type Bucket = Arc<dyn ObjectStore>;
pub(crate) type Outcome<T = ()> = Result<T, BucketError>;

/// Each of these says where credentials come from. Without one, the library would ask the cloud's metadata address.
const CREDENTIALS: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];
/// A later one wins.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
const RETRIES: usize = 2;
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BucketError {
    #[error("{0}")]
    Settings(String),
    #[error("the bucket answers {0}")]
    Refused(String),
    #[error("the bucket cannot be reached: {0}")]
    Unreachable(String),
    #[error(transparent)]
    Volume(#[from] std::io::Error),
}

impl From<object_store::Error> for BucketError {
    /// Only the first cause, which holds no address, key or time.
    fn from(error: object_store::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
        let cause = for_terminal(causes.last().map(ToString::to_string).unwrap_or_default().as_bytes());
        match cause.split_once("status code: ") {
            Some((_, answer)) => Self::Refused(answer.trim_end_matches([':', ' ']).into()),
            None => Self::Unreachable(cause),
        }
    }
}

/// What a Secret, or a reader's environment, says of a bucket.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Settings {
    variables: BTreeMap<String, String>,
    /// Further certificate authorities, in PEM.
    pub authority: Option<String>,
    /// Whether `HTTPS_PROXY` and its kin count.
    pub obeys_proxy_variables: bool,
}

impl Settings {
    /// A later value of a name replaces an earlier one. A value that was pasted with a newline means itself.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let tidy = |(name, value): (String, String)| {
            (name.to_ascii_uppercase(), value.trim_start_matches('\u{feff}').trim().to_owned())
        };
        let variables = variables.into_iter().map(tidy);
        let variables = variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
        Self { variables: variables.collect(), ..Self::default() }
    }

    /// Those of this process.
    pub fn environment() -> impl Iterator<Item = (String, String)> {
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
    }

    /// The host and port that the settings name; empty for AWS, where a bucket's name is the same everywhere.
    pub fn server(&self) -> String {
        let endpoint = ENDPOINTS.iter().rev().find_map(|name| self.variables.get(*name)?.parse::<url::Url>().ok());
        let is_s3 = |label: &str| label == "s3" || label.starts_with("s3-");
        let is_aws = |host: &str| host.ends_with(".amazonaws.com") && host.split('.').any(is_s3);
        let endpoint = endpoint.filter(|url| !url.host_str().is_some_and(is_aws));
        endpoint.map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].into()).unwrap_or_default()
    }

    /// `url` is `s3://bucket/prefix`. Nothing is sent yet.
    pub fn open(&self, url: &str) -> Result<Bucket, BucketError> {
        let fault = |cause: String| BucketError::Settings(cause);
        let place = url.strip_prefix("s3://").unwrap_or_default();
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_name = !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        let Some(prefix) = Path::parse(prefix).ok().filter(|_| is_name) else {
            return Err(fault(
                "it is not s3://BUCKET/PREFIX; a server other than AWS goes into AWS_ENDPOINT_URL".into(),
            ));
        };
        if !CREDENTIALS.iter().any(|name| self.variables.contains_key(*name)) {
            return Err(fault("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set".into()));
        }
        let mut builder = AmazonS3Builder::new();
        for (name, value) in &self.variables {
            let Ok(key) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>() else { continue };
            if !value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
                return Err(fault(format!("{name} must be one line of plain text")));
            }
            if ENDPOINTS.contains(&name.as_str()) && !is_endpoint(value) {
                return Err(fault(format!("{name} must be a URL that starts with https:// or http://")));
            }
            if name.ends_with("_REGION") && !value.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)) {
                return Err(fault(format!("{name} must be a region's code, such as eu-west-1")));
            }
            builder = builder.with_config(key, value);
        }
        let proxy = self.variables.get("AWS_PROXY_URL").map(String::as_str);
        let connector = Connector::new(self.authority.as_deref(), proxy, self.obeys_proxy_variables).map_err(fault)?;
        let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
        let bucket = builder.with_bucket_name(name).with_http_connector(connector).with_retry(retry).build();
        Ok(Arc::new(PrefixStore::new(bucket.map_err(|error| fault(error.to_string()))?, prefix)))
    }
}

fn is_endpoint(text: &str) -> bool {
    let is_url = url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    is_url && text.parse::<hyper::Uri>().is_ok()
}

/// A copy of a bucket on this machine.
pub(crate) fn open_copy(path: &std::path::Path) -> Result<Bucket, BucketError> {
    match LocalFileSystem::new_with_prefix(path) {
        Ok(copy) if path.is_dir() => Ok(Arc::new(copy)),
        _ => Err(BucketError::Settings("it is neither s3://BUCKET/PREFIX nor a directory".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(url: &str, more: &[(&str, &str)]) -> Option<String> {
        let keys = [("AWS_ACCESS_KEY_ID", "\u{feff}id\r\n"), ("aws_secret_access_key", "hush\n")];
        let settings = Settings::new(keys.iter().chain(more).map(|&(name, value)| (name.into(), value.into())));
        settings.open(url).err().map(|error| error.to_string())
    }

    #[test]
    fn settings_mean_what_was_meant_or_their_fault_is_named() {
        for url in ["s3://bucket", "s3://bucket/", "s3://my.bucket/a/b/"] {
            assert_eq!(fault(url, &[("AWS_ENDPOINT_URL", "http://minio.test:9000/\n"), ("AWS_PAGER", "é")]), None);
        }
        for url in ["bucket/a", "https://minio.test/bucket", "s3://", "s3://b/../a", "s3://minio.test:9000/b"] {
            assert!(fault(url, &[]).unwrap().contains("s3://BUCKET"), "{url}");
        }
        for (name, value) in [
            ("AWS_ENDPOINT_URL", "minio.test:9000"),
            ("AWS_ENDPOINT", "http://minio.test/a b"),
            ("AWS_REGION", "EU (Ireland)"),
            ("AWS_SESSION_TOKEN", "hush\nhush"),
            ("AWS_PROXY_URL", "http://["),
        ] {
            let message = fault("s3://bucket", &[(name, value)]).unwrap();
            assert!(message.contains(name) && !message.contains("hush"), "{message}");
        }
    }

    #[test]
    fn a_server_is_known_by_its_host_and_port() {
        let server = |url: &str| Settings::new([("AWS_ENDPOINT_URL".into(), url.into())]).server();
        assert_eq!(["http://Minio.test", "https://minio.test/\n"].map(server), ["minio.test"; 2]);
        assert_eq!(["http://minio.test:9000", ""].map(server), ["minio.test:9000", ""]);
    }

    #[test]
    fn no_credentials_are_looked_for_where_nobody_has_pointed() {
        assert!(Settings::default().open("s3://bucket").unwrap_err().to_string().contains("AWS_ACCESS_KEY_ID"));
    }
}
