//! Files that would take too much stack, memory or time.

use fleetcore::jobspec::Reader;

use super::complaint;
use super::expressions::evaluate;
use crate::limits::capped;

#[track_caller]
fn assert_refused(declarations: &str, expression: &str, limit: &str) {
    let message = evaluate(&Reader::new(), declarations, expression).unwrap_err();
    assert!(message.contains(limit), "{expression:.60}\n{message}");
}

/// Locals `a0` to `a{count}`, each made from the one before, which `step` calls `PREVIOUS`.
fn chain(count: usize, step: &str) -> String {
    let link = |n: usize| {
        format!("locals {{ a{} = {} }}\n", n + 1, step.replace("PREVIOUS", &format!("local.a{n}")))
    };
    (0..count).map(link).collect::<String>() + "locals { a0 = \"12345678\" }"
}

#[test]
fn nesting_up_to_the_limit_fits_a_small_stack_and_more_is_refused() {
    capped(|| {
        let forms = [
            ("[", "1", "]", 29),
            ("{a=", "1", "}", 29),
            ("abs(", "1", ")", 29),
            ("\"${", "1", "}\"", 14),
            ("!", "true", "", 29),
            ("false ? 0 : ", "1", "", 29),
        ];
        let check = move || {
            for (open, core, close, allowed) in forms {
                let nested = |levels| format!("{}{core}{}", open.repeat(levels), close.repeat(levels));
                assert_eq!(evaluate(&Reader::new(), "", &nested(allowed)).err(), None, "{open}");
                assert_refused("", &nested(100_000), "deeper than the limit of 32");
            }
            assert_refused(
                "",
                &format!("\"{}\"", "%{if true}".repeat(100_000)),
                "deeper than the limit of 32",
            );
            assert_refused("", &format!("{}1", "1+".repeat(100_000)), "128");
            assert_refused(&chain(100, "[PREVIOUS]"), "1", "deeper than the limit of 32");
            assert_refused(
                "",
                &format!("jsondecode(\"{}\")", "[".repeat(100_000)),
                "deeper than the limit of 32",
            );
            assert!(complaint("a {\n".repeat(100_000)).contains("deeper than the limit of 32"));
            assert!(complaint("[".repeat(100_000)).contains("deeper than the limit of 32"));
            assert_eq!(
                evaluate(&Reader::new(), &chain(3000, "PREVIOUS"), "local.a3000"),
                Ok("12345678".into())
            );
        };
        std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
    });
}

#[test]
fn expansion_stops_at_the_limit() {
    capped(|| {
        let limit = "expand past the limit of 64 MiB";
        assert_refused(&chain(60, "\"${PREVIOUS}${PREVIOUS}\""), "1", limit);
        assert_refused(&chain(30, "[PREVIOUS, PREVIOUS]"), "1", limit);
        assert_refused(&chain(9, "replace(PREVIOUS, \"\", PREVIOUS)"), "1", limit);
        for expression in [
            "try([for a in local.r : [for b in local.r : [for c in local.r : 1 if false]]], 1)",
            "setproduct(local.r, local.r, local.r)",
            "indent(1e12, \"\\n\")",
            "[for n in local.r : regex_replace(\"a\", \"b${n}\", \"\")]",
        ] {
            assert_refused("locals { r = range(1000) }", expression, limit);
        }
        assert_refused("", "range(1e15)", "limit of 1024 values");
        assert_refused("", "format(\"%999999999999d\", 1)", "a width is above 10000");
    });
}

#[test]
fn sizes_stop_at_their_limits() {
    capped(|| {
        let repeated =
            |name, body| format!("dynamic {name} {{\nfor_each = range(1000)\ncontent {{\n{body}\n}}\n}}");
        let blocks = format!(
            "job j {{\ngroup g {{\n{}\n}}\n}}",
            repeated("service", repeated("check", String::new()))
        );
        let entries: String = (0..2001).map(|n| format!("a{n} = 1\n")).collect();
        for (text, limit) in [
            (" ".repeat((4 << 20) + 1), "limit of 4 MiB"),
            (blocks, "limit of 50000 blocks"),
            (format!("a = {{\n{entries}}}"), "limit of 2000 entries"),
            (format!("a = [{}]", "1,".repeat(200_001)), "limit of 400000 tokens"),
            (format!("[{}]", "{},".repeat(100_001)), "limit of 100000 objects"),
        ] {
            let message = complaint(text);
            assert!(message.contains(limit) && message.lines().count() == 1, "{message}");
        }
    });
}
