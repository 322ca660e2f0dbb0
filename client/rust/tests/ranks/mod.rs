use rdma_rendezvous::{Job, Options};
use std::thread;

pub fn join(name: &str, rank: usize, size: usize) -> Job {
    let options = Options {
        job: Some(name.into()),
        rank: Some(rank),
        size: Some(size),
        ..Options::default()
    };
    Job::join(&options).unwrap()
}

/// Panics if any rank does.
pub fn on_ranks(name: &str, size: usize, work: impl Fn(Job) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        for rank in 0..size {
            scope.spawn(move || work(join(name, rank, size)));
        }
    });
}
