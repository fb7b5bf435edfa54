//! Where a region's API is.

use ureq::http::Uri;

use crate::providers::http::escape;

/// How the regions of a partition begin, and its domain, where that is not `amazonaws.com`.
const PARTITIONS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub(super) fn endpoint(region: &str, given: Option<&str>) -> Result<Uri, String> {
    let partition = PARTITIONS.iter().find(|(prefix, _)| region.starts_with(prefix));
    let domain = partition.map_or("amazonaws.com", |(_, domain)| domain);
    let text = given.map_or_else(|| format!("https://ec2.{region}.{domain}"), String::from);
    let is_plain = |uri: &Uri| {
        let authority = uri.authority().map_or("", |it| it.as_str());
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty() && (host == authority || uri.port().is_some()))
            && !text.contains(['@', '?', '#'])
            && uri.path().split('/').all(|segment| escape(segment) == segment)
    };
    // It is not quoted, since it may hold a password.
    let refusal = "endpoint is not a URL such as \"https://host:port/path\", without user, query or escapes";
    text.parse().ok().filter(is_plain).ok_or_else(|| refusal.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_its_own_domain() {
        for (region, domain) in [
            ("eu-west-1", "amazonaws.com"),
            ("us-gov-west-1", "amazonaws.com"),
            ("cn-north-1", "amazonaws.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu"),
            ("us-iso-east-1", "c2s.ic.gov"),
            ("us-isob-east-1", "sc2s.sgov.gov"),
            ("eu-isoe-west-1", "cloud.adc-e.uk"),
            ("us-isof-south-1", "csp.hci.ic.gov"),
        ] {
            assert_eq!(
                endpoint(region, None).unwrap().to_string(),
                format!("https://ec2.{region}.{domain}/")
            );
        }
    }

    #[test]
    fn an_endpoint_is_a_plain_url() {
        assert_eq!(endpoint("r", Some("http://[::1]:5000/services/ec2")).unwrap().path(), "/services/ec2");
        for text in [
            "",
            "localhost:1",
            "ftp://localhost",
            "http://u:p@localhost",
            "http://localhost:x",
            "http://localhost/?a",
        ] {
            assert!(endpoint("r", Some(text)).is_err(), "{text}");
        }
    }
}
