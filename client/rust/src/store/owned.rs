//! Ownership of the objects of store.h.

use crate::error::{wait, Code, Error, Result};
use crate::ffi::ErrorOut;
use std::os::raw::c_int;
use std::ptr;

pub struct Owned<T> {
    pointer: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

// SAFETY: any number of threads may use a store, and what came from it, at once. These objects may
// also be freed in any order, so none has to borrow from another.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Gives nothing if `function` waited in vain.
    ///
    /// # Safety
    /// `function` stores an object that `free` frees, or an error, or nothing.
    pub unsafe fn await_from(
        free: unsafe extern "C" fn(*mut T),
        function: impl FnOnce(*mut *mut T, ErrorOut) -> c_int,
    ) -> Result<Option<Self>> {
        let mut pointer = ptr::null_mut();
        wait(|error| function(&mut pointer, error))?;
        Ok((!pointer.is_null()).then(|| Self { pointer, free }))
    }

    /// # Safety
    /// As for `await_from`.
    pub unsafe fn take_from(
        free: unsafe extern "C" fn(*mut T),
        function: impl FnOnce(*mut *mut T, ErrorOut) -> c_int,
    ) -> Result<Self> {
        let nothing = || Error::new(Code::Internal, "the library gave no result".to_owned());
        Self::await_from(free, function)?.ok_or_else(nothing)
    }

    /// It is valid for as long as `self` is borrowed.
    pub fn raw(&self) -> *mut T {
        self.pointer
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and this is its last use.
        unsafe { (self.free)(self.pointer) }
    }
}
