use crate::error::{c_rank, c_string, Code, Error, Result};
use crate::ffi;
use std::os::raw::{c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{ffi::OsStr, fmt, mem, ptr};

/// Describes a job. What is left out comes from the `RDMA_RENDEZVOUS_*` variables, and then from
/// the launcher. End a literal with `..Options::default()`, since later releases add fields.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The job's name.
    pub job: Option<String>,
    /// This rank, from 0.
    pub rank: Option<usize>,
    /// The number of ranks.
    pub size: Option<usize>,
    /// `HOST[:PORT]` of any one daemon that all ranks agree on.
    pub root: Option<String>,
    /// A Slurm host list, which gives the root and the expected placement.
    pub hosts: Option<String>,
    /// The same, from an Open MPI, MPICH, DeepSpeed or PBS host file.
    pub hostfile: Option<PathBuf>,
    /// An ibverbs-rs network file. The job then speaks the pairwise protocol.
    pub network: Option<PathBuf>,
    /// Makes a mesh job of the network file.
    pub network_as_mesh: bool,
    /// The local daemon's socket.
    pub socket: Option<PathBuf>,
    /// For each call; 60 s.
    pub timeout: Option<Duration>,
    /// In a pairwise job, the longest pause between dials; 1 s.
    pub retry_delay: Option<Duration>,
    /// The label of the job's first call.
    pub step: Option<String>,
    /// Takes a lost rank of a running job, whose survivors call [`Job::replace`](crate::Job::replace).
    pub replace: bool,
    /// Only ranks that give the same one meet.
    pub secret: Option<Secret>,
    /// Waits until a running job takes this process in, with [`Job::grow`](crate::Job::grow). It
    /// needs no rank or size.
    pub grow: bool,
    #[doc(hidden)]
    pub _more: More,
}

/// Users cannot name it, so their literals end with `..default()`, and survive a new field.
/// `#[non_exhaustive]` would forbid literals altogether.
#[derive(Clone, Debug, Default)]
pub struct More(());

/// A job's or a store's secret, made with `"text".into()`. `Debug` does not show it.
#[derive(Clone)]
pub struct Secret(String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

impl Options {
    /// Lends the C form of these options to `user`.
    pub(crate) fn with_c<T>(&self, user: impl FnOnce(&ffi::Options) -> Result<T>) -> Result<T> {
        let mut strings = Strings::default();
        let size = match self.size {
            Some(0) => {
                let message = "a job's size is at least 1".to_owned();
                return Err(Error::new(Code::InvalidArgument, message));
            }
            size => size.map_or(0, |size| i64::try_from(size).unwrap_or(i64::MAX)),
        };
        let flag = |given, bit| if given { bit } else { 0 };
        let options = ffi::Options {
            struct_size: mem::size_of::<ffi::Options>(),
            rank: self.rank.map(c_rank).transpose()?.map_or(-1, i64::from),
            size,
            job: strings.keep("job", &self.job)?,
            root: strings.keep("root", &self.root)?,
            hosts: strings.keep("hosts", &self.hosts)?,
            hostfile: strings.keep("hostfile", &self.hostfile)?,
            network: strings.keep("network", &self.network)?,
            socket: strings.keep("socket", &self.socket)?,
            timeout_ms: self.timeout.map_or(0, milliseconds),
            retry_delay_ms: self.retry_delay.map_or(0, milliseconds),
            flags: flag(self.network_as_mesh, ffi::NETWORK_AS_MESH)
                | flag(self.replace, ffi::REPLACE)
                | flag(self.grow, ffi::GROW),
            on_notice,
            context: ptr::null_mut(),
            step: strings.keep("step", &self.step)?,
            caller: ffi::CALLER_CPP,
            secret: strings.keep_secret(&self.secret)?,
        };
        user(&options)
    }
}

/// Owns the texts that a C struct points to.
#[derive(Default)]
pub(crate) struct Strings(Vec<std::ffi::CString>);

impl Strings {
    pub fn keep(&mut self, name: &str, text: &Option<impl AsRef<OsStr>>) -> Result<*const c_char> {
        if let Some(text) = text {
            self.0.push(c_string(name, text.as_ref().as_bytes())?);
            return Ok(self.0[self.0.len() - 1].as_ptr());
        }
        Ok(ptr::null())
    }

    pub fn keep_secret(&mut self, secret: &Option<Secret>) -> Result<*const c_char> {
        self.keep("secret", &secret.as_ref().map(|secret| &secret.0))
    }
}

/// Rounded up, and never 0, which to the library means unset.
pub(crate) fn milliseconds(duration: Duration) -> i64 {
    let rounded = duration.saturating_add(Duration::from_nanos(999_999));
    rounded.as_millis().clamp(1, 1 << 62) as i64
}

/// For a wait, where 0 polls and `None` is no limit.
pub(crate) fn patience(limit: Option<Duration>) -> i64 {
    match limit {
        None => -1,
        Some(Duration::ZERO) => 0,
        Some(limit) => milliseconds(limit),
    }
}

unsafe extern "C" fn on_notice(_context: *mut c_void, notice: c_int, text: *const c_char) {
    let text = ffi::string(text);
    // A logger's panic must not unwind into the library.
    let _ = std::panic::catch_unwind(|| match notice {
        ffi::WARNING => log::warn!("{text}"),
        ffi::PROGRESS => log::info!("{text}"),
        _ => {}
    });
}
