//! The calls that watch and change who is in a job.

use crate::error::{call, Result};
use crate::options::patience;
use crate::{ffi, Job};
use std::{ptr, time::Duration};

impl Job {
    /// Returns the lost ranks, ascending, as soon as there is one, or none after `limit`. It is no
    /// collective call.
    pub fn wait_for_loss(&mut self, limit: Option<Duration>) -> Result<Vec<usize>> {
        let (mut losses, mut count) = (ptr::null(), 0);
        // SAFETY: see raw(). The list lasts until the next wait, and is copied before that.
        let losses = unsafe {
            call(|error| {
                ffi::rdzv_wait_for_loss(self.raw(), patience(limit), &mut losses, &mut count, error)
            })?;
            ffi::slice(losses, count)
        };
        Ok(losses.iter().map(|loss| loss.rank as usize).collect())
    }

    /// Returns a new job of the ranks that are not lost. All of them must call it. This job makes
    /// no more calls.
    pub fn shrink(&mut self) -> Result<Job> {
        // SAFETY: see raw().
        unsafe { Self::receive(|next, error| ffi::rdzv_shrink(self.raw(), next, error)) }
    }

    /// Like [`shrink`](Self::shrink), but once the timeout has passed it goes on without the ranks
    /// that have not called. They get [`Code::Evicted`](crate::Code).
    pub fn shrink_evicting(&mut self) -> Result<Job> {
        // SAFETY: see raw().
        unsafe { Self::receive(|next, error| ffi::rdzv_shrink_evicting(self.raw(), next, error)) }
    }

    /// A collective call that takes in the processes that wait with
    /// [`Options::grow`](crate::Options::grow), as the next ranks. It waits for `at_least` of them.
    /// If it takes in none it returns nothing, and this job goes on.
    pub fn grow(&mut self, at_least: usize, at_most: Option<usize>) -> Result<Option<Job>> {
        let bound = |count| u32::try_from(count).unwrap_or(ffi::ANY_NUMBER);
        let (least, most) = (bound(at_least), at_most.map_or(ffi::ANY_NUMBER, bound));
        // SAFETY: see raw().
        unsafe {
            Self::receive_any(|next, error| ffi::rdzv_grow(self.raw(), least, most, next, error))
        }
    }

    /// Like [`shrink`](Self::shrink), but it waits for a new process to join for each lost rank,
    /// with [`Options::replace`](crate::Options::replace), and the others keep their ranks.
    pub fn replace(&mut self) -> Result<Job> {
        // SAFETY: see raw().
        unsafe { Self::receive(|next, error| ffi::rdzv_replace(self.raw(), next, error)) }
    }

    /// Returns the job of the ranks that give this color, ordered by key and then by rank, or
    /// nothing for no color. This job goes on.
    pub fn split(&mut self, color: Option<u32>, key: i64) -> Result<Option<Job>> {
        let number = color.map_or(ffi::NO_COLOR, i64::from);
        // SAFETY: see raw().
        unsafe {
            Self::receive_any(|next, error| ffi::rdzv_split(self.raw(), number, key, next, error))
        }
    }

    /// Each rank's number in the job that this one came from; `None` for a newcomer.
    pub fn previous_ranks(&self) -> Vec<Option<usize>> {
        // SAFETY: see raw().
        let previous = |rank| unsafe { ffi::rdzv_job_previous_rank(self.raw(), rank) };
        let ranks = 0..self.size() as u32;
        ranks
            .map(|rank| usize::try_from(previous(rank)).ok())
            .collect()
    }

    /// In a successor, the rounds of the old job that every survivor completed.
    pub fn previous_rounds(&self) -> Option<u32> {
        // SAFETY: see raw().
        u32::try_from(unsafe { ffi::rdzv_job_previous_rounds(self.raw()) }).ok()
    }
}
