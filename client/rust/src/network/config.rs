//! Which rank listens where: the content of a network file.

use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::{fmt, ops::Deref, slice};

/// One rank's entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeConfig {
    /// Its host's name or address.
    pub hostname: String,
    /// The TCP port on which lower ranks reach it.
    pub port: u16,
    /// Its RDMA device, such as `mlx5_0`.
    pub ibdev: String,
    /// Its rank.
    pub rankid: usize,
    /// For people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub comment: String,
}

impl NodeConfig {
    /// Takes each field by its name. All but `comment` are required.
    pub fn builder() -> NodeConfigBuilder<(), (), (), ()> {
        NodeConfigBuilder((), (), (), (), String::new())
    }
}

/// A field's type is `()` until it is given, so an entry that lacks one does not compile.
#[derive(Clone, Debug)]
pub struct NodeConfigBuilder<H, P, D, R>(H, P, D, R, String);

impl<H, P, D, R> NodeConfigBuilder<H, P, D, R> {
    /// Sets [`NodeConfig::hostname`].
    pub fn hostname(self, hostname: impl Into<String>) -> NodeConfigBuilder<String, P, D, R> {
        NodeConfigBuilder(hostname.into(), self.1, self.2, self.3, self.4)
    }

    /// Sets [`NodeConfig::port`].
    pub fn port(self, port: u16) -> NodeConfigBuilder<H, u16, D, R> {
        NodeConfigBuilder(self.0, port, self.2, self.3, self.4)
    }

    /// Sets [`NodeConfig::ibdev`].
    pub fn ibdev(self, ibdev: impl Into<String>) -> NodeConfigBuilder<H, P, String, R> {
        NodeConfigBuilder(self.0, self.1, ibdev.into(), self.3, self.4)
    }

    /// Sets [`NodeConfig::rankid`].
    pub fn rankid(self, rankid: usize) -> NodeConfigBuilder<H, P, D, usize> {
        NodeConfigBuilder(self.0, self.1, self.2, rankid, self.4)
    }

    /// Sets [`NodeConfig::comment`].
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self(self.0, self.1, self.2, self.3, comment.into())
    }
}

impl NodeConfigBuilder<String, u16, String, usize> {
    /// The entry.
    pub fn build(self) -> NodeConfig {
        let Self(hostname, port, ibdev, rankid, comment) = self;
        NodeConfig {
            hostname,
            port,
            ibdev,
            rankid,
            comment,
        }
    }
}

/// Entries in any order, as serde reads them from a network file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RawNetworkConfig {
    hosts: Vec<NodeConfig>,
}

impl RawNetworkConfig {
    /// With one more entry.
    pub fn add_node(mut self, node: NodeConfig) -> Self {
        self.hosts.push(node);
        self
    }

    /// With only the first `count` entries.
    pub fn truncate(mut self, count: usize) -> Self {
        self.hosts.truncate(count);
        self
    }

    /// Checks that the ranks are 0 to N - 1.
    pub fn build(self) -> Result<NetworkConfig, NetworkConfigError> {
        NetworkConfig::try_from(self)
    }
}

/// A whole network, which reads as a slice of entries by rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "RawNetworkConfig")]
pub struct NetworkConfig {
    hosts: Vec<NodeConfig>,
}

impl NetworkConfig {
    /// An empty list, to add entries to.
    pub fn builder() -> RawNetworkConfig {
        RawNetworkConfig::default()
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.len()
    }
}

impl TryFrom<RawNetworkConfig> for NetworkConfig {
    type Error = NetworkConfigError;

    fn try_from(RawNetworkConfig { mut hosts }: RawNetworkConfig) -> Result<Self, Self::Error> {
        hosts.sort_by_key(|node| node.rankid);
        let fault = hosts.iter().enumerate().find_map(|(place, node)| {
            match (node.rankid.cmp(&place), place) {
                (Ordering::Equal, _) => None,
                (Ordering::Less, _) => Some(Self::Error::DuplicatedRank {
                    dup_rank: node.rankid,
                }),
                (Ordering::Greater, 0) => Some(Self::Error::FirstRankNotZero),
                (Ordering::Greater, _) => Some(Self::Error::NonSequentialRanks { gap_rank: place }),
            }
        });
        match fault {
            Some(fault) => Err(fault),
            None if hosts.is_empty() => Err(Self::Error::EmptyNetwork),
            None => Ok(Self { hosts }),
        }
    }
}

impl Deref for NetworkConfig {
    type Target = [NodeConfig];

    fn deref(&self) -> &[NodeConfig] {
        &self.hosts
    }
}

impl<'a> IntoIterator for &'a NetworkConfig {
    type Item = &'a NodeConfig;
    type IntoIter = slice::Iter<'a, NodeConfig>;

    fn into_iter(self) -> Self::IntoIter {
        self.hosts.iter()
    }
}

/// Why entries do not make a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkConfigError {
    /// There are none.
    EmptyNetwork,
    /// Rank 0 is missing.
    FirstRankNotZero,
    /// A later rank is missing.
    NonSequentialRanks {
        /// The lowest such rank.
        gap_rank: usize,
    },
    /// A rank is listed twice.
    DuplicatedRank {
        /// The lowest such rank.
        dup_rank: usize,
    },
}

impl fmt::Display for NetworkConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyNetwork => write!(out, "the network lists no hosts"),
            Self::FirstRankNotZero => write!(out, "the network lacks rank 0"),
            Self::NonSequentialRanks { gap_rank } => {
                write!(out, "the network lacks rank {gap_rank}")
            }
            Self::DuplicatedRank { dup_rank } => {
                write!(out, "the network has rank {dup_rank} twice")
            }
        }
    }
}

impl std::error::Error for NetworkConfigError {}
