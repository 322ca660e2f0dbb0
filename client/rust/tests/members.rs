//! These need a daemon, as job.rs does.

mod ranks;

use ranks::on_ranks;
use rdma_rendezvous::{Code, Job, Options};
use std::sync::Barrier;
use std::time::Duration;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(45));

#[test]
fn a_split_makes_a_job_for_each_color() {
    on_ranks("split", 3, |mut job| {
        let rank = job.rank();
        let part = job.split((rank != 1).then_some(5), -(rank as i64)).unwrap();
        let ranks = part.map(|mut part| part.exchange(&rank).unwrap());
        assert_eq!(ranks, (rank != 1).then(|| vec![2, 0]));
        assert_eq!((job.hosts().unwrap().len(), job.local_size()), (3, Some(3)));
        job.barrier().unwrap();
    });
}

#[test]
fn survivors_shrink_the_job() {
    on_ranks("shrink", 3, |mut job| {
        job.barrier().unwrap();
        if job.rank() == 1 {
            return;
        }
        assert_eq!(job.wait_for_loss(PATIENCE), Ok(vec![1]));
        let mut smaller = job.shrink().unwrap();
        assert_eq!(smaller.previous_ranks(), [Some(0), Some(2)]);
        assert_eq!((job.rounds(), smaller.previous_rounds()), (1, Some(1)));
        assert!(smaller.root().is_some() && smaller.root() == job.root());
        assert_eq!(smaller.exchange(&job.rank()), Ok(vec![0, 2]));
    });
}

#[test]
fn a_newcomer_takes_a_lost_rank() {
    on_ranks("replace", 3, |mut job| {
        job.barrier().unwrap();
        let rank = job.rank();
        let next = if rank == 1 {
            drop(job);
            Job::join(&Options {
                job: Some("replace".into()),
                rank: Some(1),
                size: Some(3),
                replace: true,
                ..Options::default()
            })
        } else {
            assert_eq!(job.wait_for_loss(PATIENCE), Ok(vec![1]));
            job.replace()
        };
        assert_eq!(next.unwrap().exchange(&rank), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn a_rank_that_hangs_is_evicted_and_comes_back() {
    let shrunk = Barrier::new(3);
    on_ranks("grow", 3, |mut job| {
        job.barrier().unwrap();
        assert!(job.grow(0, None).unwrap().is_none());
        let rank = job.rank();
        let mut larger = if rank == 1 {
            shrunk.wait();
            assert_eq!(job.barrier().unwrap_err().code(), Code::Evicted);
            let options = Options {
                job: Some("grow".into()),
                grow: true,
                ..Options::default()
            };
            Job::join(&options).unwrap()
        } else {
            job.set_timeout(Duration::from_secs(1));
            let smaller = job.shrink_evicting();
            shrunk.wait();
            let mut smaller = smaller.unwrap();
            smaller.set_timeout(PATIENCE.unwrap());
            smaller.grow(1, Some(1)).unwrap().unwrap()
        };
        assert_eq!(larger.previous_ranks(), [Some(0), Some(1), None]);
        assert_eq!(larger.exchange(&rank), Ok(vec![0, 2, 1]));
    });
}
