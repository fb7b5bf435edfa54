//! A pod's templates and artifacts.
