//! What a call brought, and its decoding.

use crate::error::{call, Code, Error, Result};
use crate::ffi;
use serde::{de::DeserializeOwned, Serialize};
use std::ffi::CString;
use std::os::raw::c_int;
use std::ptr;

pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| {
        let message = format!("the value cannot be written as JSON: {cause}");
        Error::new(Code::BadJson, message)
    })
}

/// Owns an rdzv_result.
pub struct Parts(*mut ffi::Parts);

impl Parts {
    /// # Safety
    /// `function` stores a result of the library's or else an error.
    pub unsafe fn receive(
        function: impl FnOnce(*mut *mut ffi::Parts, ffi::ErrorOut) -> c_int,
    ) -> Result<Self> {
        let mut result = ptr::null_mut();
        call(|error| function(&mut result, error))?;
        Ok(Self(result))
    }

    /// Each part's source, kind and bytes, in ascending order of rank.
    pub fn iter(&self) -> impl Iterator<Item = (u32, c_int, &[u8])> {
        // SAFETY: the result is ours, and its parts last as long as it does.
        unsafe {
            (0..ffi::rdzv_result_count(self.0)).map(|index| {
                let part = ffi::rdzv_result_part(self.0, index);
                (part.rank, part.kind, ffi::slice(part.data, part.size))
            })
        }
    }

    /// It goes on past a part that it cannot decode, since only all of them show who is at fault.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<Vec<(usize, T)>> {
        let mut values = Vec::new();
        let mut refused = Vec::new();
        let mut first_cause = None;
        for (rank, kind, data) in self.iter() {
            let decoded = match kind {
                ffi::JSON => serde_json::from_slice(data).map_err(|cause| cause.to_string()),
                _ => Err("it is bytes, not JSON".to_owned()),
            };
            match decoded {
                Ok(value) => values.push((rank as usize, value)),
                Err(cause) => {
                    refused.push(rank);
                    first_cause.get_or_insert(cause);
                }
            }
        }
        if let Some(cause) = first_cause {
            let cause = CString::new(cause.replace('\0', " ")).unwrap_or_default();
            let (ranks, count) = (refused.as_ptr(), refused.len());
            // SAFETY: the result is ours, and the other arguments outlive the call.
            unsafe {
                call(|error| ffi::rdzv_result_mismatch(self.0, ranks, count, cause.as_ptr(), error))
            }?;
        }
        Ok(values)
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        // SAFETY: the result is ours, and nothing borrows from it any more.
        unsafe { ffi::rdzv_result_free(self.0) }
    }
}
