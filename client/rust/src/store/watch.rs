//! The changes to some of a store's keys.

use super::entry::{c_key, copy_entries, Entry};
use super::{ffi, owned::Owned, Store};
use crate::{error::Result, options::patience};
use std::time::Duration;

/// What a [`Watch`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A key exists, or was written.
    Put(Entry),
    /// A key has gone. The entry has no value.
    Deleted(Entry),
    /// What came so far is the whole state at this revision.
    Synced(u64),
    /// Forget what came: it all comes again.
    Reset,
}

/// Gives each key that there is, then [`Change::Synced`], then every change in order.
pub struct Watch(Owned<ffi::Watch>);

impl Store {
    /// Watches the keys that start with `prefix`.
    pub fn watch(&self, prefix: &str) -> Result<Watch> {
        let prefix = c_key(prefix)?;
        // SAFETY: see raw(). The prefix outlives the call.
        let made = unsafe {
            Owned::take_from(ffi::rdzv_watch_free, |watch, error| {
                ffi::rdzv_store_watch(self.0.raw(), prefix.as_ptr(), watch, error)
            })
        };
        made.map(Watch)
    }
}

impl Watch {
    /// All that have come; none only if `limit` has passed.
    pub fn changes(&self, limit: Option<Duration>) -> Result<Vec<Change>> {
        // SAFETY: see raw().
        let entries = unsafe {
            Owned::await_from(ffi::rdzv_entries_free, |changes, error| {
                ffi::rdzv_watch_next(self.0.raw(), patience(limit), changes, error)
            })
        }?;
        let known = |(change, entry): (_, Entry)| match change {
            ffi::PUT => Some(Change::Put(entry)),
            ffi::DELETED => Some(Change::Deleted(entry)),
            ffi::SYNCED => Some(Change::Synced(entry.revision)),
            ffi::RESET => Some(Change::Reset),
            _ => None,
        };
        Ok(entries
            .iter()
            .flat_map(copy_entries)
            .filter_map(known)
            .collect())
    }
}
