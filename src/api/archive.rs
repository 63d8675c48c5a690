//! The part of the spec that copies evidence to a bucket.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct EvidenceAdditions {
    /// An S3-compatible bucket that gets a copy of the evidence.
    pub archive: Option<ArchiveSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ArchiveSpec {
    /// The place, as s3://bucket/prefix. Many Honeypots may share one.
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^s3://[a-z0-9][a-z0-9._-]+(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')",
        "message": "must be s3://BUCKET or s3://BUCKET/PREFIX, in letters, digits and ._=- ; \
                    a server other than AWS goes into the Secret, as AWS_ENDPOINT_URL",
    }]))]
    pub url: String,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps AWS_REGION, AWS_ENDPOINT_URL and ca.crt.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
}
