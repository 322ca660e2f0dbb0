//! Exchanges endpoints, or any serde values, among the ranks of a job.
//!
//! ```no_run
//! let mut job = rdma_rendezvous::Job::from_environment()?; // under srun, mpirun and others
//! let all: Vec<u32> = job.exchange(&17)?; // all[r] is rank r's
//! # Ok::<(), rdma_rendezvous::Error>(())
//! ```
//!
//! Values travel as JSON, so ranks in C, C++, Python or the shell can be in the same job. Warnings
//! and progress go to the `log` crate. [`network`] has the exchanger of ibverbs-rs.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod error;
mod ffi;
mod job;
mod members;
pub mod network;
mod options;
mod parts;
pub mod store;

pub use error::{Code, Error, Result};
pub use job::{Canceller, Job};
pub use options::{Options, Secret};
pub use store::{Store, StoreOptions};
