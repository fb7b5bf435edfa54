//! The shared credentials file. Errors give line numbers and never a line, which may be a secret.

use std::collections::BTreeMap;

use super::AwsCredentials;

/// With any of these, the keys beside them are not the identity that the profile means.
const INDIRECT: [&str; 4] = ["role_arn", "credential_process", "sso_session", "sso_start_url"];

pub(super) fn parse(contents: &[u8], profile: &str) -> Result<AwsCredentials, String> {
    // A byte-order mark may announce UTF-16. Other encodings can only differ in comments and names.
    let (text, ..) = encoding_rs::UTF_8.decode(contents);
    let (mut inside, mut found) = (false, false);
    let mut values: BTreeMap<String, &str> = BTreeMap::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let line = without_comment(line).trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if let Some(header) = line.strip_prefix('[') {
            let (name, _) =
                header.split_once(']').ok_or_else(|| format!("line {number} lacks its closing ]"))?;
            let name = name.trim();
            inside =
                name == profile || name.strip_prefix("profile ").is_some_and(|it| unquoted(it) == profile);
            found |= inside;
        } else if inside && !line.is_empty() {
            let (key, value) =
                line.split_once(['=', ':']).ok_or_else(|| format!("line {number} is not key = value"))?;
            let (key, value) = (key.trim().to_ascii_lowercase(), unquoted(value));
            let is_part_of_a_key = key.starts_with("aws_");
            if values.insert(key, value).is_some_and(|earlier| is_part_of_a_key && earlier != value) {
                return Err(format!("line {number} gives a setting of profile {profile:?} a second value"));
            }
        }
    }
    if !found {
        return Err(format!("there is no profile {profile:?}"));
    }
    if let Some(key) = INDIRECT.into_iter().find(|key| values.contains_key(*key)) {
        return Err(format!("profile {profile:?} uses {key}, which only a credentials callback can follow"));
    }
    let required =
        |key: &str| values.get(key).copied().ok_or_else(|| format!("profile {profile:?} has no {key}"));
    let mut keys = AwsCredentials::new(required("aws_access_key_id")?, required("aws_secret_access_key")?);
    keys.session_token =
        required("aws_session_token").or(required("aws_security_token")).unwrap_or("").into();
    Ok(keys)
}

/// A comment begins a line or follows a space.
fn without_comment(line: &str) -> &str {
    let follows_space =
        |at: &usize| line[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '\u{feff}');
    &line[..line.match_indices(['#', ';']).map(|(at, _)| at).find(follows_space).unwrap_or(line.len())]
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "# keys\n[default]\naws_access_key_id = A\naws_secret_access_key = a\n\n\
        [ci]\naws_access_key_id = B\naws_secret_access_key = b/+\naws_session_token = t==\nregion = eu-west-1\n";

    #[test]
    fn a_profile_reads_the_same_however_the_file_was_typed_or_saved() {
        let expected = AwsCredentials { session_token: "t==".into(), ..AwsCredentials::new("B", "b/+") };
        let texts = [
            FILE.into(),
            format!("\u{feff}{FILE}"),
            FILE.replace('\n', "\r\n"),
            FILE.replace('\n', "\r"),
            FILE.replace('\n', " ; note\n\t"),
            FILE.replace(" = ", ":"),
            FILE.replace("= B", "= \"B\"").replace("aws_secret", "AWS_SECRET"),
            FILE.replace("[ci]", "[ profile ci ]"),
            FILE.replace("session_token", "security_token"),
        ];
        for text in texts {
            assert_eq!(parse(text.as_bytes(), "ci"), Ok(expected.clone()), "{text}");
        }
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = format!("\u{feff}{FILE}").encode_utf16().flat_map(unit).collect();
            assert_eq!(parse(&bytes, "ci"), Ok(expected.clone()));
        }
        assert_eq!(parse(&[b"# caf\xe9\n", FILE.as_bytes()].concat(), "ci"), Ok(expected));
        assert_eq!(parse(FILE.as_bytes(), "default"), Ok(AwsCredentials::new("A", "a")));
    }

    #[test]
    fn refusals_name_the_cause_and_quote_no_line() {
        let refusal = |text: String| parse(text.as_bytes(), "ci").unwrap_err();
        assert_eq!(refusal(FILE.replace("[ci]", "[cd]")), "there is no profile \"ci\"");
        assert_eq!(refusal(FILE.replace("[ci]", "[ci")), "line 6 lacks its closing ]");
        assert_eq!(refusal(FILE.replace("= b/+", "b/+")), "line 8 is not key = value");
        assert_eq!(
            refusal(FILE.replace("aws_secret", "secret")),
            "profile \"ci\" has no aws_secret_access_key"
        );
        assert_eq!(
            refusal(format!("{FILE}[ci]\naws_access_key_id = C")),
            "line 12 gives a setting of profile \"ci\" a second value"
        );
        assert_eq!(
            refusal(format!("{FILE}role_arn = arn:aws:iam::1:role/x")),
            "profile \"ci\" uses role_arn, which only a credentials callback can follow"
        );
    }
}
