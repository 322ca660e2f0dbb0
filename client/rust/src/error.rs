use crate::ffi;
use std::ffi::CString;
use std::os::raw::c_int;
use std::{fmt, ptr};

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. The manual's page on errors explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// A bad option, variable or file.
    InvalidArgument,
    /// The rank is not in the job.
    InvalidRank,
    /// A value cannot be written or read as JSON.
    BadJson,
    /// A system call failed.
    Io,
    /// A value, result, job or name is over its limit.
    TooLarge,
    /// The deadline passed. The error's ranks are the missing ones.
    Timeout,
    /// The local daemon is unreachable, or went away.
    NoDaemon,
    /// Another rank or its host died, left or cancelled.
    PeerFailed,
    /// Ranks disagree on the size, the call or the type of their values.
    Mismatch,
    /// Another live process holds this rank.
    DuplicateRank,
    /// The daemon's configuration forbids it.
    Denied,
    /// A quota or a resource of the daemon is used up.
    Limit,
    /// A [`Canceller`](crate::Canceller) ended the call.
    Cancelled,
    /// The protocol or the daemon's release cannot do this.
    Unsupported,
    /// There is no such thing.
    NotFound,
    /// Out of memory, or a defect.
    Internal,
    /// Another live handle owns this key of a store.
    KeyOwned,
    /// A store's root has gone, or has lost the store.
    StoreLost,
    /// The job goes on without this rank.
    Evicted,
    /// A number from codes.h that this crate has no name for. A later release may name it, so
    /// match these with `_`.
    Other(i32),
}

impl Code {
    fn from_c(code: c_int) -> Self {
        match code {
            2 => Self::InvalidArgument,
            3 => Self::InvalidRank,
            4 => Self::BadJson,
            5 => Self::Io,
            6 => Self::TooLarge,
            7 => Self::Timeout,
            8 => Self::NoDaemon,
            9 => Self::PeerFailed,
            10 => Self::Mismatch,
            11 => Self::DuplicateRank,
            12 => Self::Denied,
            13 => Self::Limit,
            14 => Self::Cancelled,
            15 => Self::Unsupported,
            16 => Self::NotFound,
            18 => Self::Internal,
            19 => Self::KeyOwned,
            20 => Self::StoreLost,
            21 => Self::Evicted,
            other => Self::Other(other),
        }
    }
}

/// A failure. Its text says what failed, where, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: Code,
    pub(crate) message: String,
    ranks: Vec<usize>,
}

impl Error {
    /// The cause.
    pub fn code(&self) -> Code {
        self.code
    }

    /// The ranks at fault, in ascending order; for a timeout, the missing ones.
    pub fn ranks(&self) -> &[usize] {
        &self.ranks
    }

    pub(crate) fn new(code: Code, message: String) -> Self {
        Self {
            code,
            message,
            ranks: Vec::new(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Calls a function of the library whose last argument takes its error.
///
/// # Safety
/// `function` stores nothing there but an error of the library's.
pub(crate) unsafe fn call(function: impl FnOnce(ffi::ErrorOut) -> c_int) -> Result<()> {
    wait(function).map(drop)
}

/// The same for a function that waits. It gives false if nothing came in time.
///
/// # Safety
/// As for [`call`].
pub(crate) unsafe fn wait(function: impl FnOnce(ffi::ErrorOut) -> c_int) -> Result<bool> {
    let mut error = ptr::null_mut();
    let code = function(&mut error);
    if code == ffi::OK || code == ffi::PENDING {
        return Ok(code == ffi::OK);
    }
    let failure = Error {
        code: Code::from_c(code),
        message: ffi::string(ffi::rdzv_error_message(error)),
        ranks: ffi::ranks(|count| ffi::rdzv_error_ranks(error, count)),
    };
    ffi::rdzv_error_free(error);
    Err(failure)
}

/// To the library an empty text means that none was given.
pub(crate) fn c_string(name: &str, text: &[u8]) -> Result<CString> {
    match CString::new(text) {
        Ok(converted) if !text.is_empty() => Ok(converted),
        _ => Err(Error::new(
            Code::InvalidArgument,
            format!("{name} must not be empty or hold a NUL"),
        )),
    }
}

/// C would cut a number that does not fit, and so address another rank.
pub(crate) fn c_rank(rank: usize) -> Result<u32> {
    u32::try_from(rank)
        .map_err(|_| Error::new(Code::InvalidRank, format!("no job has rank {rank}")))
}
