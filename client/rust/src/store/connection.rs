//! Two parties that meet by name, with one payload each way.

use super::entry::{c_key, decode, Json};
use super::{ffi, owned::Owned, Store};
use crate::error::{call, wait, Result};
use crate::ffi::{slice, string, JSON};
use crate::options::patience;
use serde::{de::DeserializeOwned, Serialize};
use std::time::Duration;

/// A name that others connect to. Dropping it gives up the name.
pub struct Listener(Owned<ffi::Listener>);

/// One side of a meeting. Dropping it tells the other.
pub struct Connection(Owned<ffi::Connection>);

/// Why a connection is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// Either side closed it, or its store.
    Closed,
    /// The other process ended without that.
    Died,
    /// The two daemons had no contact for `peer-timeout`. The other side may still be running.
    HostLost,
}

impl Store {
    /// Takes `name` as an owned key.
    pub fn listen(&self, name: &str) -> Result<Listener> {
        let (name, null) = (c_key(name)?, Json::new(&())?);
        // SAFETY: see raw(). The name and the value outlive the call.
        let made = unsafe {
            Owned::take_from(ffi::rdzv_listener_free, |listener, error| {
                ffi::rdzv_store_listen(self.0.raw(), name.as_ptr(), null.raw(), 0, listener, error)
            })
        };
        made.map(Listener)
    }

    /// Waits until somebody listens under `name`, accepts and replies.
    pub fn connect<T: Serialize + ?Sized>(&self, name: &str, value: &T) -> Result<Connection> {
        let (name, value) = (c_key(name)?, Json::new(value)?);
        // SAFETY: see raw(). The name and the value outlive the call.
        let made = unsafe {
            Owned::take_from(ffi::rdzv_connection_free, |connection, error| {
                ffi::rdzv_store_connect(self.0.raw(), name.as_ptr(), value.raw(), connection, error)
            })
        };
        made.map(Connection)
    }
}

impl Listener {
    /// The next connection, whose other side waits for [`Connection::reply`]; none only if `limit`
    /// has passed.
    pub fn accept(&self, limit: Option<Duration>) -> Result<Option<Connection>> {
        // SAFETY: see raw().
        let made = unsafe {
            Owned::await_from(ffi::rdzv_connection_free, |connection, error| {
                ffi::rdzv_listener_accept(self.0.raw(), patience(limit), connection, error)
            })
        }?;
        Ok(made.map(Connection))
    }
}

impl Connection {
    /// The other side's payload.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        // SAFETY: see raw(). The payload has come, and lasts as long as the connection.
        let (kind, data) = unsafe {
            let value = ffi::rdzv_connection_value(self.0.raw());
            (value.kind, slice(value.data, value.size))
        };
        decode(kind == JSON, data, || self.peer())
    }

    /// Such as "pid 4711 on node3".
    pub fn peer(&self) -> String {
        // SAFETY: see raw().
        unsafe { string(ffi::rdzv_connection_peer(self.0.raw())) }
    }

    /// For the side that accepted, once.
    pub fn reply<T: Serialize + ?Sized>(&self, value: &T) -> Result<()> {
        let value = Json::new(value)?;
        // SAFETY: see raw(). The value outlives the call.
        unsafe { call(|error| ffi::rdzv_connection_reply(self.0.raw(), value.raw(), error)) }
    }

    /// Whether the other side closed or died, or contact with it was lost, within `limit`.
    pub fn wait_gone(&self, limit: Option<Duration>) -> Result<bool> {
        // SAFETY: see raw().
        unsafe {
            wait(|error| ffi::rdzv_connection_wait(self.0.raw(), ffi::GONE, patience(limit), error))
        }
    }

    /// Why it is gone; none while it is not.
    pub fn cause(&self) -> Result<Option<Cause>> {
        if !self.wait_gone(Some(Duration::ZERO))? {
            return Ok(None);
        }
        // SAFETY: see raw().
        let cause = match unsafe { ffi::rdzv_connection_cause(self.0.raw()) } {
            ffi::GONE_CLOSED => Cause::Closed,
            ffi::GONE_DIED => Cause::Died,
            _ => Cause::HostLost,
        };
        Ok(Some(cause))
    }
}
