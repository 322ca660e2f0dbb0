//! These need a daemon, as job.rs does.

mod ranks;

use ranks::on_ranks;
use rdma_rendezvous::store::{Change, Watch};
use rdma_rendezvous::{Code, Job, Options, Store, StoreOptions};
use serde_json::json;
use std::{thread, time::Duration};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(45));

fn open(name: &str) -> Store {
    let options = StoreOptions {
        name: Some(name.into()),
        ..StoreOptions::default()
    };
    Store::open(&options).unwrap()
}

fn take(watch: &Watch, count: usize) -> Vec<Change> {
    let mut all = Vec::new();
    while all.len() < count {
        let changes = watch.changes(PATIENCE).unwrap();
        assert!(!changes.is_empty(), "only {all:?} came");
        all.extend(changes);
    }
    all
}

#[test]
fn a_secret_reaches_the_library_and_is_not_shown() {
    let options = StoreOptions {
        name: Some("tenant".into()),
        secret: Some("red".into()),
        ..StoreOptions::default()
    };
    assert!(!format!("{options:?}").contains("red"));
    let store = Store::open(&options).unwrap();
    assert_eq!(store.add("count", 2), Ok(2));
    assert_eq!(open("tenant").add("count", 1), Ok(1));

    let blank = Options {
        secret: Some(" ".into()),
        ..Options::default()
    };
    let error = Job::join(&blank).err().unwrap();
    assert!(error.to_string().contains("the secret is empty"));
}

#[test]
fn the_ranks_of_a_job_share_its_store() {
    on_ranks("sharing", 3, |mut job| {
        let store = job.store().unwrap();
        store
            .set(&format!("of/{}", job.rank()), &(job.rank(), u64::MAX))
            .unwrap();
        let next = (job.rank() + 1) % 3;
        assert_eq!(store.get(&format!("of/{next}")), Ok((next, u64::MAX)));
        let mut sums = job.exchange(&store.add("count", 2).unwrap()).unwrap();
        sums.sort_unstable();
        assert_eq!(sums, [2, 4, 6]);
        let keys: Vec<_> = store
            .list("of/")
            .unwrap()
            .into_iter()
            .map(|entry| entry.key)
            .collect();
        assert_eq!(keys, ["of/0", "of/1", "of/2"]);
    });
}

#[test]
fn each_write_has_its_result() {
    let store = open("writes");
    assert_eq!(store.compare_set("k", Some(&1), &2), Ok(None));
    assert_eq!(store.compare_set("k", None, &3), Ok(Some(3)));
    assert_eq!(store.compare_set("k", None, &4), Ok(Some(3)));
    assert_eq!(store.compare_set("k", Some(&3), &5), Ok(Some(5)));
    assert_eq!(store.set_if("k", None, &5), Ok(false));
    assert_eq!(store.set_owned_if("k", Some(&5), &6), Ok(true));
    assert_eq!(store.set_if("k", Some(&5), &6), Ok(false));
    assert_eq!(
        (store.contains("k"), store.delete("k")),
        (Ok(true), Ok(true))
    );
    assert_eq!(
        (store.contains("k"), store.delete("k")),
        (Ok(false), Ok(false))
    );

    let revision = store.set_bytes("b", &[]).unwrap();
    store.append("b", &[0, 255]).unwrap();
    let entry = store.entry("b").unwrap();
    assert!(
        entry.data == [0, 255] && !entry.is_json && entry.revision > revision,
        "{entry:?}"
    );
}

#[test]
fn compare_set_matches_json_that_is_spelled_in_another_way() {
    #[derive(serde::Serialize)]
    struct Backwards {
        b: u32,
        a: u32,
    }
    let store = open("spelling");
    store.set("k", &Backwards { b: 2, a: 1 }).unwrap();
    let (old, other, new) = (json!({"a": 1, "b": 2}), json!({"a": 1}), json!(3));
    assert_eq!(
        store.compare_set("k", Some(&other), &new),
        Ok(Some(old.clone()))
    );
    assert_eq!(store.compare_set("k", Some(&old), &new), Ok(Some(new)));
}

#[test]
fn each_failure_has_its_code() {
    let (store, other) = (open("failures"), open("failures"));
    store.set_owned("mine", "text").unwrap();
    assert_eq!(other.set("mine", &1).unwrap_err().code(), Code::KeyOwned);
    let error = other.get::<u32>("mine").unwrap_err();
    assert!(
        error.code() == Code::Mismatch && error.to_string().contains("\"mine\""),
        "{error}"
    );
    assert_eq!(
        other.set("a\0b", &1).unwrap_err().code(),
        Code::InvalidArgument
    );
    other.set_timeout(Duration::from_millis(50));
    assert_eq!(other.timeout(), Duration::from_millis(50));
    assert_eq!(other.entry("absent").unwrap_err().code(), Code::Timeout);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| store.entry("absent"));
        store.close();
        assert_eq!(waiting.join().unwrap().unwrap_err().code(), Code::Cancelled);
    });
}

#[test]
fn a_watch_sees_an_owned_key_go_with_its_owner() {
    let (owner, watcher) = (open("watch"), open("watch"));
    let revision = owner.set_owned("servers/a", &9000).unwrap();
    let entry = watcher.entry("servers/a").unwrap();
    assert_eq!(entry.owned_since, Some(revision));
    let watch = watcher.watch("servers/").unwrap();
    let state = [Change::Put(entry), Change::Synced(revision)];
    assert_eq!(take(&watch, 2), state);
    assert_eq!(watch.changes(Some(Duration::ZERO)), Ok(vec![]));
    drop(owner);
    match &take(&watch, 1)[..] {
        [Change::Deleted(gone)] => assert!(gone.key == "servers/a" && gone.revision > revision),
        other => panic!("{other:?}"),
    }
}

#[test]
fn two_parties_meet_by_name() {
    let server = open("meeting");
    let listener = server.listen("echo").unwrap();
    assert!(listener.accept(Some(Duration::ZERO)).unwrap().is_none());
    let client = thread::spawn(|| open("meeting").connect("echo", "ping")?.value::<u32>());
    let request = listener.accept(PATIENCE).unwrap().unwrap();
    assert_eq!(request.value(), Ok("ping".to_owned()));
    request.reply(&7).unwrap();
    assert_eq!(client.join().unwrap(), Ok(7));
    assert_eq!(request.wait_gone(PATIENCE), Ok(true));
}
