//! The properties, which the suite's seeded tests hold too.

#[path = "../../tests/suite/properties/edits.rs"]
pub mod edits;
#[path = "../../tests/suite/properties/import.rs"]
pub mod import;
#[path = "../../tests/suite/properties/readers.rs"]
pub mod readers;
#[path = "../../tests/suite/properties/requests.rs"]
pub mod requests;
#[path = "../../tests/suite/properties/templates.rs"]
pub mod templates;
