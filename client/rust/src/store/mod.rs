//! Shared keys, keys that vanish with their owner, watches, and connections by name.
//!
//! ```no_run
//! let store = rdma_rendezvous::Job::from_environment()?.store()?;
//! store.set("ports/a", &9000)?;
//! let other: u16 = store.get("ports/b")?; // waits for it
//! # Ok::<(), rdma_rendezvous::Error>(())
//! ```

mod connection;
mod entry;
mod ffi;
mod owned;
mod watch;

pub use connection::{Cause, Connection, Listener};
pub use entry::Entry;
pub use watch::{Change, Watch};

use crate::error::{call, wait, Result};
use crate::ffi::{string, ErrorOut};
use crate::options::{milliseconds, patience, More, Secret, Strings};
use crate::Job;
use entry::{bytes, c_key, copy_entries, Json};
use owned::Owned;
use serde::{de::DeserializeOwned, Serialize};
use std::os::raw::c_int;
use std::{fmt, mem, path::PathBuf, ptr, time::Duration};

/// Describes a named store. What is left out comes from the `RDMA_RENDEZVOUS_*` variables. End a
/// literal with `..StoreOptions::default()`, since later releases add fields.
#[derive(Clone, Debug, Default)]
pub struct StoreOptions {
    /// Its name, among this user's stores at the root.
    pub name: Option<String>,
    /// `HOST[:PORT]` of the daemon that holds it.
    pub root: Option<String>,
    /// The local daemon's socket.
    pub socket: Option<PathBuf>,
    /// For each call; 60 s.
    pub timeout: Option<Duration>,
    /// Each secret opens a store of its own under the name.
    pub secret: Option<Secret>,
    #[doc(hidden)]
    pub _more: More,
}

/// A handle on a store, which any number of threads may use at once. Dropping it closes it.
pub struct Store(Owned<ffi::Store>);

impl Job {
    /// Opens the store that only this job's ranks share. Every rank calls it.
    pub fn store(&mut self) -> Result<Store> {
        // SAFETY: see raw().
        unsafe { Store::receive(|store, error| ffi::rdzv_job_store(self.raw(), store, error)) }
    }
}

impl Store {
    /// Opens a named store, and creates it if there is none.
    pub fn open(options: &StoreOptions) -> Result<Self> {
        let mut strings = Strings::default();
        let options = ffi::Options {
            struct_size: mem::size_of::<ffi::Options>(),
            name: strings.keep("name", &options.name)?,
            root: strings.keep("root", &options.root)?,
            socket: strings.keep("socket", &options.socket)?,
            timeout_ms: options.timeout.map_or(0, milliseconds),
            flags: 0,
            secret: strings.keep_secret(&options.secret)?,
        };
        // SAFETY: the options and their strings outlive the call.
        unsafe { Self::receive(|store, error| ffi::rdzv_store_open(&options, store, error)) }
    }

    /// The store's name.
    pub fn name(&self) -> String {
        // SAFETY: see raw().
        unsafe { string(ffi::rdzv_store_name(self.0.raw())) }
    }

    /// For each call.
    pub fn timeout(&self) -> Duration {
        // SAFETY: see raw().
        Duration::from_millis(unsafe { ffi::rdzv_store_timeout_ms(self.0.raw()) } as u64)
    }

