//! Whom the supervisor tells and asks: an engine, or an executor that speaks for one.

use std::sync::Arc;

use crate::model::{Assignment, RenderRequest, Rendering, Report, Result, Stray};
use crate::ports::Reporter;

/// The part of a [`Reporter`] that running tasks takes. It gets whole assignments, since an executor may
/// follow two allocations with one id: a stray, and that of a newer store.
pub(crate) trait Listener: Send + Sync {
    fn fleet_id(&self) -> &str;
    fn report(&self, about: &Assignment, reports: Vec<Report>);
    fn report_strays(&self, found: Vec<Stray>);
    fn report_trouble(&self, cause: String);
    fn report_failure(&self, cause: String);
    /// [`Error::NotLeader`](crate::Error::NotLeader) means that there is no controller to ask for now.
    fn render(&self, assignment: &Assignment, request: RenderRequest) -> Result<Rendering>;
}

impl Listener for Arc<dyn Reporter> {
    fn fleet_id(&self) -> &str {
        (**self).fleet_id()
    }

    fn report(&self, _: &Assignment, reports: Vec<Report>) {
        (**self).report(reports);
    }

    fn report_strays(&self, found: Vec<Stray>) {
        (**self).report_strays(found);
    }

    fn report_trouble(&self, cause: String) {
        (**self).report_trouble(cause);
    }

    fn report_failure(&self, cause: String) {
        (**self).report_failure(cause);
    }

    fn render(&self, assignment: &Assignment, request: RenderRequest) -> Result<Rendering> {
        (**self).render(assignment.allocation.id, request)
    }
}
