//! Limits on a task's output, and sending it to the node's journal.

mod on_node {
    use serde_json::json;

    use super::super::containers::{AT_ONCE, app, trusting};
    use super::super::rig::typed;
    use crate::kubernetes::plane::eventually;

    #[test]
    fn output_is_kept_to_the_limit_of_its_logs_block_and_a_new_limit_replaces_the_pod() {
        let Some(cluster) = trusting() else { return };
        let script = "echo first; yes $(printf %01000d 0) | head -n 3000; while sleep 1; do echo later; done";
        let job = |mib: u32| {
            let logs = format!("logs {{\n max_files = 1\n max_file_size = {mib}\n }}");
            typed("service", "", &format!("{AT_ONCE}{}", app(script, "", &logs)))
        };
        let fleet = cluster.open("store");
        let id = fleet.roll_out(&job(1))[0].id;
        let tender = cluster.pod(id)["spec"]["initContainers"][0]["command"].take();
        assert_eq!(tender.as_array().unwrap()[4..], ["app", "2097152", ""]);
        if cluster.plane.has_real_node() {
            let pod = cluster.pod_name(id);
            return eventually("its output is cut, and goes on", || {
                let said =
                    cluster.plane.try_kubectl(&["logs", &pod, "--container=app"], "").unwrap_or_default();
                said.ends_with("later\n") && !said.contains("first") && said.len() < 2 << 20
            });
        }
        assert!(cluster.pod(fleet.roll_out(&job(25))[0].id)["spec"]["initContainers"].is_null());
    }

    #[test]
    fn each_line_reaches_the_journal_once_with_its_tag_and_priority_up_to_the_last() {
        let Some(cluster) = trusting().filter(|it| it.plane.has_real_node()) else { return };
        let journal = "mkdir -p /node/run/systemd/journal; ln -s /node/run/systemd/journal/dev-log /dev/log; syslogd -n -O -";
        cluster.serve("journal", journal, json!({}));
        let logging = "logging {\n type = \"journald\"\n config { tag = \"${NOMAD_JOB_NAME} $(id)\" }\n }";
        let task = app(
            "trap 'echo last; exit' TERM; echo -n 'a  b'; echo; echo wrong >&2",
            logging,
            "kill_timeout = \"60s\"",
        );
        let fleet = cluster.open("store");
        let live = fleet.roll_out(&typed("service", "", &format!("{AT_ONCE}{task}"))).remove(0);
        let heard = || cluster.plane.kubectl(&["logs", "journal"]);
        eventually("it has said all", || heard().contains("the end"));
        fleet.jobs().stop(live.job).unwrap();
        eventually("its last line has come", || heard().contains("last"));
        let heard = heard();
        let mut lines = Vec::from_iter(heard.lines().filter_map(|line| Some(line.split_once(" daemon.")?.1)));
        lines.sort_unstable();
        assert_eq!(
            lines,
            [
                "err work $(id): wrong",
                "info work $(id): a  b",
                "info work $(id): last",
                "info work $(id): the end"
            ]
        );
    }
}
