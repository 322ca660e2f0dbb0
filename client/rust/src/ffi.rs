//! The declarations of rendezvous.h.

use std::os::raw::{c_char, c_int, c_void};

pub const OK: c_int = 0;
pub const PENDING: c_int = 1;
pub const BYTES: c_int = 0;
pub const JSON: c_int = 1;
pub const WARNING: c_int = 0;
pub const PROGRESS: c_int = 1;
pub const NETWORK_AS_MESH: u64 = 1;
pub const REPLACE: u64 = 2;
pub const GROW: u64 = 4;
pub const ANY_NUMBER: u32 = u32::MAX;
pub const NO_COLOR: i64 = -1;
/// Its words for options, such as `Options::root`, are ours too.
pub const CALLER_CPP: i64 = 1;

#[repr(C)]
pub struct Job([u8; 0]);
#[repr(C)]
pub struct Parts([u8; 0]);
#[repr(C)]
pub struct Error([u8; 0]);

pub type ErrorOut = *mut *mut Error;

#[repr(C)]
pub struct Options {
    pub struct_size: usize,
    pub rank: i64,
    pub size: i64,
    pub job: *const c_char,
    pub root: *const c_char,
    pub hosts: *const c_char,
    pub hostfile: *const c_char,
    pub network: *const c_char,
    pub socket: *const c_char,
    pub timeout_ms: i64,
    pub retry_delay_ms: i64,
    pub flags: u64,
    pub on_notice: unsafe extern "C" fn(*mut c_void, c_int, *const c_char),
    pub context: *mut c_void,
    pub step: *const c_char,
    pub caller: i64,
    pub secret: *const c_char,
}

#[repr(C)]
pub struct Part {
    pub rank: u32,
    pub kind: c_int,
    pub data: *const u8,
    pub size: usize,
}

#[repr(C)]
pub struct Loss {
    pub rank: u32,
    pub cause: c_int,
}

extern "C" {
    pub fn rdzv_join(options: *const Options, job: *mut *mut Job, error: ErrorOut) -> c_int;
    pub fn rdzv_leave(job: *mut Job);
    pub fn rdzv_cancel(job: *mut Job);
    pub fn rdzv_job_rank(job: *const Job) -> u32;
    pub fn rdzv_job_size(job: *const Job) -> u32;
    pub fn rdzv_job_local_rank(job: *const Job) -> i64;
    pub fn rdzv_job_local_size(job: *const Job) -> i64;
    pub fn rdzv_job_host(job: *const Job, rank: u32) -> *const c_char;
    pub fn rdzv_job_previous_rank(job: *const Job, rank: u32) -> i64;
    pub fn rdzv_job_previous_rounds(job: *const Job) -> i64;
    pub fn rdzv_job_root(job: *const Job) -> *const c_char;
    pub fn rdzv_job_rounds(job: *const Job) -> u32;
    pub fn rdzv_job_name(job: *const Job) -> *const c_char;
    pub fn rdzv_job_device(job: *const Job) -> *const c_char;
    pub fn rdzv_job_timeout_ms(job: *const Job) -> i64;
    pub fn rdzv_job_set_timeout_ms(job: *mut Job, timeout_ms: i64);
    pub fn rdzv_job_set_step(job: *mut Job, label: *const c_char, error: ErrorOut) -> c_int;

    pub fn rdzv_exchange(
        job: *mut Job,
        kind: c_int,
        data: *const u8,
        size: usize,
        result: *mut *mut Parts,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_exchange_each(
        job: *mut Job,
        parts: *const Part,
        count: usize,
        result: *mut *mut Parts,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_barrier(job: *mut Job, error: ErrorOut) -> c_int;

    pub fn rdzv_wait_for_loss(
        job: *mut Job,
        timeout_ms: i64,
        losses: *mut *const Loss,
        count: *mut usize,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_shrink(job: *mut Job, next: *mut *mut Job, error: ErrorOut) -> c_int;
    pub fn rdzv_shrink_evicting(job: *mut Job, next: *mut *mut Job, error: ErrorOut) -> c_int;
    pub fn rdzv_grow(
        job: *mut Job,
        at_least: u32,
        at_most: u32,
        next: *mut *mut Job,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_replace(job: *mut Job, next: *mut *mut Job, error: ErrorOut) -> c_int;
    pub fn rdzv_split(
        job: *mut Job,
        color: i64,
        key: i64,
        next: *mut *mut Job,
        error: ErrorOut,
    ) -> c_int;

    pub fn rdzv_result_count(result: *const Parts) -> usize;
    pub fn rdzv_result_part(result: *const Parts, index: usize) -> Part;
    pub fn rdzv_result_mismatch(
        result: *const Parts,
        ranks: *const u32,
        count: usize,
        cause: *const c_char,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_result_free(result: *mut Parts);

    pub fn rdzv_error_message(error: *const Error) -> *const c_char;
    pub fn rdzv_error_ranks(error: *const Error, count: *mut usize) -> *const u32;
    pub fn rdzv_error_free(error: *mut Error);
}

/// # Safety
/// `text` is a C string.
pub unsafe fn string(text: *const c_char) -> String {
    let text = std::ffi::CStr::from_ptr(text);
    text.to_string_lossy().into_owned()
}

/// An empty array may come as a null pointer, which no slice may have.
///
/// # Safety
/// `first` points to `count` elements that last for `'a`.
pub unsafe fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    std::slice::from_raw_parts(first, count)
}

/// # Safety
/// `list` gives an array of ranks, and stores its length.
pub unsafe fn ranks(list: impl FnOnce(*mut usize) -> *const u32) -> Vec<usize> {
    let mut count = 0;
    let first = list(&mut count);
    let ranks = slice(first, count);
    ranks.iter().map(|&rank| rank as usize).collect()
}
