//! The host's analyzer.

use super::call::{CallInfo, add, fleetcore_call};
use super::{Host, table};
use crate::ffi::enums::fleetcore_verdict;
use crate::ffi::error::{fleetcore_error, fleetcore_status};
use crate::ffi::pointer::{Context, Out, Ptr, Text};
use crate::ffi::request::to_json;
use crate::ffi::views::fleetcore_inquiry;
use crate::model::{Inquiry, Verdict};
use crate::ports::{Analyzer, Call, PortError};

/// Answers the analysis steps of rollouts. Without one, a job that has any is refused.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_analyzer {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. Says with fleetcore_call_add_verdict whether the new allocations are good, and
    /// returns DONE. REJECTED fails the deployment at once; any other fleetcore_outcome, like running
    /// out of time, counts towards the step's `max_errors`. It runs on the worker pool, several at once
    /// but one at a time for each group of a deployment.
    analyze: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, inquiry: Ptr<fleetcore_inquiry>) -> u32,
    >,
}
table!(fleetcore_analyzer up to analyze, requires analyze);

impl Analyzer for Host<fleetcore_analyzer> {
    fn analyze(&self, call: &dyn Call, inquiry: &Inquiry) -> Result<Verdict, PortError> {
        let reply = self.invoke(
            self.table.analyze,
            CallInfo::new(call, &|| to_json(inquiry)),
            |analyze, call, arena| analyze(self.table.context, call, arena.one(inquiry)),
        );
        match <[Verdict; 1]>::try_from(reply.for_port()?) {
            Ok([verdict]) => Ok(verdict),
            Err(all) => Err(PortError::Failed(format!("the analyzer gave {} verdicts, not one", all.len()))),
        }
    }
}

/// Answers with a fleetcore_verdict, and its reason for the deployment's status or NULL.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_verdict(
    call: Ptr<fleetcore_call>,
    verdict: u32,
    reason: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(fleetcore_verdict::read(verdict)?(reason.string("reason")?)))
}
