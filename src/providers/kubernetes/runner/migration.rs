//! Bringing a pod its disk from the node that last had it.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::reconciler::Reconciler;
use crate::manifests::allocation::files::secret::is_owned_by;
use crate::manifests::allocation::migration::{Step, courier_name, settled, unsettled};
use crate::manifests::object::{Object, POD, SECRET};
use crate::model::Timestamp;
use crate::providers::kubernetes::client::ApiError;

const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);

fn age(object: &Value) -> Duration {
    let made = object.meta("creationTimestamp").parse::<jiff::Timestamp>().ok();
    let made = made.and_then(|it| it.as_second().try_into().ok()).map(Duration::from_secs);
    made.and_then(|made| (SystemTime::UNIX_EPOCH + made).elapsed().ok()).unwrap_or_default()
}

impl Reconciler {
    /// Does what is due for the disk of the pod `name`, and says when to come again.
    pub(super) fn tend_disk(&self, name: &str) -> Option<Timestamp> {
        let pause = self.move_disk(name).unwrap_or_else(|error| {
            self.reporter
                .report_trouble(format!("the disk of the pod {name:?} has to wait: {}", error.message));
            Some(RETRY)
        });
        pause.map(|pause| self.now() + pause)
    }

    fn move_disk(&self, name: &str) -> Result<Option<Duration>, ApiError> {
        let (session, namespace) = (&self.session, &self.scope.namespace);
        let Some(pod) = self.own_pod(session, name)? else { return Ok(None) };
        let Some(record_name) = unsettled(&pod) else { return Ok(None) };
        let record = session.get(&SECRET, namespace, record_name)?;
        let courier = session.get(&POD, namespace, &courier_name(&pod))?.filter(|it| is_owned_by(&pod, it));
        // The pod before it has to stop first.
        let stopping = pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default();
        let step = self.with(|tracker, _| {
            let is_late =
                age(courier.as_ref().unwrap_or(&pod)) > tracker.stuck_timeout + Duration::from_secs(stopping);
            let is_ready = |node: &str| tracker.is_node_ready(node);
            let step = || self.scope.disk_step(&pod, record.as_ref(), courier.as_ref(), is_late, is_ready);
            // Before the watches are in step, every node looks gone.
            tracker.is_in_step().then(|| (step(), is_late))
        });
        self.check_leading()?;
        let failure = match step {
            None | Some((Step::Wait, _)) => return Ok(Some(POLL)),
            Some((Step::Tell(patch), _)) => return session.patch(&POD, &pod, patch).map(|_| Some(POLL)),
            Some((Step::Send(courier), is_late)) => match session.create(&POD, namespace, &courier) {
                Err(error) if is_late => Some(format!("no pod can be made to serve it: {}", error.message)),
                result => return result.map(|_| Some(POLL)),
            },
            Some((Step::Settle(failure), _)) => failure,
        };
        session.apply(&SECRET, namespace, &self.scope.disk_record(&pod, record_name), record.as_ref())?;
        if let Some(cause) = failure {
            self.reporter
                .report_trouble(format!("the pod {name:?} starts without its ephemeral_disk; {cause}"));
        }
        if let Some(courier) = courier {
            session.delete(&POD, &courier)?;
        }
        session.patch(&POD, &pod, settled()).map(|_| None)
    }
}
