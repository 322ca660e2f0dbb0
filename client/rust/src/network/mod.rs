//! The exchanger and the network description of ibverbs-rs, under the same names.
//!
//! A rank that imports them from here shares a job with ranks that still use that crate's.

pub mod config;
pub mod tcp_exchanger;

pub use config::{NetworkConfig, NetworkConfigError, NodeConfig, RawNetworkConfig};
pub use tcp_exchanger::{ExchangeConfig, ExchangeError, Exchanger};
