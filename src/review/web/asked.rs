//! Reads a question from an address, where values are typed as on the command line.

use axum::extract::{FromRequestParts, Query};
use axum::http::Uri;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use crate::review::filter::{Filter, parse_since, parse_time};
use crate::review::question::Narrowing;
use crate::review::request::Page;
use crate::review::{Error, Result};

const PAGE_ROWS: usize = 200;

pub(super) struct Asked {
    pub narrowing: Narrowing,
    pub filter: Filter,
    pub page: Page,
}

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default())
    }
}

impl Asked {
    fn parse(query: &str) -> Result<Self> {
        let mut plain = form_urlencoded::Serializer::for_suffix(String::from("/?"), 2);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let value = match &*name {
                "since" => parse_since(&value).map(|time| time.to_string()),
                "until" => parse_time(&value).map(|time| time.to_string()),
                "bait" | "new" | "unreviewed" | "kept" | "open" => match &*value.to_ascii_lowercase() {
                    "" | "1" | "yes" | "on" | "true" => Ok("true".into()),
                    "0" | "no" | "off" | "false" => Ok("false".into()),
                    _ => Err(Error::Invalid("expected true or false".into())),
                },
                "protocol" | "order" | "sort" | "outcome" => Ok(value.to_ascii_lowercase()),
                _ => Ok(value.into()),
            };
            plain.append_pair(&name, &value.map_err(|cause| Error::Invalid(format!("{name}: {cause}")))?);
        }
        let uri: Uri = plain.finish().parse().map_err(|_| Error::Invalid("the address is too long".into()))?;
        let (narrowing, mut filter, page): (Narrowing, Filter, Page) = (part(&uri)?, part(&uri)?, part(&uri)?);
        narrowing.settle(&mut filter)?;
        let limit = Some(page.limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS));
        Ok(Self { narrowing, filter, page: Page { limit, ..page } })
    }
}

fn part<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    let cause = |refusal: &dyn std::error::Error| refusal.source().map(ToString::to_string).unwrap_or_default();
    Query::try_from_uri(uri).map(|Query(part)| part).map_err(|refusal| Error::Invalid(cause(&refusal)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Protocol, Time};

    #[test]
    fn values_mean_what_they_do_on_the_command_line_or_are_named_as_wrong() {
        let Asked { filter, narrowing, .. } = Asked::parse("since=2d&bait=1&protocol=SSH&command=a%0A+b&kept").unwrap();
        assert_eq!((Time::now().millis_since(filter.since.unwrap()) + 1) / 3_600_000, 48);
        assert_eq!((filter.protocol, filter.command), (Some(Protocol::Ssh), Some("a\n b".into())));
        assert!(filter.bait && narrowing.kept);
        for (query, said) in [
            ("until=soon", "until: expected an age"),
            ("since=1h&until=2h", "the period starts at"),
            ("protocol=ftp", "protocol: unknown variant `ftp`"),
        ] {
            let message = Asked::parse(query).err().unwrap().to_string();
            assert!(message.starts_with(said), "{message}");
        }
    }
}
