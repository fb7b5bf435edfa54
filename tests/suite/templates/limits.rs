//! A template cannot take much time, memory or stack.

use super::Bench;

#[test]
fn what_grows_or_goes_on_is_stopped() {
    let bench = Bench::new();
    let big = r#"{{$big := sprig_repeat 1000000 "a"}}"#;
    for (source, limit) in [
        ("{{range 9223372036854775807}}{{end}}", "a million steps"),
        ("{{range 5}}{{$big}}{{end}}", "4 MiB"),
        ("{{range 99}}{{$big = print $big $big}}{{end}}", "4 MiB"),
        ("{{range 999999}}{{$_ := eq $big $big}}{{end}}", "128 MiB"),
        (r#"{{printf "%999999999999d" 1}}"#, "4 MiB"),
        (r#"{{printf "%1000000v" (loop 9999)}}"#, "4 MiB"),
        (r#"{{printf (sprig_repeat 9999 "%[1]s") $big}}"#, "4 MiB"),
        (r#"{{printf "%.99999f" 1.0}}"#, "precision"),
        (r#"{{replaceAll "a" $big $big}}"#, "4 MiB"),
        (r#"{{regexReplaceAll ".+" (sprig_repeat 9999 "$0") (slice $big 0 9999)}}"#, "4 MiB"),
        (r#"{{regexReplaceAll "a" "" $big}}"#, "128 MiB"),
        (r#"{{regexMatch "(a{1000}){1000}" ""}}"#, "too complex"),
        (r#"{{indent 1000000 (sprig_repeat 9999 "a\n")}}"#, "4 MiB"),
        (r#"{{join $big (loop 9999)}}"#, "4 MiB"),
        (r#"{{sprig_repeat 9223372036854775807 "ab"}}"#, "4 MiB"),
        ("{{loop 9223372036854775807}}", "16 MiB"),
        ("{{$l := sprig_list $big}}{{range 99}}{{$l = sprig_list $l $l}}{{end}}", "16 MiB"),
        (r#"{{range 99}}{{scratch.MapSet "m" (print .) $big}}{{end}}"#, "16 MiB"),
        ("{{range 2001}}{{keyExists (print .)}}{{end}}", "limit of 2000"),
        (&"a".repeat(1 << 20), "1 MiB"),
    ] {
        let error = bench.error(&format!("{big}{source}"));
        assert!(error.contains(limit), "{error}, for {source:.80}");
    }
}

#[test]
fn nesting_is_bounded_within_a_small_stack() {
    let bench = Bench::new();
    let nested = |open: &str, inner: &str, close: &str, depth| {
        [&open.repeat(depth), inner, &close.repeat(depth)].concat()
    };
    let on_small_stack = || {
        for source in [
            nested("{{if 1}}", "", "{{end}}", 5000),
            format!("{{{{{}}}}}", nested("(print ", "1", ")", 5000)),
            nested("{{block `a` 1}}", "", "{{end}}", 5000),
            r#"{{define "a"}}{{template "a"}}{{end}}{{template "a"}}"#.into(),
            r#"{{define "a"}}{{executeTemplate "a"}}{{end}}{{template "a"}}"#.into(),
            "{{$l := 1}}{{range 5000}}{{$l = sprig_list $l}}{{end}}".into(),
            format!("{{{{parseJSON `{}`}}}}", nested("[", "", "]", 120)),
            r#"{{explodeMap (sprig_dict (sprig_repeat 5000 "a/") 1)}}"#.into(),
        ] {
            assert!(bench.error(&source).contains("deeper than the limit of 50"), "{source:.80}");
        }
        let deep = nested("[", "", "]", 49);
        let deepest = format!("(regexMatch `{}` (parseJSON `{deep}` | toJSON))", nested("(", "", ")", 15));
        assert_eq!(bench.text(&format!("{{{{{}}}}}", nested("(print ", &deepest, ")", 47))), "true");
        assert_eq!(
            bench.text(&format!("{{{{if 0}}}}{}{{{{else}}}}a{{{{end}}}}", "{{else if 0}}".repeat(5000))),
            "a"
        );
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(512 << 10).spawn_scoped(scope, on_small_stack).unwrap();
    });
}
