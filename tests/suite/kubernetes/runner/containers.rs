//! Docker's keys and volumes, and what needs the host's trust.
