//! Each rank is a thread. They need a daemon: `rdma-rendezvous run -n 1 -- cargo test`.

mod ranks;

use ranks::{join, on_ranks};
use rdma_rendezvous::network::{NetworkConfig, NetworkConfigError, NodeConfig};
use rdma_rendezvous::{Code, Job, Options};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{thread, time::Duration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Card {
    address: u64,
    note: String,
}

#[test]
fn every_kind_of_call_brings_what_was_given() {
    let card = |rank| Card {
        address: u64::MAX - rank as u64,
        note: "é\0\"".into(),
    };
    on_ranks("calls", 3, |mut job| {
        let rank = job.rank();
        assert_eq!((job.name().as_str(), job.size()), ("calls", 3));
        assert_eq!(
            job.exchange(&card(rank)).unwrap(),
            [card(0), card(1), card(2)]
        );
        let bytes = job.exchange_bytes(&vec![255; rank]).unwrap();
        assert_eq!(bytes, [vec![], vec![255], vec![255, 255]]);
        let to_lower = (0..rank).map(|peer| (peer, (rank, peer))).collect();
        let from_higher: BTreeMap<_, _> = (rank + 1..3).map(|peer| (peer, (peer, rank))).collect();
        assert_eq!(job.exchange_each(&to_lower).unwrap(), from_higher);
        job.barrier().unwrap();
    });
}

#[test]
fn a_timeout_carries_the_missing_ranks() {
    let mut job = join("timeout", 1, 4);
    job.set_timeout(Duration::from_millis(300));
    assert_eq!(job.timeout(), Duration::from_millis(300));
    let error = job.barrier().unwrap_err();
    assert_eq!(
        (error.code(), error.ranks()),
        (Code::Timeout, &[0, 2, 3][..])
    );
    assert!(error.to_string().contains("ranks 0,2-3"), "{error}");
}

#[test]
fn a_rank_that_leaves_is_named() {
    on_ranks("leaving", 2, |mut job| {
        job.barrier().unwrap();
        if job.rank() == 0 {
            let error = job.barrier().unwrap_err();
            assert_eq!((error.code(), error.ranks()), (Code::PeerFailed, &[1][..]));
        }
    });
}

#[test]
fn a_rank_with_another_type_is_named() {
    on_ranks("types", 3, |mut job| {
        if job.rank() == 1 {
            job.exchange(&serde_json::json!("seven")).unwrap();
        } else {
            let error = job.exchange(&7).unwrap_err();
            assert_eq!((error.code(), error.ranks()), (Code::Mismatch, &[1][..]));
        }
    });
}

#[test]
fn calls_with_different_steps_do_not_meet() {
    on_ranks("steps", 2, |mut job| {
        job.barrier().unwrap();
        job.set_step(Some(["a", "b"][job.rank()])).unwrap();
        assert_eq!(job.barrier().unwrap_err().code(), Code::Mismatch);
    });
}

#[test]
fn another_thread_cancels_a_call() {
    let mut job = join("cancel", 0, 2);
    let canceller = job.canceller();
    let waiting = thread::spawn(move || job.barrier());
    canceller.cancel();
    assert_eq!(waiting.join().unwrap().unwrap_err().code(), Code::Cancelled);
    canceller.cancel(); // the job has gone
}

#[test]
fn bad_arguments_are_refused() {
    let refusal = |options| Job::join(&options).unwrap_err().code();
    let none = Options::default;
    assert_eq!(
        refusal(Options {
            job: Some("a\0b".into()),
            ..none()
        }),
        Code::InvalidArgument
    );
    assert_eq!(
        refusal(Options {
            root: Some("".into()),
            ..none()
        }),
        Code::InvalidArgument
    );
    assert_eq!(
        refusal(Options {
            size: Some(0),
            ..none()
        }),
        Code::InvalidArgument
    );
    assert_eq!(
        refusal(Options {
            rank: Some(1 << 32),
            ..none()
        }),
        Code::InvalidRank
    );

    let mut job = join("arguments", 0, 1);
    let too_far = BTreeMap::from([(1 << 32, 0)]);
    assert_eq!(
        job.exchange_each(&too_far).unwrap_err().code(),
        Code::InvalidRank
    );
    let no_json = BTreeMap::from([((1, 2), 3)]);
    assert_eq!(job.exchange(&no_json).unwrap_err().code(), Code::BadJson);
    assert_eq!(job.exchange(&5).unwrap(), [5]);
}

#[test]
fn a_network_has_each_rank_once_and_in_order() {
    let build = |ranks: &[usize]| {
        let node = |rank| {
            NodeConfig::builder()
                .rankid(rank)
                .hostname("a")
                .ibdev("d")
                .port(1)
        };
        let nodes = ranks.iter().map(|&rank| node(rank).build());
        let network = nodes
            .fold(NetworkConfig::builder(), |all, one| all.add_node(one))
            .build()?;
        Ok(network.iter().map(|node| node.rankid).collect::<Vec<_>>())
    };
    assert_eq!(build(&[2, 0, 1]), Ok(vec![0, 1, 2]));
    assert_eq!(build(&[]), Err(NetworkConfigError::EmptyNetwork));
    assert_eq!(build(&[1]), Err(NetworkConfigError::FirstRankNotZero));
    assert_eq!(
        build(&[0, 2]),
        Err(NetworkConfigError::NonSequentialRanks { gap_rank: 1 })
    );
    assert_eq!(
        build(&[0, 1, 1]),
        Err(NetworkConfigError::DuplicatedRank { dup_rank: 1 })
    );
}
