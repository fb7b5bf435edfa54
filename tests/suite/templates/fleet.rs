//! What templates read of services, variables and secrets, and what they wait for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fleetcore::*;
use serde_json::json;

use super::Bench;

/// Has every path under `kv/`, and notes what it is asked.
#[derive(Clone, Default)]
struct Safe(Arc<Mutex<Vec<String>>>);

impl Vault for Safe {
    fn secret(&self, _: &dyn Call, request: &SecretRequest) -> Result<Option<Secret>, PortError> {
        self.0
            .lock()
            .unwrap()
            .push([vec![request.path.clone()], request.arguments.clone()].concat().join(" "));
        let data = json!({"data": {"token": "hunter2", "id": 12345678}, "certificate": "PEM"});
        Ok(request.path.starts_with("kv/").then(|| serde_json::from_value(data).unwrap()))
    }
}

impl Safe {
    fn bench(&self) -> Bench {
        Bench::with(Engine::builder().vault(self.clone()), [Bench::supplied()])
    }

    fn asked(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// The allocations from 2 are instances of `api` whose checks are in these states.
fn serving(states: &[CheckStatus]) -> Bench {
    let bench = Bench::new();
    let job = r#"job "api" {
        group "api" {
            count = COUNT
            network {
                port "http" {}
            }
            service {
                name = "api"
                port = "http"
                tags = ["web", "n.${NOMAD_ALLOC_INDEX}"]
                meta { index = "${NOMAD_ALLOC_INDEX}" }
                check {
                    name     = "up"
                    type     = "tcp"
                    interval = "1s"
                    timeout  = "1s"
                }
            }
            task "main" { driver = "test" }
        }
    }"#;
    bench.0.submit(Job::parse(job.replace("COUNT", &states.len().to_string())).unwrap());
    for (state, id) in states.iter().zip(2..) {
        let report = Report::new(AllocationId(id)).status(ClientStatus::Running);
        bench.0.report(report.check(CheckState::new("up", *state)));
    }
    bench
}

#[test]
fn service_gives_passing_instances_unless_told_otherwise_and_nomad_service_gives_all() {
    use CheckStatus::*;
    let bench = serving(&[Passing, Warning, Failing, Pending, Passing]);
    for (query, expected) in [
        (r#"service "api""#, "04"),
        (r#"service "api|any""#, "01234"),
        (r#"service "api" "passing, warning""#, "014"),
        (r#"service "api|critical""#, "23"),
        (r#"service "n.4.api""#, "4"),
        (r#"service "web.api@dc1""#, "04"),
        (r#"service "api@elsewhere""#, ""),
        (r#"service "none""#, ""),
        (r#"nomadService "api""#, "01234"),
        (r#"nomadService "n.2.api""#, "2"),
        (r#"index (nomadService "api" | byTag) "n.3""#, "3"),
        (r#"index (service "api" | byMeta "index|int,none") "00004__no_none_""#, "4"),
    ] {
        let source = format!("{{{{range {query}}}}}{{{{slice (index .Tags 1) 2}}}}{{{{end}}}}");
        assert_eq!(bench.text(&source), expected, "{query}");
    }
    let first =
        bench.0.services().instances("default", "api", ServiceInstanceFilter::all()).unwrap().items.remove(0);
    let fields = r#"{{.Address}}:{{.Port}} {{.ID}} {{.Name}} {{.Node}} {{.Tags | contains "web"}} {{.Tags.Contains "x"}}"#;
    let shared = format!("{}:{} {} api m0 true false", first.address, first.port, first.id);
    for (function, own, expected) in [
        ("service", "{{.Status}} {{.ServiceMeta.index}} [{{.ServiceMeta.none}}]", "passing 0 []"),
        ("nomadService", "{{.Datacenter}} {{.JobID}} {{.AllocID}}", "dc1 api 2"),
    ] {
        let source = format!("{{{{with index ({function} \"api\") 0}}}}{fields} {own}{{{{end}}}}");
        assert_eq!(bench.text(&source), format!("{shared} {expected}"));
    }
    let nested =
        r#"{{range services}}{{.Name}} {{len .Tags}} {{len (service .Name)}}{{end}} {{node.Node.Node}}"#;
    assert_eq!(bench.text(nested), "api 6 2 m0");
    assert!(bench.error(r#"{{service "api|well"}}"#).contains("a filter is any"));
    assert!(bench.error(r#"{{service "api~_agent"}}"#).contains("cannot have ? or ~"));
    assert!(bench.error(r#"{{range service "api"}}{{.Adress}}{{end}}"#).contains("there are Address, ID"));
}

#[test]
fn a_choice_of_instances_moves_only_for_those_that_chose_the_one_that_left() {
    let bench = serving(&[CheckStatus::Passing; 5]);
    let choices = || {
        let text = bench.text(
            r#"{{range $key := 60}}{{range nomadService 2 (print $key) "api"}}{{.AllocID}}{{end}} {{end}}"#,
        );
        Vec::from_iter(text.split_whitespace().map(String::from))
    };
    let before = choices();
    assert!(before.len() == 60 && before.iter().all(|it| it.len() == 2));
    assert_eq!(BTreeSet::from_iter(before.iter().map(|it| &it[..1])).len(), 5);
    bench.0.complete(AllocationId(3));
    for (before, after) in before.iter().zip(choices()) {
        assert!(after.starts_with(&before.replace('3', "")) && !after.contains('3'), "{before} {after}");
    }
}

#[test]
fn a_key_is_an_item_of_its_folder_s_variable_or_the_value_of_its_own() {
    let bench = Bench::new();
    bench.set("app", &[("port", "80"), ("both", "item"), ("app.yml", "a: b"), ("empty", "")]);
    bench.set("app/both", &[("value", "own")]);
    bench.set("app/mode", &[("value", "fast")]);
    bench.set("app/db", &[("host", "h")]);
    bench.set("apple", &[("value", "no")]);
    for (source, expected) in [
        (
            r#"{{key "app/port"}} {{key "/app/mode"}} {{key "app/both"}} {{key "app/app.yml"}}"#,
            "80 fast item a: b",
        ),
        (
            r#"{{key "apple@dc1"}} [{{key "app/empty"}}] {{keyExists "app/empty"}} {{keyExists "app/x.y"}}"#,
            "no [] true false",
        ),
        (
            r#"{{keyOrDefault "app/port" "1"}} {{keyOrDefault "app/none" "2"}} {{keyOrDefault "app/empty" "3"}}"#,
            "80 2 3",
        ),
        (
            r#"{{range ls "app/"}}{{.Key}}={{.Value}},{{end}}"#,
            "app.yml=a: b,both=item,empty=,mode=fast,port=80,",
        ),
        (
            r#"{{range safeTree "app/db"}}{{.Path}}{{end}} {{len (ls "none")}} {{len (ls "")}}"#,
            "app/db/host 0 1",
        ),
        (r#"{{(tree "app" | explode).db}} {{(tree "app" | byKey).db.host.Value}}"#, "map[host:h] h"),
    ] {
        assert_eq!(bench.text(source), expected);
    }
    assert!(bench.error(r#"{{key "app/port@elsewhere"}}"#).contains("not kept by datacenter"));
}

#[test]
fn a_template_waits_for_all_that_is_absent_and_fails_on_none_of_it() {
    let bench = Safe::default().bench();
    let source =
        r#"{{(nomadVar "a").n | parseInt | divide 2}} {{index (key "b/c" | split ",") 1}} {{secret "d"}}"#;
    assert_eq!(bench.missing(source), [r#"the variable "a""#, r#"the key "b/c""#, r#"the secret "d""#]);
    let safe = r#"{{safeLs "a"}}{{nomadVarListSafe "b"}}"#;
    assert_eq!(bench.missing(safe), [r#"a key under "a""#, r#"a variable under "b""#]);
    assert_eq!(bench.text(r#"{{if nomadVarExists "a"}}{{nomadVar "a"}}{{else}}none{{end}}"#), "none");
    bench.set("a", &[("n", "8")]);
    bench.set("b", &[("c", "x,y")]);
    assert_eq!(bench.text(source.trim_end_matches(r#" {{secret "d"}}"#)), "4 y");
}

#[test]
fn a_job_reads_only_its_own_namespace() {
    let bench = Bench::new();
    bench.0.variables().set("other", "a", [("k".into(), "v".into())].into()).unwrap();
    assert_eq!(bench.missing(r#"{{nomadVar "a"}}"#).len(), 1);
    assert_eq!(bench.text(r#"{{len nomadVarList}} {{nomadVarExists "../other/a"}}"#), "0 false");
    for function in ["nomadVar", "nomadVarExists", "nomadVarList"] {
        assert!(bench.error(&format!("{{{{{function} \"a@other\"}}}}")).contains("its own namespace"));
    }
}

#[test]
fn the_vault_is_asked_only_for_what_the_template_really_reads() {
    let safe = Safe::default();
    let bench = safe.bench();
    let source = r#"{{with secret "kv/a" "ttl=1h"}}{{.Data.data.token}} {{.Data.data.id}}{{end}} {{(pkiCert "kv/b").Cert}}"#;
    assert_eq!(bench.text(source), "hunter2 12345678 PEM");
    assert_eq!(safe.asked(), ["kv/a ttl=1h", "kv/b"]);

    bench.set("app", &[("tier", "prod")]);
    for source in [
        r#"{{secret (print "kv/" (key "app/tier"))}}"#,
        r#"{{if keyExists "app/tier"}}{{secret "kv/prod"}}{{else}}{{secret "kv/test"}}{{end}}"#,
        r#"{{$path := "kv/test"}}{{if keyExists "app/tier"}}{{$path = "kv/prod"}}{{end}}{{secret $path}}"#,
        r#"{{scratch.Set "tier" (key "app/tier")}}{{secret (print "kv/" (scratch.Get "tier"))}}"#,
        r#"{{define "t"}}kv/{{key "app/tier"}}{{end}}{{secret (executeTemplate "t")}}"#,
        r#"{{secret "kv/prod"}}{{range 1}}{{if keyExists "app/tier"}}{{break}}{{end}}{{secret "kv/test"}}{{end}}"#,
    ] {
        bench.text(source);
        assert_eq!(safe.asked(), ["kv/prod"], "{source}");
    }
}

#[test]
fn no_error_and_no_wait_shows_a_value() {
    let bench = Safe::default().bench();
    bench.set("a", &[("v", "hunter2")]);
    for value in [r#"(nomadVar "a").v"#, r#"(secret "kv/a").Data.data.token"#] {
        for action in [
            "parseInt $v",
            "parseBool $v",
            "parseJSON $v",
            "parseJSON (printf `{%q: %s}` $v $v)",
            "base64Decode $v",
            "regexMatch (print $v `(`) ``",
            "add 1 $v",
            "loop $v",
            "eq 1 $v",
            "index (sprig_list) $v",
            "$v.x",
            "range $v}}{{end",
            "mustEnv $v",
            "sprig_fail $v",
            "executeTemplate $v",
            "service `a` $v",
            "nomadVar (print `a@` $v)",
            "explodeMap (sprig_dict $v 1 (print $v `/a`) 2)",
        ] {
            let error = bench.error(&format!("{{{{$v := {value}}}}}\n{{{{{action}}}}}"));
            assert!(
                error.contains(r#"template "local/out", line 2: "#) && !error.contains("hunter"),
                "{error}"
            );
        }
        let missing = bench.missing(&format!("{{{{nomadVar {value}}}}}{{{{nomadVar `b`}}}}"));
        assert_eq!(
            missing,
            [r#"the variable whose path the template "local/out" computes"#, r#"the variable "b""#]
        );
    }
}
