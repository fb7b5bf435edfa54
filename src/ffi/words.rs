//! The word for each value of each enum. cbindgen expands no macro, so each function is written out.

use super::calls::fleetcore_spec_kind;
use super::enums::*;
use super::error::fleetcore_status;
use super::events::{fleetcore_event_kind, fleetcore_topic};
use super::pointer::Text;
use super::ports::fleetcore_outcome;

/// Gives `word` to an enum that has no namesake in the model. It does not compile unless every value is named.
macro_rules! words {
    ($c:ident: $($variant:ident $word:literal)*) => {
        impl $c {
            fn word(number: u32) -> &'static str {
                let word = |value| match value {
                    $(Self::$variant => concat!($word, "\0"),)*
                };
                [$(Self::$variant),*].into_iter().find(|value| *value as u32 == number).map_or("\0", word)
            }
        }
    };
}

words!(fleetcore_verdict: Wait "wait" Pass "pass" Fail "fail");
words!(fleetcore_spec_kind: Pod "pod" Raw "raw");
words!(fleetcore_event_kind: Other "other" Machine "machine" Job "job" Deployment "deployment"
    Allocation "allocation" Evaluation "evaluation" Removed "removed" Notice "notice" Lagged "lagged"
    Completed "completed" Pool "pool" Application "application" Unit "unit" Storage "storage"
    Service "service" Variable "variable");
words!(fleetcore_status: Ok "ok" Invalid "invalid" Document "document" NotFound "not_found"
    Conflict "conflict" Stale "stale" Disabled "disabled" Limit "limit" Busy "busy" Cancelled "cancelled"
    TimedOut "timed_out" ShutDown "shut_down" Reentrant "reentrant" Journal "journal" NotLeader "not_leader"
    Provider "provider" Failed "failed" Panic "panic" Pending "pending" Denied "denied");
words!(fleetcore_outcome: Done "done" Pending "pending" Failed "failed" Rejected "rejected"
    Unknown "unknown" ZoneIndependent "zone_independent" Shortage "shortage" Throttled "throttled"
    InvalidCredential "invalid_credential" Fenced "fenced");

/// The word for a fleetcore_check_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_check_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_check_status::word(value))
}

/// The word for a fleetcore_client_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_client_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_client_status::word(value))
}

/// The word for a fleetcore_deployment_mode; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_mode_word(value: u32) -> Text {
    Text::terminated(fleetcore_deployment_mode::word(value))
}

/// The word for a fleetcore_deployment_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_deployment_status::word(value))
}

/// The word for a fleetcore_desired_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_desired_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_desired_status::word(value))
}

/// The word for a fleetcore_evaluation_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_evaluation_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_evaluation_status::word(value))
}

/// The word for a fleetcore_event_kind; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_event_kind_word(value: u32) -> Text {
    Text::terminated(fleetcore_event_kind::word(value))
}

/// The word for a fleetcore_harvest; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_harvest_word(value: u32) -> Text {
    Text::terminated(fleetcore_harvest::word(value))
}

/// The word for a fleetcore_health; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_health_word(value: u32) -> Text {
    Text::terminated(fleetcore_health::word(value))
}

/// The word for a fleetcore_instance_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_instance_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_instance_status::word(value))
}

/// The word for a fleetcore_job_outcome; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_outcome_word(value: u32) -> Text {
    Text::terminated(fleetcore_job_outcome::word(value))
}

/// The word for a fleetcore_job_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_job_status::word(value))
}

/// The word for a fleetcore_job_type; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_type_word(value: u32) -> Text {
    Text::terminated(fleetcore_job_type::word(value))
}

/// The word for a fleetcore_life; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_life_word(value: u32) -> Text {
    Text::terminated(fleetcore_life::word(value))
}

/// The word for a fleetcore_log_level; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_log_level_word(value: u32) -> Text {
    Text::terminated(fleetcore_log_level::word(value))
}

/// The word for a fleetcore_log_stream; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_log_stream_word(value: u32) -> Text {
    Text::terminated(fleetcore_log_stream::word(value))
}

/// The word for a fleetcore_machine_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_machine_status::word(value))
}

/// The word for a fleetcore_modification_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_modification_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_modification_status::word(value))
}

/// The word for a fleetcore_notice_kind; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_notice_kind_word(value: u32) -> Text {
    Text::terminated(fleetcore_notice_kind::word(value))
}

/// The word for a fleetcore_outcome; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_outcome_word(value: u32) -> Text {
    Text::terminated(fleetcore_outcome::word(value))
}

/// The word for a fleetcore_readiness; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_readiness_word(value: u32) -> Text {
    Text::terminated(fleetcore_readiness::word(value))
}

/// The word for a fleetcore_rebalance_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_rebalance_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_rebalance_status::word(value))
}

/// The word for a fleetcore_spec_kind; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_spec_kind_word(value: u32) -> Text {
    Text::terminated(fleetcore_spec_kind::word(value))
}

/// The word for a fleetcore_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_status::word(value))
}

/// The word for a fleetcore_status_value; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_status_value_word(value: u32) -> Text {
    Text::terminated(fleetcore_status_value::word(value))
}

/// The word for a fleetcore_step_kind; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_step_kind_word(value: u32) -> Text {
    Text::terminated(fleetcore_step_kind::word(value))
}

/// The word for a fleetcore_task_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_task_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_task_status::word(value))
}

/// The word for a fleetcore_topic; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_topic_word(value: u32) -> Text {
    Text::terminated(fleetcore_topic::word(value))
}

/// The word for a fleetcore_verdict; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_verdict_word(value: u32) -> Text {
    Text::terminated(fleetcore_verdict::word(value))
}

/// The word for a fleetcore_wave_status; empty for a number that is none.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_wave_status_word(value: u32) -> Text {
    Text::terminated(fleetcore_wave_status::word(value))
}
