//! What released programs were compiled against. It compiles only while the crate still agrees.
//! Add to it; never change a line. A function is recorded as a pointer, and a struct by its fields.
#![allow(dead_code, clippy::type_complexity)]

use rdma_rendezvous::network::config::{self, NodeConfigBuilder as Builder};
use rdma_rendezvous::network::{tcp_exchanger, ExchangeConfig, ExchangeError, Exchanger};
use rdma_rendezvous::network::{NetworkConfig, NetworkConfigError, NodeConfig, RawNetworkConfig};
use rdma_rendezvous::store::{Change, Connection, Entry, Listener, Watch};
use rdma_rendezvous::{Canceller, Code, Error, Job, Options, Result, Secret, Store, StoreOptions};
use serde::{de::DeserializeOwned, Serialize};
use std::{collections::BTreeMap, fmt::Debug, ops::Deref, path::PathBuf, time::Duration};

type Limit = Option<Duration>;

macro_rules! implements {
    ($($kind:ty),+: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        $(check::<$kind>();)+
    }};
}

fn traits() {
    implements!(Job: Send + Debug);
    implements!(Canceller, Store, Watch, Listener, Connection: Send + Sync);
    implements!(Canceller: Clone);
    implements!(Store: Debug);
    implements!(Options, StoreOptions, ExchangeConfig: Clone + Debug + Default + Send + Sync);
    implements!(Secret: Clone + Debug + From<String> + From<&'static str>);
    implements!(Code, NetworkConfigError: Copy + Debug + Eq);
    implements!(Error, Entry, Change, NodeConfig: Clone + Debug + Eq + Send + Sync);
    implements!(Error, ExchangeError, NetworkConfigError: std::error::Error + Send + Sync);
    implements!(NodeConfig, RawNetworkConfig, NetworkConfig: Clone + Serialize + DeserializeOwned);
    implements!(NetworkConfig: Deref<Target = [NodeConfig]> + TryFrom<RawNetworkConfig>);
}

fn jobs<T: Serialize + DeserializeOwned>(options: Options) {
    let _: [Option<String>; 4] = [options.job, options.root, options.hosts, options.step];
    let _: [Option<usize>; 2] = [options.rank, options.size];
    let _: [Option<PathBuf>; 3] = [options.hostfile, options.network, options.socket];
    let _: [Limit; 2] = [options.timeout, options.retry_delay];
    let _: [bool; 2] = [options.network_as_mesh, options.replace];
    let _: Option<Secret> = options.secret;

    let _: fn(&Options) -> Result<Job> = Job::join;
    let _: fn() -> Result<Job> = Job::from_environment;
    let _: [fn(&Job) -> usize; 2] = [Job::rank, Job::size];
    let _: [fn(&Job) -> Option<usize>; 2] = [Job::local_rank, Job::local_size];
    let _: fn(&Job) -> Option<Vec<String>> = Job::hosts;
    let _: fn(&Job) -> Option<String> = Job::root;
    let _: fn(&Job) -> u32 = Job::rounds;
    let _: [fn(&Job) -> String; 2] = [Job::name, Job::device];
    let _: fn(&Job) -> Duration = Job::timeout;
    let _: fn(&mut Job, Duration) = Job::set_timeout;
    let _: fn(&mut Job, Option<&str>) -> Result<()> = Job::set_step;
    let _: fn(&Job) -> Canceller = Job::canceller;
    let _: fn(&Canceller) = Canceller::cancel;
    let _: fn(&mut Job, &T) -> Result<Vec<T>> = Job::exchange;
    let _: fn(&mut Job, &[u8]) -> Result<Vec<Vec<u8>>> = Job::exchange_bytes;
    let _: fn(&mut Job, &BTreeMap<usize, T>) -> Result<BTreeMap<usize, T>> = Job::exchange_each;
    let _: fn(&mut Job) -> Result<()> = Job::barrier;
    let _: fn(&mut Job, Limit) -> Result<Vec<usize>> = Job::wait_for_loss;
    let _: [fn(&mut Job) -> Result<Job>; 2] = [Job::shrink, Job::replace];
    let _: fn(&mut Job, Option<u32>, i64) -> Result<Option<Job>> = Job::split;
    let _: fn(&Job) -> Vec<Option<usize>> = Job::previous_ranks;
    let _: fn(&Job) -> Option<u32> = Job::previous_rounds;
    let _: fn(&mut Job) -> Result<Store> = Job::store;
}

fn errors() {
    use Code::*;
    let _: fn(&Error) -> Code = Error::code;
    let _: fn(&Error) -> &[usize] = Error::ranks;
    let _ = [InvalidArgument, InvalidRank, BadJson, Io, TooLarge, Timeout];
    let _ = [NoDaemon, PeerFailed, Mismatch, DuplicateRank, Denied, Limit];
    let _ = [Cancelled, Unsupported, NotFound, Internal, Other(0_i32)];
    let _ = [KeyOwned, StoreLost];
}

fn stores<In: Serialize + ?Sized, Out: DeserializeOwned, T: Serialize + DeserializeOwned>(
    options: StoreOptions,
    entry: Entry,
) {
    let _: [Option<String>; 2] = [options.name, options.root];
    let _: (Option<PathBuf>, Limit) = (options.socket, options.timeout);
    let _: Option<Secret> = options.secret;
    let _: (String, Vec<u8>, bool) = (entry.key, entry.data, entry.is_json);
    let _: (u64, Option<u64>) = (entry.revision, entry.owned_since);
    let _: fn(&Entry) -> Result<Out> = Entry::value;

    let _: fn(&StoreOptions) -> Result<Store> = Store::open;
    let _: fn(&Store) -> String = Store::name;
    let _: fn(&Store) -> Duration = Store::timeout;
    let _: fn(&Store, Duration) = Store::set_timeout;
    let _: [fn(&Store, &str, &In) -> Result<u64>; 2] = [Store::set, Store::set_owned];
    let _: fn(&Store, &str, &[u8]) -> Result<u64> = Store::set_bytes;
    let _: fn(&Store, &str) -> Result<Out> = Store::get;
    let _: fn(&Store, &str) -> Result<Entry> = Store::entry;
    let _: [fn(&Store, &str) -> Result<bool>; 2] = [Store::contains, Store::delete];
    let _: fn(&Store, &str, i64) -> Result<i64> = Store::add;
    let _: fn(&Store, &str, &[u8]) -> Result<()> = Store::append;
    let _: fn(&Store, &str, Option<&T>, &T) -> Result<Option<T>> = Store::compare_set;
    let _: fn(&Store, &str) -> Result<Vec<Entry>> = Store::list;
    let _: fn(&Store, Limit) -> Result<bool> = Store::poll;
    let _: fn(&Store) = Store::close;

    let _: fn(&Store, &str) -> Result<Watch> = Store::watch;
    let _: fn(&Watch, Limit) -> Result<Vec<Change>> = Watch::changes;
    let _: [fn(Entry) -> Change; 2] = [Change::Put, Change::Deleted];
    let _ = [Change::Synced(0_u64), Change::Reset];

    let _: fn(&Store, &str) -> Result<Listener> = Store::listen;
    let _: fn(&Store, &str, &In) -> Result<Connection> = Store::connect;
    let _: fn(&Listener, Limit) -> Result<Option<Connection>> = Listener::accept;
    let _: fn(&Connection) -> Result<Out> = Connection::value;
    let _: fn(&Connection) -> String = Connection::peer;
    let _: fn(&Connection, &In) -> Result<()> = Connection::reply;
    let _: fn(&Connection, Limit) -> Result<bool> = Connection::wait_gone;
}

/// As in ibverbs-rs, programs may list every field and every variant, so these cannot grow.
fn networks<T: Serialize + DeserializeOwned>(
    failure: tcp_exchanger::ExchangeError,
    fault: config::NetworkConfigError,
) {
    use std::result::Result;
    let _ = NodeConfig {
        hostname: String::new(),
        port: 0_u16,
        ibdev: String::new(),
        rankid: 0_usize,
        comment: String::new(),
    };
    let _ = ExchangeConfig {
        exchange_timeout: Duration::ZERO,
        retry_delay: Duration::ZERO,
    };
    let builder: Builder<(), (), (), ()> = NodeConfig::builder();
    let builder = builder.hostname("").port(0_u16).ibdev("").rankid(0_usize);
    let _: NodeConfig = builder.comment("").build();

    type Raw = RawNetworkConfig;
    let _: fn() -> Raw = NetworkConfig::builder;
    let _: fn(Raw, NodeConfig) -> Raw = Raw::add_node;
    let _: fn(Raw, usize) -> Raw = Raw::truncate;
    let _: fn(Raw) -> Result<NetworkConfig, NetworkConfigError> = Raw::build;
    let _: fn(&NetworkConfig) -> usize = NetworkConfig::world_size;
    let _: fn(usize, &NetworkConfig, &T, &ExchangeConfig) -> Result<Vec<T>, ExchangeError> =
        Exchanger::await_exchange_all;
    let _: fn(&ExchangeError) -> &[usize] = ExchangeError::ranks;

    match failure {
        ExchangeError::InvalidRank { rank } => assert_ne!(rank, usize::MAX),
        ExchangeError::MessageTooLarge(size) => assert_ne!(size, usize::MAX),
        ExchangeError::SerdeError(cause) => drop::<serde_json::Error>(cause),
        ExchangeError::IoError(cause) => drop::<std::io::Error>(cause),
        ExchangeError::Timeout(cause) | ExchangeError::Failed(cause) => drop::<Error>(cause),
    }
    let _: usize = match fault {
        NetworkConfigError::EmptyNetwork | NetworkConfigError::FirstRankNotZero => 0,
        NetworkConfigError::NonSequentialRanks { gap_rank } => gap_rank,
        NetworkConfigError::DuplicatedRank { dup_rank } => dup_rank,
    };
}
