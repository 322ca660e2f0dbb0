//! One exchange among the ranks of a network, which the local daemon makes for this rank.

use super::config::NetworkConfig;
use crate::{Code, Error, Job, Options};
use serde::{de::DeserializeOwned, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::os::raw::{c_char, c_int, c_uint};
use std::os::unix::io::{AsRawFd, FromRawFd};
use std::{fmt, time::Duration};

/// How long an exchange waits.
#[derive(Clone, Debug)]
pub struct ExchangeConfig {
    /// For all of it; 60 s.
    pub exchange_timeout: Duration,
    /// The longest pause between dials of a rank that is not listening yet; 1 s.
    pub retry_delay: Duration,
}

impl Default for ExchangeConfig {
    fn default() -> Self {
        Self {
            exchange_timeout: Duration::from_secs(60),
            retry_delay: Duration::from_secs(1),
        }
    }
}

/// Why an exchange failed.
#[derive(Debug)]
pub enum ExchangeError {
    /// The network does not list this rank.
    InvalidRank {
        /// The rank that was given.
        rank: usize,
    },
    /// This rank's data cannot be written as JSON.
    SerdeError(serde_json::Error),
    /// A system call failed, here or in the daemon.
    IoError(io::Error),
    /// This rank's data has so many bytes, which is more than the protocol can carry.
    MessageTooLarge(usize),
    /// The deadline passed. The error names the missing ranks.
    Timeout(Error),
    /// Anything else, such as an absent daemon, or a rank whose data has another type.
    Failed(Error),
}

impl ExchangeError {
    /// The ranks at fault, in ascending order; for a timeout, the missing ones.
    pub fn ranks(&self) -> &[usize] {
        let inner = match self {
            Self::InvalidRank { rank } => return std::slice::from_ref(rank),
            Self::Timeout(error) | Self::Failed(error) => Some(error),
            Self::IoError(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
            Self::SerdeError(_) | Self::MessageTooLarge(_) => None,
        };
        inner.map_or(&[], Error::ranks)
    }
}

impl fmt::Display for ExchangeError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidRank { rank } => write!(out, "the network does not list rank {rank}"),
            Self::SerdeError(cause) => write!(out, "the data cannot be written as JSON: {cause}"),
            Self::IoError(cause) => cause.fmt(out),
            Self::MessageTooLarge(size) => write!(out, "{size} bytes do not fit into a message"),
            Self::Timeout(error) | Self::Failed(error) => error.fmt(out),
        }
    }
}

impl std::error::Error for ExchangeError {}

impl From<serde_json::Error> for ExchangeError {
    fn from(cause: serde_json::Error) -> Self {
        Self::SerdeError(cause)
    }
}

impl From<io::Error> for ExchangeError {
    fn from(cause: io::Error) -> Self {
        Self::IoError(cause)
    }
}

impl From<Error> for ExchangeError {
    fn from(error: Error) -> Self {
        match error.code() {
            Code::Timeout => Self::Timeout(error),
            Code::Io => Self::IoError(io::Error::new(io::ErrorKind::Other, error)),
            _ => Self::Failed(error),
        }
    }
}

/// Holds [`Exchanger::await_exchange_all`].
pub struct Exchanger {}

impl Exchanger {
    /// Gives `data` to every rank of the network, and returns every rank's, by rank.
    pub fn await_exchange_all<T: Serialize + DeserializeOwned>(
        rank: usize,
        network: &NetworkConfig,
        data: &T,
        config: &ExchangeConfig,
    ) -> Result<Vec<T>, ExchangeError> {
        if rank >= network.world_size() {
            return Err(ExchangeError::InvalidRank { rank });
        }
        let json = serde_json::to_vec(data)?;
        if u32::try_from(json.len()).is_err() {
            return Err(ExchangeError::MessageTooLarge(json.len()));
        }
        let file = file_in_memory(&serde_json::to_vec(network)?)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let options = Options {
            network: Some(path.clone().into()),
            rank: Some(rank),
            timeout: Some(config.exchange_timeout),
            retry_delay: Some(config.retry_delay),
            ..Options::default()
        };
        let all = Job::join(&options).and_then(|mut job| job.exchange_json(&json));
        all.map_err(|mut error| {
            error.message = error.message.replace(&path, "NetworkConfig");
            error.into()
        })
    }
}

/// The library takes a network as a file.
fn file_in_memory(content: &[u8]) -> io::Result<File> {
    extern "C" {
        fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    }
    const CLOSE_ON_EXEC: c_uint = 1;
    // SAFETY: the name ends with a NUL, and nothing else owns the new descriptor.
    let mut file = unsafe {
        match memfd_create(b"network\0".as_ptr().cast(), CLOSE_ON_EXEC) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.write_all(content)?;
    Ok(file)
}
