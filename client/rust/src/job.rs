use crate::error::{c_rank, call, Result};
use crate::ffi;
use crate::options::{milliseconds, Options, Strings};
use crate::parts::{to_json, Parts};
use serde::{de::DeserializeOwned, Serialize};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::os::raw::c_int;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, ptr};

struct Handle(*mut ffi::Job);

// SAFETY: a job may be used from any thread, one at a time.
unsafe impl Send for Handle {}
// SAFETY: only a Canceller shares it with its Job, and rdzv_cancel is safe from any thread.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this was the last reference to the job.
        unsafe { ffi::rdzv_leave(self.0) }
    }
}

/// This process's place in a job. Every rank makes the same calls in the same order. Dropping it
/// leaves the job.
pub struct Job {
    handle: Arc<Handle>,
    not_sync: PhantomData<Cell<()>>,
}

/// Ends a job's calls from another thread.
#[derive(Clone)]
pub struct Canceller(Weak<Handle>);

impl Canceller {
    /// Makes the call under way, or else the next, fail with [`Code::Cancelled`](crate::Code).
    pub fn cancel(&self) {
        if let Some(handle) = self.0.upgrade() {
            // SAFETY: the job lives while we hold its handle.
            unsafe { ffi::rdzv_cancel(handle.0) }
        }
    }
}

impl Job {
    /// Connects to the local daemon. It does not wait for the other ranks: the first call does.
    /// Only with [`Options::grow`] does it wait, to be taken in.
    pub fn join(options: &Options) -> Result<Self> {
        // SAFETY: the options outlive the call, which copies them.
        options.with_c(|c| unsafe { Self::receive(|job, error| ffi::rdzv_join(c, job, error)) })
    }

    /// Joins the job of the launcher, or of the `RDMA_RENDEZVOUS_*` variables.
    pub fn from_environment() -> Result<Self> {
        Self::join(&Options::default())
    }

    /// # Safety
    /// `function` stores a new job or else an error.
    pub(crate) unsafe fn receive(
        function: impl FnOnce(*mut *mut ffi::Job, ffi::ErrorOut) -> c_int,
    ) -> Result<Self> {
        Ok(Self::receive_any(function)?.expect("the call has stored a job"))
    }

    /// # Safety
    /// `function` stores a new job, a null pointer or else an error.
    pub(crate) unsafe fn receive_any(
        function: impl FnOnce(*mut *mut ffi::Job, ffi::ErrorOut) -> c_int,
    ) -> Result<Option<Self>> {
        let mut job = ptr::null_mut();
        call(|error| function(&mut job, error))?;
        Ok((!job.is_null()).then(|| Self {
            handle: Arc::new(Handle(job)),
            not_sync: PhantomData,
        }))
    }

    /// It is valid, and no other thread uses it, for as long as `self` is borrowed.
    pub(crate) fn raw(&self) -> *mut ffi::Job {
        self.handle.0
    }

