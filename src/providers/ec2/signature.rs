//! AWS Signature Version 4, for a POST without a query.

use std::time::SystemTime;

use jiff::Timestamp;
use ring::{digest, hmac};

use super::AwsCredentials;

/// What is signed. `path` holds only characters that need no escaping.
pub(super) struct Post<'a> {
    pub region: &'a str,
    pub service: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub content_type: Option<&'a str>,
    pub body: &'a str,
}

impl Post<'_> {
    /// All the headers to send, the last of which is `authorization`.
    pub(super) fn headers(&self, keys: &AwsCredentials, now: SystemTime) -> Vec<(&'static str, String)> {
        let moment = iso_8601(now).replace(['-', ':'], "");
        // The signature lists them in the order of their names.
        let headers = [
            ("content-type", self.content_type),
            ("host", Some(self.host)),
            ("x-amz-date", Some(&*moment)),
            ("x-amz-security-token", Some(&*keys.session_token).filter(|token| !token.is_empty())),
        ];
        let mut headers: Vec<(_, String)> =
            headers.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect();
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", self.path, sha256(self.body));

        let steps = [&moment[..8], self.region, self.service, "aws4_request"];
        let scope = steps.join("/");
        let statement = format!("AWS4-HMAC-SHA256\n{moment}\n{scope}\n{}", sha256(&request));
        let secret = format!("AWS4{}", keys.secret_access_key).into_bytes();
        let signature = hex::encode(steps.into_iter().chain([&*statement]).fold(secret, |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        }));
        let id = &keys.access_key_id;
        let authorization =
            format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
        headers.push(("authorization", authorization));
        headers
    }
}

fn sha256(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}

/// As in `2015-08-30T12:36:00Z`.
pub(super) fn iso_8601(time: SystemTime) -> String {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    Timestamp::from_second(seconds.cast_signed()).unwrap_or(Timestamp::MAX).to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The key, the time and the expected signatures are those of AWS's Signature Version 4 test suite.
    fn check(content_type: Option<&str>, body: &str, token: &str, names: &str, signature: &str) {
        let keys = AwsCredentials::new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
        let keys = AwsCredentials { session_token: token.into(), ..keys };
        let host = "example.amazonaws.com";
        let post = Post { region: "us-east-1", service: "service", host, path: "/", content_type, body };
        let credential = "AKIDEXAMPLE/20150830/us-east-1/service/aws4_request";
        let expected =
            format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={signature}");
        assert_eq!(post.headers(&keys, at(1_440_938_160)).pop(), Some(("authorization", expected)));
    }

    #[test]
    fn an_empty_post_is_signed_as_aws_publishes() {
        check(
            None,
            "",
            "",
            "host;x-amz-date",
            "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b",
        );
    }

    #[test]
    fn forms_are_signed_as_aws_publishes() {
        for (parameters, signature) in [
            ("", "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"),
            ("; charset=utf8", "1a72ec8f64bd914b0e42e42607c7fbce7fb2c7465f63e3092b3b0d39fa77a6fe"),
        ] {
            let content_type = format!("application/x-www-form-urlencoded{parameters}");
            check(Some(&content_type), "Param1=value1", "", "content-type;host;x-amz-date", signature);
        }
    }

    #[test]
    fn a_session_token_is_signed_as_aws_publishes() {
        let token = "AQoDYXdzEPT//////////wEXAMPLEtc764bNrC9SAPBSM22wDOk4x4HIZ8j4FZTwdQWLWsKWHGBuFqwAeMicRXmxfpSPfIeo\
            IYRqTflfKD8YUuwthAx7mSEI/qkPpKPi/kMcGdQrmGdeehM4IC1NtBmUpp2wUE8phUZampKsburEDy0KPkyQDYwT7WZ0wq5V\
            SXDvp75YU9HFvlRd8Tx6q6fE8YQcHNVXAkiY9q6d+xo0rKwT38xVqr7ZD0u0iPPkUL64lIZbqBAz+scqKmlzm8FDrypNC9Yj\
            c8fPOLn9FX9KSYvKTr4rvx3iSIlTJabIQwj2ICCR/oLxBA==";
        let signature = "85d96828115b5dc0cfc3bd16ad9e210dd772bbebba041836c64533a82be05ead";
        check(None, "", token, "host;x-amz-date;x-amz-security-token", signature);
    }

    #[test]
    fn dates_respect_leap_years() {
        assert_eq!(iso_8601(at(951_868_799)), "2000-02-29T23:59:59Z");
        assert_eq!(iso_8601(at(1_735_689_599)), "2024-12-31T23:59:59Z");
        assert_eq!(iso_8601(at(4_107_542_400)), "2100-03-01T00:00:00Z");
    }
}