    /// For the calls from now on, in every thread.
    pub fn set_timeout(&self, timeout: Duration) {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_store_set_timeout_ms(self.0.raw(), milliseconds(timeout)) }
    }

    /// Returns the write's revision.
    pub fn set<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<u64> {
        // SAFETY: the JSON lasts until the end of the statement.
        unsafe { self.write(key, Json::new(value)?.raw(), 0) }
    }

    /// The same, but the key vanishes with this handle or its process.
    pub fn set_owned<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<u64> {
        // SAFETY: the JSON lasts until the end of the statement.
        unsafe { self.write(key, Json::new(value)?.raw(), ffi::OWNED) }
    }

    /// Like [`set`](Self::set), for bytes. They come back as an [`Entry`]'s `data`.
    pub fn set_bytes(&self, key: &str, data: &[u8]) -> Result<u64> {
        // SAFETY: the data outlives the call.
        unsafe { self.write(key, bytes(data), 0) }
    }

    /// Waits until the key exists.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.entry(key)?.value()
    }

    /// The same, undecoded and with the revisions.
    pub fn entry(&self, key: &str) -> Result<Entry> {
        let key = c_key(key)?;
        // SAFETY: see raw(). The key outlives the call.
        let mut found = unsafe {
            read(|result, error| ffi::rdzv_store_get(self.0.raw(), key.as_ptr(), result, error))
        }?;
        Ok(found.remove(0))
    }

    /// Whether the key exists now.
    pub fn contains(&self, key: &str) -> Result<bool> {
        let (key, mut found) = (c_key(key)?, 0);
        // SAFETY: see raw(). The key outlives the call.
        unsafe {
            call(|error| ffi::rdzv_store_check(self.0.raw(), &key.as_ptr(), 1, &mut found, error))
        }?;
        Ok(found != 0)
    }

    /// Returns the sum. An absent counter is 0.
    pub fn add(&self, key: &str, amount: i64) -> Result<i64> {
        let (key, mut sum) = (c_key(key)?, 0);
        // SAFETY: see raw(). The key outlives the call.
        unsafe {
            call(|error| ffi::rdzv_store_add(self.0.raw(), key.as_ptr(), amount, &mut sum, error))
        }?;
        Ok(sum)
    }

    /// Adds bytes to the end of a value, and creates the key if it is absent.
    pub fn append(&self, key: &str, data: &[u8]) -> Result<()> {
        let (store, key) = (self.0.raw(), c_key(key)?);
        // SAFETY: see raw(). The key and the data outlive the call.
        unsafe {
            call(|error| {
                ffi::rdzv_store_append(store, key.as_ptr(), data.as_ptr(), data.len(), error)
            })
        }
    }

    /// Sets the key if it holds `expected`, or with `None` if it is absent. True if it wrote.
    pub fn set_if<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        self.write_if(key, expected, value, 0)
    }

    /// The same, but the key vanishes with this handle or its process.
    pub fn set_owned_if<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        self.write_if(key, expected, value, ffi::OWNED)
    }

    /// Like [`set_if`](Self::set_if), but returns what the key holds now.
    pub fn compare_set<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<Option<T>> {
        let (store, key) = (self.0.raw(), c_key(key)?);
        let (expected, value) = (expected.map(Json::new).transpose()?, Json::new(value)?);
        let (expected, value) = (expected.as_ref().map_or(bytes(&[]), Json::raw), value.raw());
        // SAFETY: see raw(). The key and both values outlive the call.
        let found = unsafe {
            read(|result, error| {
                ffi::rdzv_store_compare_set(store, key.as_ptr(), expected, value, result, error)
            })
        }?;
        let held = found.iter().find(|entry| entry.revision != 0);
        held.map(Entry::value).transpose()
    }

    /// Whether it existed.
    pub fn delete(&self, key: &str) -> Result<bool> {
        let (key, mut existed) = (c_key(key)?, 0);
        // SAFETY: see raw(). The key outlives the call.
        unsafe {
            call(|error| ffi::rdzv_store_delete(self.0.raw(), key.as_ptr(), &mut existed, error))
        }?;
        Ok(existed != 0)
    }

    /// The keys that start with `prefix`, in order, as they all were at one moment.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let prefix = c_key(prefix)?;
        // SAFETY: see raw(). The prefix outlives the call.
        unsafe {
            read(|result, error| ffi::rdzv_store_list(self.0.raw(), prefix.as_ptr(), result, error))
        }
    }

    /// Whether anything came for a watch, a listener or a connection within `limit`. It fails if
    /// another process has taken an owned key while this one was out of reach.
    pub fn poll(&self, limit: Option<Duration>) -> Result<bool> {
        // SAFETY: see raw().
        unsafe { wait(|error| ffi::rdzv_store_poll(self.0.raw(), patience(limit), error)) }
    }

    /// Gives up all that it owns. Calls in other threads fail with
    /// [`Code::Cancelled`](crate::Code).
    pub fn close(&self) {
        // SAFETY: see raw().
        unsafe { ffi::rdzv_store_close(self.0.raw()) }
    }

    /// Ends the store for everybody. Each open handle then fails once with
    /// [`Code::StoreLost`](crate::Code).
    pub fn drop_store(&self) -> Result<()> {
        // SAFETY: see raw().
        unsafe { call(|error| ffi::rdzv_store_drop(self.0.raw(), error)) }
    }

    /// # Safety
    /// `function` stores a store or else an error.
    unsafe fn receive(
        function: impl FnOnce(*mut *mut ffi::Store, ErrorOut) -> c_int,
    ) -> Result<Self> {
        Owned::take_from(ffi::rdzv_store_free, function).map(Self)
    }

    fn write_if<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
        flags: u64,
    ) -> Result<bool> {
        let (store, name, mut wrote) = (self.0.raw(), c_key(key)?, 0);
        let (expected, value) = (expected.map(Json::new).transpose()?, Json::new(value)?);
        let (key, raw) = (name.as_ptr(), expected.as_ref().map(Json::raw));
        let wanted = raw.as_ref().map_or(ptr::null(), |raw| raw as *const _);
        // SAFETY: see raw(). The key and both values outlive the call.
        unsafe {
            call(|error| {
                ffi::rdzv_store_set_if(store, key, wanted, value.raw(), flags, &mut wrote, error)
            })
        }?;
        Ok(wrote != 0)
    }

    /// # Safety
    /// What `value` points to outlives the call.
    unsafe fn write(&self, key: &str, value: ffi::Value, flags: u64) -> Result<u64> {
        let (store, key, mut revision) = (self.0.raw(), c_key(key)?, 0);
        call(|error| ffi::rdzv_store_set(store, key.as_ptr(), value, flags, &mut revision, error))?;
        Ok(revision)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Store({:?})", self.name())
    }
}

/// # Safety
/// `function` stores entries or else an error.
unsafe fn read(
    function: impl FnOnce(*mut *mut ffi::Entries, ErrorOut) -> c_int,
) -> Result<Vec<Entry>> {
    let entries = copy_entries(&Owned::take_from(ffi::rdzv_entries_free, function)?);
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}