    /// This rank, from 0.
    pub fn rank(&self) -> usize {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_job_rank(self.raw()) as usize }
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_job_size(self.raw()) as usize }
    }

    /// This rank's number among those on its host, if that is known.
    pub fn local_rank(&self) -> Option<usize> {
        // SAFETY: see raw().
        usize::try_from(unsafe { ffi::rdzv_job_local_rank(self.raw()) }).ok()
    }

    /// How many ranks are on this host, if that is known.
    pub fn local_size(&self) -> Option<usize> {
        // SAFETY: see raw().
        usize::try_from(unsafe { ffi::rdzv_job_local_size(self.raw()) }).ok()
    }

    /// The name of each rank's host, once the first call has completed.
    pub fn hosts(&self) -> Option<Vec<String>> {
        // SAFETY: see raw().
        let host = |rank| unsafe {
            let name = ffi::rdzv_job_host(self.raw(), rank);
            (!name.is_null()).then(|| ffi::string(name))
        };
        (0..self.size() as u32).map(host).collect()
    }

    /// `HOST:PORT` of the job's root, once the first call has completed.
    pub fn root(&self) -> Option<String> {
        // SAFETY: see raw().
        unsafe {
            let root = ffi::rdzv_job_root(self.raw());
            (!root.is_null()).then(|| ffi::string(root))
        }
    }

    /// How many exchanges, barriers, splits and empty grows this rank has completed.
    pub fn rounds(&self) -> u32 {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_job_rounds(self.raw()) }
    }

    /// The job's name.
    pub fn name(&self) -> String {
        // SAFETY: see raw().
        unsafe { ffi::string(ffi::rdzv_job_name(self.raw())) }
    }

    /// This rank's `ibdev` in the network file, or an empty string.
    pub fn device(&self) -> String {
        // SAFETY: see raw().
        unsafe { ffi::string(ffi::rdzv_job_device(self.raw())) }
    }

    /// For each call.
    pub fn timeout(&self) -> Duration {
        // SAFETY: see raw().
        Duration::from_millis(unsafe { ffi::rdzv_job_timeout_ms(self.raw()) } as u64)
    }

    /// For the calls from now on. The longest is a year.
    pub fn set_timeout(&mut self, timeout: Duration) {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_job_set_timeout_ms(self.raw(), milliseconds(timeout)) }
    }

    /// Labels the calls from now on. Calls with different labels never meet.
    pub fn set_step(&mut self, label: Option<&str>) -> Result<()> {
        let mut strings = Strings::default();
        let label = strings.keep("a step's label", &label)?;
        // SAFETY: see raw(). The label outlives the call.
        unsafe { call(|error| ffi::rdzv_job_set_step(self.raw(), label, error)) }
    }

    /// For another thread. It does not keep the job alive.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::downgrade(&self.handle))
    }

    /// Gives one value, and returns every rank's, by rank.
    pub fn exchange<T: Serialize + DeserializeOwned>(&mut self, mine: &T) -> Result<Vec<T>> {
        self.exchange_json(&to_json(mine)?)
    }

    /// The same for bytes, which travel as they are.
    pub fn exchange_bytes(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let parts = self.exchange_raw(ffi::BYTES, mine)?;
        Ok(parts.iter().map(|(_, _, data)| data.to_vec()).collect())
    }

    /// Gives values by destination, and returns those addressed to this rank, by source.
    pub fn exchange_each<T: Serialize + DeserializeOwned>(
        &mut self,
        values: &BTreeMap<usize, T>,
    ) -> Result<BTreeMap<usize, T>> {
        let encoded = values.values().map(to_json).collect::<Result<Vec<_>>>()?;
        let mut parts = Vec::new();
        for (&rank, json) in values.keys().zip(&encoded) {
            parts.push(ffi::Part {
                rank: c_rank(rank)?,
                kind: ffi::JSON,
                data: json.as_ptr(),
                size: json.len(),
            });
        }
        // SAFETY: see raw(). The parts and what they point to outlive the call.
        let received = unsafe {
            Parts::receive(|result, error| {
                ffi::rdzv_exchange_each(self.raw(), parts.as_ptr(), parts.len(), result, error)
            })
        }?;
        Ok(received.decode()?.into_iter().collect())
    }

    /// Returns once every rank has called it.
    pub fn barrier(&mut self) -> Result<()> {
        // SAFETY: see raw().
        unsafe { call(|error| ffi::rdzv_barrier(self.raw(), error)) }
    }

    pub(crate) fn exchange_json<T: DeserializeOwned>(&mut self, json: &[u8]) -> Result<Vec<T>> {
        let values = self.exchange_raw(ffi::JSON, json)?.decode()?;
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }

    fn exchange_raw(&mut self, kind: c_int, data: &[u8]) -> Result<Parts> {
        // SAFETY: see raw(). The data outlives the call.
        unsafe {
            Parts::receive(|result, error| {
                ffi::rdzv_exchange(self.raw(), kind, data.as_ptr(), data.len(), result, error)
            })
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, rank, size) = (self.name(), self.rank(), self.size());
        write!(formatter, "Job({name:?}, rank {rank} of {size})")
    }
}
