//! Users, isolation, volumes, logs, and processes that try to stay.
