//! Keys and values, on their way to and from the library.

use super::{ffi, owned::Owned};
use crate::error::{Code, Error, Result};
use crate::ffi::{slice, string, BYTES, JSON};
use crate::parts::to_json;
use serde::{de::DeserializeOwned, Serialize};
use std::ffi::CString;
use std::os::raw::c_int;

/// A key as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub key: String,
    /// Its value: JSON text, or the bytes that were set.
    pub data: Vec<u8>,
    /// Which of those it is.
    pub is_json: bool,
    /// Of its latest write.
    pub revision: u64,
    /// The revision at which its owner took it, if it has one.
    pub owned_since: Option<u64>,
}

impl Entry {
    /// Decodes the value, or fails with [`Code::Mismatch`].
    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        decode(self.is_json, &self.data, || format!("key {:?}", self.key))
    }
}

pub fn decode<T: DeserializeOwned>(
    is_json: bool,
    data: &[u8],
    name: impl FnOnce() -> String,
) -> Result<T> {
    let decoded = if is_json {
        serde_json::from_slice(data).map_err(|cause| cause.to_string())
    } else {
        Err("it is bytes, not JSON".to_owned())
    };
    decoded.map_err(|cause| {
        let message = format!("the value of {} cannot be decoded: {cause}", name());
        Error::new(Code::Mismatch, message)
    })
}

/// Each with its kind of change.
pub fn copy_entries(entries: &Owned<ffi::Entries>) -> Vec<(c_int, Entry)> {
    // SAFETY: the index is in range, and what an entry points to lasts as long as `entries`.
    let copy = |index| unsafe {
        let found = ffi::rdzv_entries_at(entries.raw(), index);
        let entry = Entry {
            key: string(found.key),
            data: slice(found.value.data, found.value.size).to_vec(),
            is_json: found.value.kind == JSON,
            revision: found.revision,
            owned_since: Some(found.owned_since).filter(|&since| since != 0),
        };
        (found.change, entry)
    };
    // SAFETY: see raw().
    let count = unsafe { ffi::rdzv_entries_count(entries.raw()) };
    (0..count).map(copy).collect()
}

pub fn c_key(key: &str) -> Result<CString> {
    CString::new(key).map_err(|_| {
        Error::new(
            Code::InvalidArgument,
            "a key must not hold a NUL".to_owned(),
        )
    })
}

/// It is valid for as long as `data` is.
pub fn bytes(data: &[u8]) -> ffi::Value {
    ffi::Value {
        kind: BYTES,
        data: data.as_ptr(),
        size: data.len(),
    }
}

/// A value that was written as JSON.
pub struct Json(Vec<u8>);

impl Json {
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        to_json(value).map(Self)
    }

    /// It is valid for as long as `self` is.
    pub fn raw(&self) -> ffi::Value {
        ffi::Value {
            kind: JSON,
            ..bytes(&self.0)
        }
    }
}
