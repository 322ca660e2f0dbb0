//! The declarations of store.h.

use crate::ffi::{ErrorOut, Job};
use std::os::raw::{c_char, c_int};

pub const OWNED: u64 = 1;
pub const PUT: c_int = 0;
pub const DELETED: c_int = 1;
pub const SYNCED: c_int = 2;
pub const RESET: c_int = 3;
pub const GONE: c_int = 3;
pub const GONE_CLOSED: c_int = 1;
pub const GONE_DIED: c_int = 2;

#[repr(C)]
pub struct Store([u8; 0]);
#[repr(C)]
pub struct Entries([u8; 0]);
#[repr(C)]
pub struct Watch([u8; 0]);
#[repr(C)]
pub struct Listener([u8; 0]);
#[repr(C)]
pub struct Connection([u8; 0]);

type Key = *const c_char;
type Out<T> = *mut *mut T;

#[repr(C)]
pub struct Options {
    pub struct_size: usize,
    pub name: *const c_char,
    pub root: *const c_char,
    pub socket: *const c_char,
    pub timeout_ms: i64,
    pub flags: u64,
    pub secret: *const c_char,
}

#[repr(C)]
pub struct Value {
    pub kind: c_int,
    pub data: *const u8,
    pub size: usize,
}

#[repr(C)]
pub struct Entry {
    pub key: Key,
    pub value: Value,
    pub revision: u64,
    pub owned_since: u64,
    pub change: c_int,
}

extern "C" {
    pub fn rdzv_store_open(options: *const Options, store: Out<Store>, error: ErrorOut) -> c_int;
    pub fn rdzv_job_store(job: *mut Job, store: Out<Store>, error: ErrorOut) -> c_int;
    pub fn rdzv_store_close(store: *mut Store);
    pub fn rdzv_store_free(store: *mut Store);
    pub fn rdzv_store_drop(store: *mut Store, error: ErrorOut) -> c_int;
    pub fn rdzv_store_name(store: *const Store) -> *const c_char;
    pub fn rdzv_store_timeout_ms(store: *const Store) -> i64;
    pub fn rdzv_store_set_timeout_ms(store: *mut Store, timeout_ms: i64);
    pub fn rdzv_store_poll(store: *mut Store, wait_ms: i64, error: ErrorOut) -> c_int;

    pub fn rdzv_store_set(
        store: *mut Store,
        key: Key,
        value: Value,
        flags: u64,
        revision: *mut u64,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_get(
        store: *mut Store,
        key: Key,
        result: Out<Entries>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_check(
        store: *mut Store,
        keys: *const Key,
        count: usize,
        all: *mut c_int,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_add(
        store: *mut Store,
        key: Key,
        amount: i64,
        sum: *mut i64,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_append(
        store: *mut Store,
        key: Key,
        data: *const u8,
        size: usize,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_compare_set(
        store: *mut Store,
        key: Key,
        expected: Value,
        value: Value,
        result: Out<Entries>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_set_if(
        store: *mut Store,
        key: Key,
        expected: *const Value,
        value: Value,
        flags: u64,
        wrote: *mut c_int,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_delete(
        store: *mut Store,
        key: Key,
        existed: *mut c_int,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_store_list(
        store: *mut Store,
        prefix: Key,
        result: Out<Entries>,
        error: ErrorOut,
    ) -> c_int;

    pub fn rdzv_entries_count(entries: *const Entries) -> usize;
    pub fn rdzv_entries_at(entries: *const Entries, index: usize) -> Entry;
    pub fn rdzv_entries_free(entries: *mut Entries);

    pub fn rdzv_store_watch(
        store: *mut Store,
        prefix: Key,
        watch: Out<Watch>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_watch_next(
        watch: *mut Watch,
        wait_ms: i64,
        changes: Out<Entries>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_watch_free(watch: *mut Watch);

    pub fn rdzv_store_listen(
        store: *mut Store,
        name: Key,
        value: Value,
        backlog: u32,
        listener: Out<Listener>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_listener_accept(
        listener: *mut Listener,
        wait_ms: i64,
        connection: Out<Connection>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_listener_free(listener: *mut Listener);

    pub fn rdzv_store_connect(
        store: *mut Store,
        name: Key,
        value: Value,
        connection: Out<Connection>,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_connection_wait(
        connection: *mut Connection,
        stage: c_int,
        wait_ms: i64,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_connection_value(connection: *const Connection) -> Value;
    pub fn rdzv_connection_cause(connection: *const Connection) -> c_int;
    pub fn rdzv_connection_peer(connection: *const Connection) -> *const c_char;
    pub fn rdzv_connection_reply(
        connection: *mut Connection,
        value: Value,
        error: ErrorOut,
    ) -> c_int;
    pub fn rdzv_connection_free(connection: *mut Connection);
}
