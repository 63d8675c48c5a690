//! The HTTP client under object_store. It has Skep's own authorities, follows no redirect, and bounds what it is told.

use std::time::Duration;

use futures::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use hyper::Method;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use reqwest::{Client, Proxy, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For an answer to begin, and between its parts. An upload gets a second more for each `SLOWEST_UPLOAD` bytes.
const TIMEOUT: Duration = Duration::from_secs(20);
const SLOWEST_UPLOAD: usize = 16 * 1024;
/// Of every answer but an object. A page of a listing has 1,000 names of at most 1 KiB.
const ANSWER_BYTES: usize = 4 << 20;
const REFUSAL_BYTES: usize = 16 * 1024;
const CODE_LENGTH: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Connector {
    asking: Client,
    /// The other's read timeout would also run while a body is sent.
    uploading: Client,
}

impl Connector {
    pub fn new(authority: Option<&str>, proxy: Option<&str>, obeys_variables: bool) -> Result<Self, String> {
        let tls = crate::tls_client(authority).ok_or("ca.crt or AWS_CA_BUNDLE must hold certificates in PEM")?;
        let proxy = proxy.map(Proxy::all).transpose().or(Err("AWS_PROXY_URL must be a proxy's URL"))?;
        let builder = || {
            let client = Client::builder().tls_backend_preconfigured(tls.clone()).redirect(redirect::Policy::none());
            let client = client.connect_timeout(CONNECT_TIMEOUT).user_agent(crate::USER_AGENT);
            match &proxy {
                Some(proxy) => client.proxy(proxy.clone()),
                None if obeys_variables => client,
                None => client.no_proxy(),
            }
        };
        let [asking, uploading] =
            [builder().read_timeout(TIMEOUT), builder()].map(|it| it.build().map_err(|error| error.to_string()));
        Ok(Self { asking: asking?, uploading: uploading? })
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_object = request.method() == Method::GET && request.uri().query().is_none();
        let client = if request.method() == Method::PUT { &self.uploading } else { &self.asking };
        let patience = TIMEOUT + Duration::from_secs((request.body().content_length() / SLOWEST_UPLOAD) as u64);
        let answer = async {
            let (head, body) = client.call(request).await?.into_parts();
            let body = match head.status.is_success() {
                true if is_object => body,
                true => read(body, ANSWER_BYTES).await?.into(),
                false => code(&read(body, REFUSAL_BYTES).await.unwrap_or_default()).into(),
            };
            Ok(HttpResponse::from_parts(head, body))
        };
        let late = |_| HttpError::new(HttpErrorKind::Timeout, std::io::Error::other("it did not answer in time"));
        tokio::time::timeout(patience, answer).await.map_err(late)?
    }
}

async fn read(body: HttpResponseBody, limit: usize) -> Result<bytes::Bytes, HttpError> {
    let whole = Limited::new(body, limit).collect().await;
    Ok(whole.map_err(|error| HttpError::new_boxed(HttpErrorKind::Interrupted, error))?.to_bytes())
}

/// The one word in which S3 says why it refuses. The rest may repeat a key, and differs each time.
fn code(refusal: &[u8]) -> String {
    let text = String::from_utf8_lossy(refusal);
    let code = text.split_once("<Code>").map(|(_, code)| code).unwrap_or_default();
    code.chars().take_while(char::is_ascii_alphanumeric).take(CODE_LENGTH).collect()
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl HttpService for Connector {
    fn call<'this: 'call, 'call>(
        &'this self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(self.exchange(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusals_code_is_kept() {
        assert_eq!(code(b"<Error><Code>AccessDenied</Code><AWSAccessKeyId>hush</AWSAccessKeyId>"), "AccessDenied");
        assert_eq!([&b"<html>hush"[..], b"<Code>\x1b[2J"].map(code), ["", ""]);
    }
}
