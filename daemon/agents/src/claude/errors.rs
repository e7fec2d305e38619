//! Classes a provider's error by the codes that Claude Code gives it.

use crate::{ProviderError, ReplyEnd, json::Object, provider_error::class_of_status};
use cwctl_protocol::status::FailureClass;
use jiff::Timestamp;

pub struct ErrorCodes {
    /// Claude Code's own.
    kind: String,
    /// The provider's own.
    provider_type: String,
    http_status: u64,
    is_usage_limit: bool,
    is_context_full: bool,
    resets_at: Option<Timestamp>,
}

impl ErrorCodes {
    pub fn of(entry: &Object) -> Self {
        let details = entry.get("api_error_params").object();
        let reset = details.get("rate_limit_info").get("resetsAt").parse();
        Self {
            kind: entry.get("error").words(),
            provider_type: entry.get("api_error_type").words(),
            http_status: entry.get("api_error_status").count(),
            is_usage_limit: entry.get("api_error").is("usage_limit_reached"),
            is_context_full: details.has("context_full"),
            resets_at: reset.and_then(|seconds| Timestamp::from_second(seconds).ok()),
        }
    }

    /// `said` is the text of the error.
    pub fn end(&self, said: String) -> ReplyEnd {
        use FailureClass::*;
        let class = match (&*self.kind, &*self.provider_type) {
            ("max_output_tokens", _) => return ReplyEnd::OutputLimit,
            _ if self.is_usage_limit => Some(UsageLimit),
            _ if self.is_context_full => Some(ContextTooLong),
            ("billing_error", _) | (_, "billing_error" | "insufficient_quota") => Some(Credit),
            ("authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error", _) => {
                Some(Login)
            }
            ("rate_limit", _) => Some(RateLimit),
            ("overloaded", _) | (_, "overloaded_error") => Some(Overload),
            ("server_error" | "model_not_found", _) => class_of_status(self.http_status),
            // `unknown` and `invalid_request` say nothing of the cause.
            _ => return ReplyEnd::Error(ProviderError::from_words(said)),
        };
        let resets_at = self.resets_at.filter(|_| self.is_usage_limit);
        ReplyEnd::Error(ProviderError { said, class, resets_at })
    }
}
